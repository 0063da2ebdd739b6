"""A record as an OCSF 1.3.0 API Activity or Detection Finding. What fits neither is under `unmapped`."""

from datetime import datetime, timedelta
from importlib.metadata import version

from flight_recorder_processor.base.times import EPOCH
from flight_recorder_processor.export.formats.finding_text import finding_text, finding_title
from flight_recorder_processor.export.formats.jsonl_format import compact_json
from flight_recorder_processor.records.json_form import Json, present

OCSF_VERSION = "1.3.0"
PRODUCT, PRODUCT_VERSION = "Flight Recorder", version("otel-flight-recorder")

_API_ACTIVITY, _APPLICATION_ACTIVITY = 6003, 6
_DETECTION_FINDING, _FINDINGS = 2004, 2
_NEW, _RULE = 1, 1
_CREATE, _READ, _UPDATE, _DELETE, _OTHER = 1, 2, 3, 4, 99
_ACTIVITY_NAMES = {_CREATE: "Create", _READ: "Read", _UPDATE: "Update", _DELETE: "Delete"}
_SEVERITY_NAMES = {1: "Informational", 2: "Low", 3: "Medium", 4: "High", 5: "Critical"}
_EVENT_SEVERITIES = {"warning": 2, "error": 3, "critical": 4}
_FINDING_SEVERITIES = {name.lower(): number for number, name in _SEVERITY_NAMES.items()}
_ROLES = {"writes": "write", "reads": "read", "entries": "read"}
_MAPPED = {
    "seq",
    "time",
    "kind",
    "log",
    "run",
    "principal",
    "on_behalf_of",
    "start_time",
    "end_time",
    *_ROLES,
}
# Their keys and types are the sender's. As text they cannot exhaust or contradict an index's mapping.
_FREE_FORM = {"attributes", "otlp"}


def ocsf_event(document: Json) -> Json:
    kind, activity, severity = document["kind"], _activity(document), severity_of(document)
    principal, person = document.get("principal"), document.get("on_behalf_of")
    service = document.get("service") or principal or PRODUCT
    event = {
        "class_uid": _API_ACTIVITY,
        "class_name": "API Activity",
        "category_uid": _APPLICATION_ACTIVITY,
        "category_name": "Application Activity",
        "activity_id": activity,
        "activity_name": _ACTIVITY_NAMES.get(activity, kind),
        "type_uid": _API_ACTIVITY * 100 + activity,
        "severity_id": severity,
        "severity": _SEVERITY_NAMES[severity],
        "status_id": {"success": 1, "failure": 2}.get(outcome_of(document), 0),
        "message": f"{kind} {operation_of(document)}".strip(),
        "metadata": _metadata(document),
        "actor": {"app_name": principal or service} | present(user=present(uid=person)),
        "api": {"operation": operation_of(document) or kind, "service": {"name": service}},
        "src_endpoint": {"name": service},
    }
    event |= {
        key: milliseconds(document[key]) for key in ("time", "start_time", "end_time") if key in document
    }
    resources = [
        _resource(access, role, kind) for key, role in _ROLES.items() for access in document.get(key, ())
    ]
    unmapped = {
        key: compact_json(value) if key in _FREE_FORM else value
        for key, value in document.items()
        if key not in _MAPPED
    }
    event |= present(resources=resources, unmapped=unmapped)
    return _as_detection(event, document) if "finding" in document else event


def _as_detection(event: Json, document: Json) -> Json:
    finding, text = document["finding"], finding_text(document)
    evidence = {"actor": event.pop("actor"), "api": {"operation": finding.get("action") or "read"}}
    del event["api"], event["src_endpoint"]
    info = {
        "uid": finding["id"],
        "title": finding_title(document),
        "desc": text,
        "analytic": {"name": finding["rule"], "type_id": _RULE},
        "src_url": finding["link"],
    }
    resources = [{"name": name, "type": "source"} for name in finding.get("sources", ())]
    resources += [{"name": finding["secret"], "type": "secret"}] if "secret" in finding else []
    detection = {
        "class_uid": _DETECTION_FINDING,
        "class_name": "Detection Finding",
        "category_uid": _FINDINGS,
        "category_name": "Findings",
        "type_uid": _DETECTION_FINDING * 100 + _CREATE,
        "status_id": _NEW,
        "message": text,
        "finding_info": info,
    }
    evidences = [evidence] if "run" in document else []
    return event | detection | present(evidences=evidences, resources=resources, count=finding.get("runs"))


def ocsf_json(document: Json) -> bytes:
    return compact_json(ocsf_event(document)).encode()


def event_id(document: Json) -> str:
    """The same on every delivery, so that a receiver can drop repeats."""
    record = str(document["hash"]).removeprefix("sha256:")
    return f"{record}-{document['part']}-{document['parts']}" if "part" in document else record


def milliseconds(time: str) -> int:
    return (datetime.fromisoformat(time) - EPOCH) // timedelta(milliseconds=1)


def operation_of(document: Json) -> str:
    """The tool, the action, the event's type, the finding's rule or the span's name."""
    for message, key in (
        ("call", "tool"),
        ("decision", "action"),
        ("status", "event_type"),
        ("finding", "rule"),
    ):
        if name := document.get(message, {}).get(key):
            return str(name)
    return str(document.get("name", ""))


def outcome_of(document: Json) -> str:
    """`success`, `failure`, or nothing where the record does not say."""
    said = {
        document.get("call", {}).get("result"),
        document.get("decision", {}).get("effect"),
        document.get("otlp", {}).get("status", {}).get("code"),
    }
    if document["kind"] == "policy_denial" or said & {"failed", "refused", "deny", "error"}:
        return "failure"
    return "success" if said & {"ok", "allow"} else ""


def severity_of(document: Json) -> int:
    """OCSF's scale, from 1 (informational)."""
    if "finding" in document:
        return _FINDING_SEVERITIES.get(document["finding"]["severity"], 3)
    denied = document["kind"] == "policy_denial" or document.get("decision", {}).get("effect") == "deny"
    if denied or document.get("no_intent") or document.get("conflict"):
        return 3
    if document.get("writes") and document.get("taint", {}).get("external"):
        return 2
    return _EVENT_SEVERITIES.get(document.get("status", {}).get("severity"), 1)


def _activity(document: Json) -> int:
    kind, writes = document["kind"], document.get("writes", ())
    if kind in ("commit", "finding"):
        return _CREATE
    if kind in ("forget", "erasure", "prune"):
        return _DELETE
    # An intent announces writes; only what follows it shows that they happened.
    if writes and kind != "intent":
        return _DELETE if all(write.get("change") == "remove" for write in writes) else _UPDATE
    reads = kind in ("reads", "retrieval", "manifest") or (kind in ("span", "log") and "reads" in document)
    return _READ if reads else _OTHER


def _metadata(document: Json) -> Json:
    metadata = {
        "version": OCSF_VERSION,
        "product": {"name": PRODUCT, "vendor_name": PRODUCT, "version": PRODUCT_VERSION},
        "uid": event_id(document),
        "log_name": document["log"],
        "sequence": document["seq"],
        "event_code": document["kind"],
    }
    return metadata | present(correlation_uid=document.get("run"))


def _resource(access: Json, role: str, kind: str) -> Json:
    rest = {key: value for key, value in access.items() if key not in ("path", "sha256", "commit")}
    return {
        "name": access.get("path", ""),
        "type": "expected write" if (kind, role) == ("intent", "write") else role,
    } | present(uid=access.get("sha256"), version=access.get("commit"), data=rest)
