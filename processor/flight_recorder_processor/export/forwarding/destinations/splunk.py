"""Splunk's HTTP Event Collector."""

import uuid
from collections.abc import Sequence

from flight_recorder_processor.config.destinations import SplunkDestination
from flight_recorder_processor.export.formats.jsonl_format import compact_json
from flight_recorder_processor.export.formats.ocsf import milliseconds, ocsf_json
from flight_recorder_processor.export.formats.outgoing import Outgoing
from flight_recorder_processor.export.formats.size_limit import fit
from flight_recorder_processor.export.forwarding.destinations.http import JSON, Http
from flight_recorder_processor.export.forwarding.interface import EncodedItem, Hold, PartialRefusal, Rejected
from flight_recorder_processor.records.json_form import present

# Success, and its two forms that warn of a queue filling up. 17, also a 200, only answers a health check.
_TAKEN = (0, 24, 25)
# Invalid data format, no event field, a blank one, bad indexed fields. Any other 400 is about the set-up.
_EVENT_FAULTS = (6, 12, 13, 15)


class Splunk:
    def __init__(self, settings: SplunkDestination) -> None:
        self._settings = settings
        self._http = Http(settings)
        self._url = self._http.url("/services/collector/event", "/services/collector")
        # A token with indexer acknowledgement refuses requests that name no channel.
        self._channel = str(uuid.uuid4())
        self._http.credentials.headers(self._headers())

    def encode(self, outgoing: Outgoing) -> list[EncodedItem]:
        document, settings = outgoing.document(), self._settings
        fields = present(
            time=milliseconds(document["time"]) / 1000,
            source=document["log"],
            sourcetype=settings.sourcetype,
            index=settings.index,
        )
        opening = compact_json(fields).encode()[:-1] + b',"event":'
        events = fit(document, ocsf_json, settings.max_record_bytes)
        return [EncodedItem(outgoing.stored.seq, opening + event + b"}\n") for event in events]

    def send(self, items: Sequence[EncodedItem]) -> list[PartialRefusal]:
        refusals: list[PartialRefusal] = []
        count = len(items)
        while items:
            reply = self._http.request(
                self._url, b"".join(item.data for item in items), JSON, self._headers()
            )
            code, culprit = reply.json().get("code"), reply.json().get("invalid-event-number")
            if reply.status == 200 and code in _TAKEN:
                break
            if reply.status == 400 and code not in _EVENT_FAULTS:
                raise Hold(self._http.describe(reply))
            if reply.status != 400 or not isinstance(culprit, int) or not 0 <= culprit < len(items):
                self._http.check(reply)
                raise self._http.not_understood(reply)
            if culprit == 0 and len(items) == count:
                raise Rejected(self._http.describe(reply))
            # Splunk has taken the events before the culprit, and has not read those after it.
            refusals.append(PartialRefusal([items[culprit]], 1, self._http.describe(reply)))
            items = items[culprit + 1 :]
        return refusals

    def close(self) -> None:
        self._http.close()

    def _headers(self) -> dict[str, str]:
        token = self._http.credentials.read(self._settings.token)
        return {"authorization": f"Splunk {token}", "x-splunk-request-channel": self._channel}
