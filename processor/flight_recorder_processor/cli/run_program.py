"""`flight-recorder run` with a program that is not Python, and so is watched from outside."""

import os
import subprocess
from collections.abc import Callable

from flight_recorder_client.config.current import configuration
from flight_recorder_client.programs.program_run import ProgramRun
from flight_recorder_client.runs.process_run import ProcessRun
from flight_recorder_client.runs.run_context import RunContext
from flight_recorder_processor.base.errors import BadInput, Unavailable


def watch_program(command: list[str], launcher: list[str], environment: dict[str, str]) -> None:
    """Returns if this process is to become the program. `launcher` readies a command for Python agents."""
    process_run, named = ProcessRun.from_environment(environment), RunContext.from_environment()
    run_id = (process_run and process_run.id) or named.run

    def begin() -> ProgramRun:
        from flight_recorder_client.hooks.watcher import begin_program_run

        return begin_program_run(run_id, command[0], environment)

    os.environ.update(FLIGHT_RECORDER_URL=environment["FLIGHT_RECORDER_URL"])
    if configuration().settings.watch == "process":
        _supervise(begin, command, launcher, environment)
        environment["FLIGHT_RECORDER_WATCH"] = "tree"
    if named.inherited:  # the call that started us is watching the work tree already
        return
    from flight_recorder_client.programs.side_process import watch_beside

    marker = f"FLIGHT_RECORDER_PROCESS_RUN={environment.get('FLIGHT_RECORDER_PROCESS_RUN')}"
    if not watch_beside(begin, command, marker):
        raise Unavailable(f"{command[0]} was not started, because its watcher failed to start.")


def _supervise(
    begin: Callable[[], ProgramRun], command: list[str], launcher: list[str], environment: dict[str, str]
) -> None:
    """Returns only if it cannot, having said why."""
    from flight_recorder_client.programs.supervisor import Supervisor

    # Only the launcher's environment is wanted: what it opens as it starts is not the program's.
    listed = subprocess.run(
        [*launcher, "env", "-0"],
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        check=True,
    )
    prepared = dict(each.split("=", 1) for each in os.fsdecode(listed.stdout).split("\0") if each)
    try:
        Supervisor(begin, command, prepared).run()
    except OSError as error:
        raise BadInput(f"Cannot run {command[0]}: {error.strerror or error}.") from None
