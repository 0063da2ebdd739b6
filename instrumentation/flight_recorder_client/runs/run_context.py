"""What a run hands to another process: in its environment, or in a request's string dictionary."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from flight_recorder_client.base.text import identifier, person, prose
from flight_recorder_client.config.settings import PREFIX
from flight_recorder_client.runs.process_run import ProcessRun
from flight_recorder_proto.privacy.masking import is_email
from flight_recorder_proto.record_pb2 import SENSITIVITY_UNSPECIFIED, Provenance, Taint
from flight_recorder_proto.vocabulary import attributes
from flight_recorder_proto.vocabulary.sensitivity import SENSITIVITIES, SENSITIVITY_NAMES

_FIELDS = ("run", "principal", "on_behalf_of", "lease", "purpose", "parent_run", "taint")
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-([0-9a-f]{32})-([0-9a-f]{16})-[0-9a-f]{2}")
# Holds the run's id when a run started this process, as opposed to a person who chose the id.
_INHERITED = PREFIX + "INHERITED"


class RunContext(NamedTuple):
    """A run's identity, as it passes between processes. Every field is masked, and empty if unknown."""

    run: str = ""
    principal: str = ""
    on_behalf_of: str = ""
    lease: str = ""
    purpose: str = ""
    parent_run: str = ""
    taint: str = ""
    """Such as "external,private"."""
    traceparent: str = ""
    inherited: bool = False
    """Another process owns the run, so its end here is not the run's end."""
    is_process_run: bool = False

    @classmethod
    def from_environment(cls, environ: Mapping[str, str] = os.environ) -> "RunContext":
        """The process's own run is left out, since agents neither join it nor descend from it."""
        context = cls.with_process_run(environ)
        return (
            context._replace(run="", inherited=False, is_process_run=False)
            if context.is_process_run
            else context
        )

    @classmethod
    def with_process_run(cls, environ: Mapping[str, str] = os.environ) -> "RunContext":
        values = {field: environ.get(PREFIX + field.upper(), "") for field in _FIELDS}
        if (process := ProcessRun.from_environment(environ)) and process.id:
            return cls._masked(values, "", process.pid != os.getpid())._replace(is_process_run=True)
        inherited = bool(values["run"]) and environ.get(_INHERITED) == values["run"]
        return cls._masked(values, environ.get("TRACEPARENT") if inherited else "", inherited)

    @classmethod
    def from_carrier(cls, carrier: Mapping[str, object]) -> "RunContext":
        values = {field: carrier.get(attributes.PREFIX + field, "") for field in _FIELDS}
        return cls._masked(values, carrier.get("traceparent"), inherited=True)

    @classmethod
    def _masked(cls, values: Mapping[str, object], traceparent: object, inherited: bool) -> "RunContext":
        masks = {"on_behalf_of": person, "purpose": prose}
        masked = {field: masks.get(field, identifier)(value).strip() for field, value in values.items()}
        valid = traceparent if isinstance(traceparent, str) and _TRACEPARENT.fullmatch(traceparent) else ""
        return cls(**masked, traceparent=valid, inherited=inherited, is_process_run=False)

    def to_environment(self) -> dict[str, str]:
        """Has every variable, so that none of this process's own values shows through."""
        if self.is_process_run:  # its principal and its taint are not for the agents in the child
            return ProcessRun(self.run, 0).to_environment()
        variables = {PREFIX + field.upper(): getattr(self, field).replace("\0", "") for field in _FIELDS}
        return variables | {_INHERITED: variables[PREFIX + "RUN"], "TRACEPARENT": self.traceparent}

    def to_carrier(self) -> dict[str, str]:
        """For a peer that may be someone else's, so without an e-mail address."""
        values = {attributes.PREFIX + field: getattr(self, field) for field in _FIELDS}
        values["traceparent"] = self.traceparent
        return {key: value for key, value in values.items() if value and not is_email(value)}

    def provenance(self) -> Provenance:
        return Provenance(
            principal=self.principal,
            on_behalf_of=self.on_behalf_of,
            lease=self.lease,
            purpose=self.purpose,
            parent_run=self.parent_run,
        )

    def trace_ids(self) -> tuple[bytes, bytes]:
        """The trace id and the id of the span that started this process, or empty bytes."""
        match = _TRACEPARENT.fullmatch(self.traceparent)
        return (bytes.fromhex(match[1]), bytes.fromhex(match[2])) if match else (b"", b"")

    def parsed_taint(self) -> Taint:
        words = self.taint.split(",")
        level = max(SENSITIVITIES.get(word, SENSITIVITY_UNSPECIFIED) for word in words)
        return Taint(external="external" in words, sensitivity=level)


def format_taint(taint: Taint) -> str:
    words = ["external" if taint.external else "", SENSITIVITY_NAMES.get(taint.sensitivity, "")]
    return ",".join(filter(None, words))
