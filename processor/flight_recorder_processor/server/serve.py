"""The running recorder: its two ports and its background jobs, around one open log."""

import logging
import os
import resource
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial

from flight_recorder_processor.access.authentication import Authenticator
from flight_recorder_processor.anchors import jobs as anchor_jobs
from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.base.gc_tuning import tune_memory
from flight_recorder_processor.base.jobs import Job, running
from flight_recorder_processor.config.base import Address
from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.control.asking import running_server
from flight_recorder_processor.control.channel import serving_operations
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.export.forwarding import jobs as forwarding
from flight_recorder_processor.findings.raising import note_console_address
from flight_recorder_processor.ingest.importing import import_through
from flight_recorder_processor.ingest.intake import Intake
from flight_recorder_processor.provenance.targets.lines import fingerprints
from flight_recorder_processor.retention import jobs as retention_jobs
from flight_recorder_processor.sealing import sealer
from flight_recorder_processor.server.fact_thread import FactThread
from flight_recorder_processor.server.grpc_receiver import serving_grpc
from flight_recorder_processor.server.listeners import check_addresses, listen
from flight_recorder_processor.server.summary_worker import summarising
from flight_recorder_processor.server.uvicorn_server import WebServer
from flight_recorder_processor.web.app import build_app
from flight_recorder_processor.writing import jobs as upkeep
from flight_recorder_processor.writing.recorder import Recorder

logger = logging.getLogger(__name__)

# An intent waits this long for the interpreter each time a bulk batch holds it. The default is 5 ms.
_SWITCH_SECONDS = 0.0005
_OPEN_FILES = 16_384
# At shutdown.
_SUMMARISING_SECONDS = 3


def all_jobs(recorder: Recorder, summaries: Job) -> list[Job]:
    index, indexer = recorder.store.index, recorder.writer.indexer
    readers = [
        *sealer.jobs(recorder),
        *anchor_jobs.jobs(recorder),
        *retention_jobs.jobs(recorder),
        *forwarding.jobs(recorder),
    ]
    return [
        *upkeep.jobs(recorder),
        fingerprints.expiry_job(),
        replace(summaries, waits_while=lambda: index.is_outdated or indexer.is_reserved),
        *(replace(job, waits_while=lambda: index.is_outdated) for job in readers),
    ]


def serve(config: Config, say: Callable[[str], None]) -> None:
    """Runs until SIGTERM or SIGINT, then answers what is in flight, drains the jobs and signs the log."""
    if other := running_server(config.data):
        raise BadInput(
            f"A recorder is already running on {config.data}: {other['http']}, pid {other['pid']}."
        )
    check_addresses(config)
    sys.setswitchinterval(_SWITCH_SECONDS)
    tune_memory()
    _allow_many_connections()
    http, grpc = Address.parse(config.http), Address.parse(config.grpc)
    with ExitStack() as stack:
        recorder = stack.enter_context(
            open_recorder(config, summarising_seconds=_SUMMARISING_SECONDS, defers_upgrade=True)
        )
        authenticator = Authenticator(recorder)
        intake = Intake(recorder, config.workers)
        fact_thread = FactThread(intake, authenticator)
        web = WebServer(build_app(recorder, authenticator, intake), config, fact_thread)
        web.stop_on_signals()
        summaries = stack.enter_context(summarising(recorder, lambda: intake.workers.are_in_use))
        stack.enter_context(running(all_jobs(recorder, summaries)))
        stack.enter_context(closing(intake))
        listener = stack.enter_context(listen(http))
        grpc_port = stack.enter_context(serving_grpc(config, intake, authenticator.authenticate_sender))
        secure = "s" if config.tls else ""
        http_url = f"http{secure}://{_reachable(http, listener.getsockname()[1])}"
        grpc_url = f"grpc{secure}://{_reachable(grpc, grpc_port)}"
        note_console_address(recorder, http_url)
        say(f"Flight Recorder is recording to {recorder.store.location}.")
        say(f"  OTLP/gRPC            {grpc_url}")
        say(f"  OTLP/HTTP and facts  {http_url}")
        for line in authenticator.sign_in_help(http_url):
            say(line)
        announcement = {"pid": os.getpid(), "http": http_url, "grpc": grpc_url}
        own: dict[str, Callable[..., object]] = {
            "import": partial(import_through, intake),
            "check-serving": web.check_serving,
        }
        stack.enter_context(serving_operations(recorder, announcement, own))
        logger.info("Serving the log %s.", recorder.writer.log.origin)
        with closing(fact_thread):
            web.run([listener])
    logger.info("Stopped at %d records.", recorder.writer.size)


def _allow_many_connections() -> None:
    """Each agent keeps one open, and the usual soft limit is 1,024 files."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def _reachable(address: Address, port: int) -> Address:
    """Where this machine reaches a listener, which may be bound to every interface or to port 0."""
    return Address({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address.host, address.host), port)
