"""`opentelemetry-instrument` runs a program unrecorded when anything is amiss. This checks first."""

import codecs
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import quote

import httpx
import typer

from flight_recorder_client.runs.process_run import ProcessRun
from flight_recorder_client.runs.run import new_id
from flight_recorder_client.runs.run_context import RunContext
from flight_recorder_client.transport.delivery import PROTOBUF
from flight_recorder_client.transport.errors import DeliveryError
from flight_recorder_client.transport.http import tls_context
from flight_recorder_processor.base.errors import BadInput, Refused, Unavailable
from flight_recorder_processor.cli.options import ConfigFile, Data
from flight_recorder_processor.cli.run_program import watch_program
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.asking import running_server

_ANSWER_SECONDS = 10
_PYTHON_NAME = re.compile(r"(python|pypy)[\d.]*t?")
# Options that keep Python from loading sitecustomize, alone or after other one-letter options.
_ISOLATING_OPTION = re.compile(r"-[bBdiOPqRsuvx]*[EIS].*")

# `opentelemetry-instrument` itself, from the environment of whichever Python runs this.
# Python ignores SIGPIPE and SIGXFSZ, and the command would inherit that.
_INSTRUMENT = (
    "import signal;"
    "from opentelemetry.instrumentation.auto_instrumentation import run;"
    "[signal.signal(number, signal.SIG_DFL) for number in (signal.SIGPIPE, signal.SIGXFSZ)];"
    "run()"
)


def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="The agent to start.")],
    watch: Annotated[
        Literal["tree", "process", "off"] | None,
        typer.Option(help="How to see what processes open. By default FLIGHT_RECORDER_WATCH, or tree."),
    ] = None,
    data: Data = None,
    config: ConfigFile = None,
) -> None:
    """Check that an agent, in any language, can be recorded, then start it."""
    if watch:
        os.environ["FLIGHT_RECORDER_WATCH"] = watch
    own_python = _python_of(command)
    python = own_python or sys.executable
    url = os.environ.get("FLIGHT_RECORDER_URL", "").rstrip("/") or local_recorder(config, data)
    token = os.environ.get("FLIGHT_RECORDER_TOKEN", "").strip()
    environment = {**os.environ, "FLIGHT_RECORDER_URL": url, **_span_variables(url, token)}
    check_recorder(url, token)
    if _check_agent_side(python, environment):
        environment |= _process_run().to_environment()
    if own_python is None:
        watch_program(command, _instrumented(python, []), environment)
    # The command takes this process's place, so signals, the terminal and the exit code are its own.
    os.execve(python, _instrumented(python, command), environment)


def _process_run() -> ProcessRun:
    return ProcessRun("" if RunContext.from_environment().run else new_id("run"), os.getpid())


def _instrumented(python: str, command: list[str]) -> list[str]:
    return [python, "-P", "-c", _INSTRUMENT, *command]


def _python_of(command: list[str]) -> str | None:
    """The Python that the command is, or names in its first line."""
    program = shutil.which(command[0])
    if program is None:
        raise BadInput(f"Cannot run {command[0]}: it is not on PATH, or not executable.")
    words = [program, *command[1:]] if _is_python(program) else _shebang(program)
    if not words or not _is_python(words[0]):
        return None
    options = iter(words[1:])
    for option in options:
        if not option.startswith("-") or option[:2] in ("-c", "-m"):
            break
        if _ISOLATING_OPTION.fullmatch(option):
            raise BadInput(f"Python's {option} option keeps the recorder from loading. Leave it out.")
        if option in ("-W", "-X"):
            next(options, None)
    if python := shutil.which(words[0]):
        return python
    raise BadInput(f"Cannot run {command[0]}: its interpreter, {words[0]}, was not found.")


def _is_python(program: str) -> bool:
    return bool(_PYTHON_NAME.fullmatch(os.path.basename(program)))


def _shebang(program: str) -> list[str]:
    try:
        with open(program, "rb") as file:
            start = file.read(512)
    except OSError:
        return []
    if b"\0" in start and not start.startswith((b"#!", codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return []  # a binary
    line = os.fsdecode(start.partition(b"\n")[0])
    if not line.startswith("#!") or "\r" in line:
        raise BadInput(
            f"Cannot run {program}: it must start with a #! line, with no byte-order mark and a Unix line "
            "ending. Or name its interpreter, as in `run -- python agent.py`."
        )
    words = line[2:].split()
    if words and os.path.basename(words[0]) == "env":
        return words[2:] if words[1:2] == ["-S"] else words[1:]
    return words


def local_recorder(config: Path | None, data: Path | None) -> str:
    folder = load_config(config, data).data
    if server := running_server(folder):
        return str(server["http"])
    raise Unavailable(
        f"No recorder is running on {folder}. Start one with `flight-recorder serve`, "
        "or name another with --data or FLIGHT_RECORDER_URL."
    )


def _span_variables(url: str, token: str) -> dict[str, str]:
    """Spans go to the recorder, unless they have a collector, which must not be sent the token."""
    if os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"):
        return {}
    variables = {}
    for signal in ("TRACES", "METRICS", "LOGS"):
        prefix = f"OTEL_EXPORTER_OTLP_{signal}"
        if not os.environ.get(f"{prefix}_ENDPOINT"):
            variables[f"{prefix}_ENDPOINT"] = f"{url}/v1/{signal.lower()}"
            # Unlike gRPC, HTTP survives a fork.
            variables[f"{prefix}_PROTOCOL"] = "http/protobuf"
            if token:
                variables[f"{prefix}_HEADERS"] = f"authorization={quote(f'Bearer {token}')}"
    return variables


def _check_agent_side(python: str, environment: dict[str, str]) -> bool:
    """Whether it knows of a run for the process. An earlier release would put every agent in that run."""
    probe = [python, "-m", "flight_recorder.frameworks", "--start-up"]
    finished = subprocess.run(
        _instrumented(python, probe), env=environment, stdin=subprocess.DEVNULL, capture_output=True
    )
    last_words = finished.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    try:
        report = json.loads(finished.stdout.splitlines()[-1])
        problems, recording = report["problems"], report["recording"]
    except (IndexError, ValueError, KeyError, TypeError):
        raise BadInput(
            f"{python} cannot load the recorder ({last_words or 'it gave no reason'}). "
            "It needs Python 3.11 or later, and Flight Recorder installed from its checkout or its wheel: "
            f"{python} -m pip install PATH_TO_CHECKOUT_OR_WHEEL"
        ) from None
    if problems:
        raise BadInput("The agent's settings are wrong:\n" + "\n".join(problems))
    if not recording:
        raise BadInput(
            "OpenTelemetry did not load the recorder, so the agent would run unrecorded. Check the OTEL_* "
            f"variables, OTEL_PYTHON_DISABLED_INSTRUMENTATIONS among them. {last_words}".strip()
        )
    return bool(report.get("process_run"))


def check_recorder(url: str, token: str) -> None:
    """An empty batch passes the same checks as facts do, and appends nothing."""
    headers = {"Content-Type": PROTOBUF} | ({"Authorization": f"Bearer {token}"} if token else {})
    try:
        # As the agent will: with no proxy, and with its certificates.
        with httpx.Client(timeout=_ANSWER_SECONDS, trust_env=False, verify=tls_context()) as client:
            answer = client.post(f"{url}/api/v1/facts", content=b"", headers=headers)
            ready = client.get(f"{url}/ready")
    except (httpx.HTTPError, httpx.InvalidURL, DeliveryError) as error:
        raise Unavailable(
            f"The recorder at {url} does not answer: {error}. Start it, or correct FLIGHT_RECORDER_URL."
        ) from None
    if answer.status_code in (401, 403):
        raise Refused(
            f"The recorder at {url} {'refuses this token' if token else 'needs a token'}. Set "
            "FLIGHT_RECORDER_TOKEN to one from `flight-recorder token create NAME --role ingest`."
        )
    if 503 in (answer.status_code, ready.status_code):
        raise Unavailable(f"The recorder at {url} cannot record now. `flight-recorder doctor` says why.")
    if answer.status_code != 200 or not answer.headers.get("Content-Type", "").startswith(PROTOBUF):
        raise Unavailable(
            f"{url} does not take facts (HTTP {answer.status_code}). FLIGHT_RECORDER_URL must name the "
            "recorder's own HTTP port, not a collector."
        )
