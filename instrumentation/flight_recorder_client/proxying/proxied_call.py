"""A call to a stdio server. That usually runs on this machine, so the files that it names are looked at."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from flight_recorder_client.base.harmless import harmless
from flight_recorder_client.calls.call import RecordedCall
from flight_recorder_client.calls.observation import Observation
from flight_recorder_client.resources.accesses import Read, named_access, observed_read
from flight_recorder_client.resources.file_hashes import Signature, signature, status_of
from flight_recorder_client.resources.mcp_servers import set_server
from flight_recorder_client.runs.run import Run
from flight_recorder_proto.record_pb2 import ORIGIN_INFERRED, Access
from flight_recorder_proto.resources import is_url, without_file_scheme
from flight_recorder_proto.tools.plans import PlannedRead
from flight_recorder_proto.tools.server_items import tool_value

_MAX_COMPARED_BYTES = 16 << 20


class ProxiedCall(RecordedCall):
    """A server in a container has other files under the same names, so each must prove to be the one."""

    def __init__(
        self,
        params: Mapping[str, Any],
        call_id: str,
        annotations: object,
        server: str,
        folders: Sequence[str],
    ) -> None:
        """`folders` are where a relative path may start from, likeliest first."""
        super().__init__(
            params.get("name"),
            params.get("arguments") or {},
            call_id=call_id,
            annotations=annotations,
            external=True,
            source=server,
        )
        self._folders = folders
        self._before: dict[str, Signature | None] = {}

    def start(self, run: Run) -> None:
        """Returns once it may go to the server. Raises IntentNotRecorded."""
        self.begin_in(run)
        if self.observation and self.has_intent:
            self._expect_changes(self.observation)

    def finish(self, result: Mapping[str, Any], failure: str) -> None:
        if self.observation and failure:  # an error's text reaches the model too
            server = named_access(self._source, ORIGIN_INFERRED, self.profile.trust, external=True)
            self.observation.note(Read.of(server), self._began)
        self.end(result, failure=failure)

    def give_up(self) -> None:
        """No answer came. Its intent stays without an outcome, and so names what may have changed."""
        if self._take_observation():
            self._release()

    def _value(self, result: object) -> object:
        return tool_value(result)

    @harmless
    def _expect_changes(self, observation: Observation) -> None:
        plan = self.arguments.plan(self.profile)
        for write in () if plan.action == "shell" else plan.writes:
            path, old = self._path(write.name), self._path(write.renamed_from)
            if path is None:
                continue
            self._before |= {each: _signature(each) for each in (path, old) if each}
            changes = observation.about_to_change(path)
            removes = write.change == Access.CHANGE_REMOVE
            changes.expecting(path, old, removes=removes, in_place=plan.action == "edit")

    def _infer(
        self, observation: Observation, result: object, observed: list[Access], *, failed: bool
    ) -> list[Access]:
        # A file that was written a moment ago seems changed again, whether or not the server touched it.
        if all(_signature(path) == before for path, before in self._before.items()):
            observed.clear()
        for write in observed:
            set_server(write, self._source)
        if not failed and (reads := self._local_reads(self._value(result))):
            for read in reads:
                observation.note(read, self._began)
            return []
        return super()._infer(observation, result, observed, failed=failed)

    def _local_reads(self, value: object) -> list[Read]:
        """Empty unless every file that the call names is this machine's."""
        plan = self.arguments.plan(self.profile)
        if plan.action not in ("read", "open") or not isinstance(value, str):
            return []
        reads = [self._local_read(planned, value) for planned in plan.reads]
        return list(filter(None, reads)) if all(reads) else []

    def _local_read(self, planned: PlannedRead, text: str) -> Read | None:
        path = None if planned.is_answer else self._path(planned.name)
        if path is None or not _holds(path, text):
            return None
        trust = self.profile.trust
        read = observed_read(path, trust._replace(external=trust.external is not False), planned.ranges)
        return read and Read.of(set_server(Access.FromString(read.encoded), self._source))

    def _path(self, name: str) -> str | None:
        name = os.path.expanduser(without_file_scheme(name))
        if not name or is_url(name) or "\0" in name:
            return None
        paths = [os.path.join(folder, name) for folder in self._folders]
        return next(filter(os.path.lexists, paths), paths[0])


def _signature(path: str) -> Signature | None:
    status = status_of(path)
    return signature(status) if status else None


def _holds(path: str, text: str) -> bool:
    """Whether the text is part of the file, or the whole file is part of the text."""
    with suppress(OSError):
        if os.path.isfile(path) and os.path.getsize(path) <= _MAX_COMPARED_BYTES:
            with open(path, encoding="utf-8", errors="replace", newline="") as file:
                content = file.read()
            return content == text or bool(content and text and (text in content or content in text))
    return False
