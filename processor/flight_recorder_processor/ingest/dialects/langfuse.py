"""Langfuse's observations."""

from flight_recorder_processor.ingest.dialects.steps import Dialect, ReportedCall, Search, Step, TelemetryItem


def _read(item: TelemetryItem) -> Step | None:
    values = item.values
    kind = values.get("langfuse.observation.type")
    if kind not in ("tool", "retriever"):
        return None
    given, returned = values.get("langfuse.observation.input"), values.get("langfuse.observation.output")
    return (
        ReportedCall(item.name, "", given, returned) if kind == "tool" else Search(given, returned, item.name)
    )


DIALECT = Dialect("langfuse", 2, _read, "langfuse.observation.type")
