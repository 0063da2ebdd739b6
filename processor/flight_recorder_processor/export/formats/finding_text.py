"""A finding, in one sentence."""

from collections.abc import Callable

from flight_recorder_processor.provenance.rules.wording import MEANINGS
from flight_recorder_processor.records.json_form import Json


def finding_title(document: Json) -> str:
    """It holds no recorded text."""
    finding = document["finding"]
    meaning = MEANINGS.get(finding["rule"], "needs a look")
    if "runs" in finding:
        return f"{finding['runs']:,} earlier runs {meaning.replace('was ', 'were ', 1)}"
    return f"A run {meaning}"


def finding_text(document: Json, quoted: Callable[[str], str] = str) -> str:
    """Every recorded text goes through `quoted`."""
    finding = document["finding"]
    actor = document.get("principal") or document.get("agent") or document.get("service")
    details = [
        ("Run", document.get("run")),
        ("Agent", actor),
        ("User", document.get("on_behalf_of")),
        *(("Source", source) for source in finding.get("sources", ())),
        ("Secret", finding.get("secret")),
        ("Action", finding.get("action")),
    ]
    told = "; ".join(f"{name}: {quoted(text)}" for name, text in details if text)
    return f"{finding_title(document)}. {told}".strip()
