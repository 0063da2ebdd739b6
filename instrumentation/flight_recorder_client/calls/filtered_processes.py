"""A call's subprocess under FLIGHT_RECORDER_WATCH=process. Other modes never load the machinery."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from flight_recorder_client.base.errors import IntentNotRecorded
from flight_recorder_client.base.harmless import harmless, own_work
from flight_recorder_client.calls.observation import Observation
from flight_recorder_client.config.current import configuration
from flight_recorder_client.runs.run import Run

if TYPE_CHECKING:
    from flight_recorder_client.watching.seccomp.messages import FileChanging
    from flight_recorder_client.watching.seccomp.reporting import TreeReporter

T = TypeVar("T")


def is_wanted() -> bool:
    return configuration().settings.watch == "process"


@harmless
def call_opened(observation: Observation) -> None:
    if is_wanted():
        with own_work:
            from flight_recorder_client.watching.seccomp import attribution

            when_used = partial(observation.process_starting, "", None, traced=True)
            attribution.call_opened(observation.report, when_used, lambda: observation.call.is_accounted_for)


def is_filtered(child: int) -> bool:
    if not is_wanted():
        return False
    from flight_recorder_client.watching.seccomp import spawning

    return spawning.is_filtered(child)


@harmless
def will_filter(words: Sequence[str]) -> bool:
    if not is_wanted():
        return False
    with own_work:
        from flight_recorder_client.watching.seccomp.spawning import can_watch

        return can_watch(words)


def spawn(
    start: Callable[[], T],
    pid_of: Callable[[T], int],
    folder: str,
    run: Run | None,
    observation: Observation | None,
    *,
    takes_input: bool,
) -> T:
    """For a command that `will_filter`. Returns or raises what `start` does."""
    from flight_recorder_client.watching.seccomp.attribution import follow
    from flight_recorder_client.watching.seccomp.spawning import FilteredSpawn

    must_hold = observation is not None and observation.call.lacks_intent
    may_change = partial(_may_change, observation) if observation and must_hold else None
    spawning = FilteredSpawn(start, pid_of, folder, may_change)
    report = observation.report if observation else None
    try:
        return spawning.run()
    finally:
        if spawning.reporter:
            follow(spawning, spawning.reporter, run, report, takes_input=takes_input)
        elif report:
            report.gap("a process that could not be given a filter")


def _may_change(observation: Observation, reporter: "TreeReporter", changes: "list[FileChanging]") -> bool:
    """A tool that was only guessed read-only gets its intent now, as it would for a write from Python."""
    from flight_recorder_client.watching.seccomp.reporting import expected_write

    call = observation.call
    if call.observation is observation and call.lacks_intent:
        reporter.report_events([observation.report])
        observation.report.send_reads()
        try:
            call.require_intent(expected_write(changes[0]))
        except IntentNotRecorded:
            return False
    return True
