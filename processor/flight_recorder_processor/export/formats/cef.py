"""A record as one line of ArcSight's Common Event Format. Recorded text appears only in extension values."""

from flight_recorder_processor.export.formats.finding_text import finding_text, finding_title
from flight_recorder_processor.export.formats.jsonl_format import compact_json
from flight_recorder_processor.export.formats.ocsf import (
    PRODUCT,
    PRODUCT_VERSION,
    milliseconds,
    operation_of,
    outcome_of,
    severity_of,
)
from flight_recorder_processor.records.json_form import Json

_SEVERITIES = {1: 1, 2: 3, 3: 6, 4: 8, 5: 10}
_CUSTOM_STRINGS = ("run", "principal", "purpose", "lease", "hash", "log")
_MAPPED = {"seq", "time", "kind", "on_behalf_of", *_CUSTOM_STRINGS}
_ESCAPES = {"\\": "\\\\", "=": "\\=", "\n": "\\n", "\r": "\\r"}
_ESCAPE_TABLE = str.maketrans(_ESCAPES)


def cef_line(document: Json) -> bytes:
    kind = document["kind"]
    subject: Json = document.get("subject") or next(iter(document.get("writes", ())), {})
    fields = {
        "rt": milliseconds(document["time"]),
        "externalId": document["seq"],
        "suser": document.get("on_behalf_of"),
        "act": operation_of(document),
        "outcome": outcome_of(document),
        "filePath": subject.get("path"),
        "fileHash": subject.get("sha256"),
    }
    signature, name = kind, kind.replace("_", " ")
    if finding := document.get("finding"):
        signature, name = f"finding:{finding['rule']}", finding_title(document)
        fields |= {
            "act": finding.get("action"),
            "msg": finding_text(document),
            "request": next(iter(finding.get("sources", ())), None),
            "cnt": finding.get("runs"),
            "flexString1Label": "link",
            "flexString1": finding["link"],
        }
    for number, key in enumerate(_CUSTOM_STRINGS, 1):
        if key in document:
            fields |= {f"cs{number}Label": key, f"cs{number}": document[key]}
    fields["frRecord"] = compact_json({key: value for key, value in document.items() if key not in _MAPPED})
    extension = " ".join(
        f"{key}={_escape(str(value))}" for key, value in fields.items() if value not in (None, "")
    )
    severity = _SEVERITIES[severity_of(document)]
    header = f"CEF:0|{PRODUCT}|{PRODUCT}|{PRODUCT_VERSION}|{signature}|{name}|{severity}"
    return f"{header}|{extension}".encode()


def _escape(text: str) -> str:
    if text.isprintable():
        return text.translate(_ESCAPE_TABLE)
    # CEF has no escape for other control characters, so they are spelled out.
    return "".join(
        _ESCAPES.get(c) or (c if c.isprintable() else ascii(c)[1:-1]).translate(_ESCAPE_TABLE) for c in text
    )
