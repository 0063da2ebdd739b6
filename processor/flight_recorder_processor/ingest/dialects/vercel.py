"""The Vercel AI SDK."""

from flight_recorder_processor.ingest.dialects.steps import Dialect, ReportedCall, Step, TelemetryItem
from flight_recorder_proto.tools.values import first, text_of


def _read(item: TelemetryItem) -> Step | None:
    values = item.values
    return ReportedCall(
        text_of(values["ai.toolCall.name"]),
        text_of(values.get("ai.toolCall.id")),
        first(values, "ai.toolCall.args", "ai.toolCall.input"),
        first(values, "ai.toolCall.result", "ai.toolCall.output"),
    )


DIALECT = Dialect("vercel-ai", 2, _read, "ai.toolCall.name")
