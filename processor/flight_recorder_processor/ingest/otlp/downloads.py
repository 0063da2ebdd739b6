"""Finds the OTLP requests in the JSON that people download from a backend, or capture from a program."""

from collections.abc import Iterator
from typing import Any

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.ingest.otlp.from_console import console_request
from flight_recorder_processor.ingest.otlp.from_jaeger import is_jaeger_trace, jaeger_requests
from flight_recorder_processor.ingest.otlp.from_json import signals_in
from flight_recorder_processor.ingest.otlp.to_json import OtlpJson, any_value

# Around the request, in the answers of Tempo's API v2 and of Jaeger's v3.
_WRAPPERS = ("trace", "result")
_UNKNOWN = "This JSON is not OTLP, a trace from Jaeger or Tempo, or the output of Python's console exporter."


def requests_in(document: object) -> Iterator[OtlpJson]:
    """Raises BadInput, once all that was understood has been given."""
    failure = None
    for part in document if isinstance(document, list) else [document]:
        try:
            yield from _requests_in_object(part)
        except BadInput as error:
            failure = failure or error
        except RecursionError:
            failure = failure or BadInput("This JSON is nested too deeply to be read.")
    if failure:
        raise failure


def _requests_in_object(document: object) -> Iterator[OtlpJson]:
    if not isinstance(document, dict):
        raise BadInput(_UNKNOWN)
    if signals_in(document) or not document:
        yield document
    elif "batches" in document:
        _mend_grafanas_values(document)
        yield {"resourceSpans": document["batches"]}
    elif wrapped := [document[key] for key in _WRAPPERS if signals_in(document.get(key))]:
        yield wrapped[0]
        if document.get("status") == "PARTIAL":
            raise BadInput("Tempo says that this is only part of the trace, so its run may lack reads.")
    elif is_jaeger_trace(document):
        yield from jaeger_requests(document)
    elif _is_jaegers_answer(document):
        yield from requests_in(document["data"] or [])
        if document.get("errors"):
            raise BadInput("Jaeger's answer lists `errors`, so traces are missing from it.")
    elif request := console_request(document):
        yield request
    else:
        raise BadInput(_UNKNOWN)


def _is_jaegers_answer(document: dict[str, Any]) -> bool:
    traces = document.get("data")
    if not traces:
        return "data" in document and "errors" in document
    return isinstance(traces, list) and any(map(is_jaeger_trace, traces))


def _mend_grafanas_values(node: object) -> None:
    """Grafana puts a map, as it is, where a string belongs."""
    if isinstance(node, dict) and isinstance(node.get("stringValue"), dict):
        node.update(any_value(node.pop("stringValue")))
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            _mend_grafanas_values(child)
