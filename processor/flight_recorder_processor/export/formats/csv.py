"""Records as CSV: a row for each resource that a record read or wrote, or one if it has none."""

import re
from collections.abc import Iterable, Iterator

from flight_recorder_processor.base.text import printable
from flight_recorder_processor.export.formats.ocsf import operation_of, outcome_of
from flight_recorder_processor.records.json_form import Json

COLUMNS = (
    *("seq", "time", "kind", "run", "principal", "on_behalf_of", "lease", "purpose", "operation", "outcome"),
    *("rule", "by", "access", "path", "repo", "commit", "sha256", "origin", "external", "sensitivity"),
    *("read_manifest", "trace_id", "span_id", "owner", "log", "hash"),
)

_ACCESS_COLUMNS = ("path", "repo", "commit", "sha256", "origin", "external", "sensitivity")
# Also after a semicolon, where a spreadsheet in many locales starts a new cell whatever the quotes say.
_FORMULA = re.compile(r'(^|;)(?=[\s"]*[=+\-@＝＋－＠])')


def csv_row(cells: Iterable[object]) -> bytes:
    texts = (str(cell).lower() if isinstance(cell, bool) else printable(str(cell)) for cell in cells)
    quoted = ('"' + _FORMULA.sub(r"\1'", text).replace('"', '""') + '"' for text in texts)
    return (",".join(quoted) + "\r\n").encode()


def csv_rows(document: Json) -> Iterator[bytes]:
    shared = document | {key: document.get("decision", {}).get(key) for key in ("rule", "by")}
    shared |= {"operation": operation_of(document), "outcome": outcome_of(document)}
    shared["commit"] = document.get("commit", {}).get("id")
    shared |= document.get("taint", {})
    write = "expected write" if document["kind"] == "intent" else "write"
    roles = {"reads": "read", "entries": "read", "writes": write}
    accesses = [
        (access.get("change", role), access)
        for key, role in roles.items()
        for access in document.get(key, ())
    ]
    if not accesses:
        accesses = [("subject", document["subject"]) if "subject" in document else ("", {})]
    for role, access in accesses:
        row = shared | {"access": role}
        if role not in ("", "subject"):
            row |= {"external": False, "sensitivity": None}
        row |= {key: access[key] for key in _ACCESS_COLUMNS if key in access}
        yield csv_row("" if row.get(column) is None else row[column] for column in COLUMNS)
