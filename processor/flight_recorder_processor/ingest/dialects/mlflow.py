"""MLflow Tracing's OTLP export, in which every value is JSON: a string comes in quotes."""

from flight_recorder_processor.ingest.dialects.steps import Dialect, ReportedCall, Search, Step, TelemetryItem
from flight_recorder_proto.tools.values import structured, text_of


def _read(item: TelemetryItem) -> Step | None:
    values = item.values
    kind = structured(values["mlflow.spanType"])
    if kind not in ("TOOL", "RETRIEVER"):
        return None
    given, returned = (structured(values.get(key)) for key in ("mlflow.spanInputs", "mlflow.spanOutputs"))
    if kind == "RETRIEVER":
        return Search(given, returned, item.name)
    return ReportedCall(item.name, text_of(structured(values.get("tool_call_id"))), given, returned)


DIALECT = Dialect("mlflow", 2, _read, "mlflow.spanType")
