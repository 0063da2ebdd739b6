"""The names of record kinds, as people and JSON see them."""

from flight_recorder_proto.record_pb2 import KIND_LOG_START, KIND_READS, Kind

KIND_NAMES: dict[int, str] = {number: name.removeprefix("KIND_").lower() for name, number in Kind.items()}
KINDS_BY_NAME: dict[str, int] = {name: number for number, name in KIND_NAMES.items() if number}

# What an agent may send to the facts route. Kinds from log_start up are the recorder's own.
FACT_KINDS = frozenset(number for number in KIND_NAMES if KIND_READS <= number < KIND_LOG_START)


def kind_name(kind: int) -> str:
    """Also names a kind that a later version wrote."""
    return KIND_NAMES.get(kind, f"kind_{kind}")
