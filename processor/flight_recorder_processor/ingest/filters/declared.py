"""`flight_recorder.reads` and `.writes`, with which a program in any language says what it touched."""

import re
from typing import Any

from flight_recorder_processor.privacy.policy import Privacy
from flight_recorder_proto.privacy.masking import mask_identifier
from flight_recorder_proto.record_pb2 import ORIGIN_DECLARED, Access, Range
from flight_recorder_proto.resources import normalise_remote
from flight_recorder_proto.tools.values import structured, text_of
from flight_recorder_proto.vocabulary.sensitivity import sensitivity_named

_SHA256 = re.compile(r"(?:sha256:)?([0-9a-fA-F]{64})")
_COMMIT = re.compile(r"[0-9a-fA-F]{4,64}")
_UNITS = {"line": Range.UNIT_LINE, "byte": Range.UNIT_BYTE}


def declared_accesses(value: Any, privacy: Privacy) -> tuple[list[Access], bool]:
    """The accesses, and whether all of `value` could be read."""
    value = structured(value)
    elements = value if isinstance(value, list) else [value] if isinstance(value, dict) else [None]
    accesses = [_access(structured(element), privacy) for element in elements]
    return [access for access in accesses if access is not None], None not in accesses


def _access(declared: Any, privacy: Privacy) -> Access | None:
    match declared:
        case str(path) if path and path[0] not in "{[":
            declared = {}
        case {"path": str(path)} if path:
            pass
        case _:
            return None
    access = Access(origin=ORIGIN_DECLARED, sensitivity=sensitivity_named(declared.get("sensitivity")))
    privacy.name_resource(access, path)
    is_web = access.path.startswith(("http://", "https://")) and not privacy.is_trusted(access.path)
    access.external = declared.get("external") is True or is_web
    if repo := text_of(declared.get("repo")):
        access.repo = privacy.identifier(normalise_remote(mask_identifier(repo)))
    if _COMMIT.fullmatch(commit := text_of(declared.get("commit"))):
        access.commit = commit.lower()
    for field in ("sha256", "result_sha256"):
        if match := _SHA256.fullmatch(text_of(declared.get(field))):
            setattr(access, field, bytes.fromhex(match[1]))
        elif declared.get(field) is not None:
            access.unhashed = f"the declared {field} is not 64 hex digits"
    access.ranges.extend(_ranges(declared.get("ranges")))
    return access


def _ranges(declared: Any) -> list[Range]:
    """If one cannot be read there are none, which stands for the whole resource."""
    try:
        return [
            Range(
                unit=_UNITS[part.get("unit", "line")],
                start=int(part["start"]),
                end=None if part.get("end") is None else int(part["end"]),
            )
            for part in declared or ()
        ]
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
        return []
