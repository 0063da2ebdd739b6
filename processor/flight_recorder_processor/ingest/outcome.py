"""What became of a request's items."""

from collections import Counter
from dataclasses import dataclass, field

_REASONS_SHOWN = 5


@dataclass
class Outcome:
    accepted: int = 0
    duplicates: int = 0
    metric_points: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    """How many items were rejected for each."""

    @property
    def rejected(self) -> int:
        return self.reasons.total()

    def explanation(self) -> str:
        return "; ".join(
            f"{count} rejected: {reason}" for reason, count in self.reasons.most_common(_REASONS_SHOWN)
        )
