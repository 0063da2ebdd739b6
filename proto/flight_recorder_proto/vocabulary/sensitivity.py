"""How sensitive a resource is: the levels by name, and a file's level by default."""

import re
from typing import Literal

from flight_recorder_proto.record_pb2 import (
    SENSITIVITY_UNSPECIFIED,
    Sensitivity,
)

SENSITIVITIES: dict[str, Sensitivity] = {
    name.removeprefix("SENSITIVITY_").lower(): getattr(Sensitivity, name)
    for name, n in Sensitivity.items()
    if n
}
SENSITIVITY_NAMES: dict[int, str] = {number: name for name, number in SENSITIVITIES.items()}


SensitivityName = Literal["public", "internal", "private", "secret"]

_SECRET_FILE = re.compile(
    r"(?:^|/)(?:\.env(?!\.(?:example|sample|template)$)(?:\.[^/]*)?|\.netrc|\.pgpass|\.git-credentials"
    r"|id_(?:rsa|ecdsa|ed25519)|credentials(?:\.json)?|[^/]*\.(?:pem|key|p12|pfx))$"
)


def default_file_sensitivity(path: str) -> SensitivityName:
    return "secret" if _SECRET_FILE.search(path) else "private"


def sensitivity_named(name: object) -> Sensitivity:
    return SENSITIVITIES.get(str(name).lower(), SENSITIVITY_UNSPECIFIED)
