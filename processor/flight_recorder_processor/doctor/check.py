"""One finding of `flight-recorder doctor`."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Check:
    name: str
    level: Literal["ok", "warning", "problem"]
    detail: str
    fix: str = ""
