"""The bulk API of OpenSearch and Elasticsearch. Ids are records' hashes, so a repeat adds nothing."""

import base64
from collections.abc import Sequence
from typing import Any

from flight_recorder_processor.config.destinations import OpenSearchDestination
from flight_recorder_processor.export.formats.jsonl_format import json_line
from flight_recorder_processor.export.formats.ocsf import event_id, ocsf_event
from flight_recorder_processor.export.formats.outgoing import Outgoing
from flight_recorder_processor.export.formats.size_limit import fit
from flight_recorder_processor.export.forwarding.destinations.http import JSON, Http, HttpReply
from flight_recorder_processor.export.forwarding.interface import (
    EncodedItem,
    Faulted,
    Hold,
    PartialRefusal,
    Rejected,
)
from flight_recorder_processor.records.json_form import Json

_STORED = (200, 201, 409)
# A closed index or a blocked cluster is also a 400, and is no document's fault.
_DOCUMENT_FAULTS = (
    "mapper_parsing_exception",
    "document_parsing_exception",
    "strict_dynamic_mapping_exception",
    "illegal_argument_exception",
)
_TIME = {"type": "date", "format": "epoch_millis"}
# With date detection, one path that looks like a date would make the index refuse all later paths.
_INDEX = {
    "settings": {"index.mapping.ignore_malformed": True},
    "mappings": {
        "date_detection": False,
        "dynamic_templates": [
            {
                "strings": {
                    "match_mapping_type": "string",
                    "mapping": {"type": "keyword", "ignore_above": 4096},
                }
            }
        ],
        "properties": {
            "@timestamp": {"type": "date"},
            "time": _TIME,
            "start_time": _TIME,
            "end_time": _TIME,
            "message": {"type": "text"},
        },
    },
}


class OpenSearch:
    def __init__(self, settings: OpenSearchDestination) -> None:
        self._settings = settings
        self._http = Http(settings)
        self._index_url = self._http.url(f"/{settings.index}", "/_bulk")
        self._has_index = False
        self._headers()

    def encode(self, outgoing: Outgoing) -> list[EncodedItem]:
        parts = fit(outgoing.document(), _action_and_source, self._settings.max_record_bytes)
        return [EncodedItem(outgoing.stored.seq, part) for part in parts]

    def send(self, items: Sequence[EncodedItem]) -> list[PartialRefusal]:
        if not self._has_index:
            self._create_index()
        url = self._http.url(f"/{self._settings.index}/_bulk", "/_bulk")
        body = b"".join(item.data for item in items)
        reply = self._http.request(url, body, "application/x-ndjson", self._headers())
        if reply.status == 400:
            raise Hold(self._http.describe(reply, _explain))
        self._http.check(reply, _explain)
        try:
            results = [result["create"] for result in reply.json()["items"]]
            outcomes = [(item, result) for item, result in zip(items, results, strict=True)]
            refusals = [
                self._refusal(item, result) for item, result in outcomes if result["status"] not in _STORED
            ]
        except (KeyError, TypeError, ValueError, AttributeError):
            raise self._http.not_understood(reply) from None
        if len(refusals) == len(items):
            raise Rejected(refusals[0].reason)
        return refusals

    def close(self) -> None:
        self._http.close()

    def _create_index(self) -> None:
        reply = self._http.request(self._index_url, json_line(_INDEX), JSON, self._headers(), "PUT")
        if not _is_the_operators(reply):
            self._http.check(reply, _explain)
        self._has_index = True

    def _refusal(self, item: EncodedItem, result: dict[str, Any]) -> PartialRefusal:
        error = result.get("error", {})
        said = self._http.credentials.quote(_causes(error)).rstrip(".")
        reason = f"{self._http.address} answered {int(result['status'])} for a document: {said}."
        if error.get("type") not in _DOCUMENT_FAULTS:
            self._has_index = False
            raise (Faulted if result["status"] == 500 else Hold)(reason)
        return PartialRefusal([item], 1, reason)

    def _headers(self) -> dict[str, str]:
        if not self._settings.password:
            return {}
        pair = f"{self._settings.username}:{self._http.credentials.read(self._settings.password)}"
        return {"authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}


def _is_the_operators(reply: HttpReply) -> bool:
    """Whether the index is the operator's to make: it exists, is a data stream or alias, or we may not."""
    return reply.status in (400, 403, 404, 405, 501)


def _explain(reply: HttpReply) -> str:
    return _causes(reply.json().get("error"))


def _causes(error: object) -> str:
    """The deepest first: the outer ones say little more than "failed to parse", and a long text is cut."""
    causes = []
    while isinstance(error, dict):
        causes.append(f"{error.get('type')}: {error.get('reason')}".rstrip("."))
        error = error.get("caused_by")
    return ", which led to ".join(reversed(causes))


def _action_and_source(document: Json) -> bytes:
    # A data stream refuses a document that has no @timestamp.
    source = {"@timestamp": document["time"], **ocsf_event(document)}
    return json_line({"create": {"_id": event_id(document)}}) + json_line(source)
