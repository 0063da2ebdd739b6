"""A call that an agent tells of in two hooks. Its files are on this machine, so they are looked at here."""

import os
import time

from flight_recorder_client.base.harmless import report_fault
from flight_recorder_client.calls.arguments import GivenArguments
from flight_recorder_client.calls.call import RecordedCall
from flight_recorder_client.calls.commands import named_reads
from flight_recorder_client.calls.observation import Observation
from flight_recorder_client.calls.tree_watch import COMMAND_KEYS, LEFT_RUNNING
from flight_recorder_client.hooks.commit_watch import CommitWatch
from flight_recorder_client.hooks.events import ToolEnded, ToolUse
from flight_recorder_client.resources.accesses import Read, local_path, named_access
from flight_recorder_client.resources.file_hashes import status_of
from flight_recorder_client.resources.writes import content_hash
from flight_recorder_client.runs.run import Run
from flight_recorder_client.watching.folders import is_within
from flight_recorder_client.watching.trees import tree_root
from flight_recorder_proto.record_pb2 import ORIGIN_INFERRED, Access, Call, Gap
from flight_recorder_proto.tools.plans import Plan


class HookedCall(RecordedCall):
    _commits: CommitWatch | None = None
    _is_prepared = False

    def __init__(self, use: ToolUse, agent: str) -> None:
        source = f"mcp://{use.server}" if use.server else ""
        super().__init__(
            use.name, use.arguments, call_id=use.id, effect=use.effect, external=bool(source), source=source
        )
        self.use, self._agent = use, agent
        self._hashes_before: dict[str, bytes] = {}
        self._guesses: list[Read] = []
        """What its command names. They are reads only if it runs, which the person may yet forbid."""

    @property
    def is_command(self) -> bool:
        return self._plan().action == "shell" and not self.use.server and bool(self._command())

    def start(self, run: Run) -> None:
        """Returns once it may go ahead. Raises IntentNotRecorded."""
        self.begin_in(run, self._agent)
        try:
            if self.observation and self.has_intent:
                self._prepare(self.observation)
        except Exception as fault:
            report_fault("watching a call", fault)
            run.note_gap(Gap.REASON_UNOBSERVED, self.name)

    def finish(self, run: Run, ended: ToolEnded) -> None:
        """Also for a call whose first hook was never heard, or that was given up."""
        if self.observation is None:
            self.open(run, self._agent)
        observation, announced = self.observation, self._command()
        assert observation is not None
        # Another hook, or the person, may have changed the call since it was announced.
        self.use, self.arguments = ended.use, GivenArguments(ended.use.arguments)
        if self.is_command:
            if not self._is_prepared:
                observation.process_starting(self.name, None)
            if not self._is_prepared or self._command() != announced:
                self._guesses = list(named_reads(observation, self._words(), self.use.folder))
            self.note_guesses()
        if ended.is_still_running:
            observation.report.gap(LEFT_RUNNING)
        if not ended.failure:
            self._note_files(observation, ended)
        elif self.use.server:
            self._note_server(observation)
        self.end(ended.result, failure=ended.failure)
        self._record_commits(ended.result)

    def note_guesses(self) -> None:
        while self.observation and self._guesses:
            self.observation.note(self._guesses.pop(0), self._began)

    def deny(self) -> None:
        """The person, or a rule of theirs, kept it from running."""
        if self._stop_watching() and self._action:
            self._action.conclude(Call.RESULT_REFUSED, "denied", [], wait=False)

    def give_up(self, *, may_have_run: bool) -> None:
        """Its second hook never came. The person may have said no, and then changed the files themselves."""
        observation = self.observation
        if observation is None:
            return
        if self.use.server:
            self._note_server(observation)
        if self.is_command:
            self.note_guesses()
            observation.report.gap("a command whose end was not reported")
        if self.is_command and may_have_run:
            self.end_quietly()
        else:  # its intent stays without an outcome, and so names the writes that may have happened
            self._stop_watching()
        self._is_prepared, self._commits, self._hashes_before = False, None, {}

    def end_quietly(self) -> None:
        """With no word of its result."""
        self.end()
        self._record_commits(None)

    def answers_for(self, real_path: str) -> bool:
        """Whether a change to this file, while the call is in progress, is recorded as its write."""
        if self.is_command:
            return is_within(real_path, tree_root(os.path.realpath(self.use.folder)))
        # Agents write a file under a longer name, and then rename it.
        return any(real_path.startswith(path) for path in self._hashes_before)

    def _stop_watching(self) -> bool:
        """Drops what was seen. False if it had ended already."""
        if observation := self._take_observation():
            observation.trees.collect(self.arguments, is_last=True)
            self._release()
        if self._commits:
            self._commits.stop()
        return observation is not None

    def _items(self) -> tuple[GivenArguments]:
        """A command's relative paths start from its own folder, not from the host's."""
        if self.is_command:
            return (GivenArguments({"cwd": self.use.folder} | self.use.arguments),)
        return (self.arguments,)

    def _plan(self) -> Plan:
        return self.arguments.plan(self.profile)

    def _command(self) -> str:
        return self.arguments.text(*COMMAND_KEYS)

    def _words(self) -> list[str]:
        return ["sh", "-c", self._command()]

    def _prepare(self, observation: Observation) -> None:
        if self.is_command:
            self._commits = CommitWatch(self.run, self._command(), self.use.folder)
            observation.process_starting(self.name, self.use.folder, self._words())
            self._guesses = list(named_reads(observation, self._words(), self.use.folder))
        elif not self.use.server:
            self._expect_changes(observation)
        self._is_prepared = True

    def _expect_changes(self, observation: Observation) -> None:
        plan = self._plan()
        for write in plan.writes:
            if (path := _file(write.name)) is None:
                continue
            changes, old = observation.about_to_change(path), _file(write.renamed_from)
            for each in filter(None, (path, old)):
                self._hashes_before[os.path.realpath(each)] = content_hash(each, status_of(each))
            removes = write.change == Access.CHANGE_REMOVE
            changes.expecting(path, old, removes=removes, in_place=plan.action == "edit")

    def _note_files(self, observation: Observation, ended: ToolEnded) -> None:
        plan = Plan() if self.use.server else self._plan()
        named = [] if plan.action == "shell" else [_file(read.name) for read in plan.reads]
        for path in dict.fromkeys([*filter(None, named), *ended.opened]):
            if os.path.isfile(path):
                observation.file_read(path)
        for write in () if self.is_command and self._is_prepared else plan.writes:
            name = os.path.join(self.use.folder, write.name) if self.is_command else write.name
            if (file := _file(name)) and os.path.realpath(file) not in self._hashes_before:
                observation.report.changed(os.path.realpath(file))

    def _note_server(self, observation: Observation) -> None:
        """An error's text reaches the model too."""
        server = named_access(self._source, ORIGIN_INFERRED, self.profile.trust, external=True)
        observation.note(Read.of(server), time.time_ns())

    def _record_outcome(self, writes: list[Access], failure: str, *, wait: bool) -> None:
        if failure:  # a file that was written a moment ago would seem changed again
            writes = [
                each for each in writes if each.sha256 not in filter(None, self._hashes_before.values())
            ]
        super()._record_outcome(writes, failure, wait=wait)

    def _record_commits(self, result: object) -> None:
        if self._commits:
            intent = self._action.intent if self._action else None
            self._commits.record(intent, result if isinstance(result, str) else "")


def _file(name: str) -> str | None:
    return local_path(name) if name.startswith(("/", "file:")) else None
