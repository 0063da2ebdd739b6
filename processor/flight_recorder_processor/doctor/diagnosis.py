"""Looks for what is wrong with a set-up. It changes nothing, and asks no destination or anchor."""

import json
import os
import shlex
import shutil
import stat
import subprocess
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import httpx

from flight_recorder_processor.base.errors import BadInput, RecorderError, Unavailable
from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.control.asking import SERVER_FILE, running_server, write_faults
from flight_recorder_processor.doctor import (
    access,
    agent_hooks,
    anchors,
    clock,
    destinations,
    git_hooks,
    seccomp,
    watching,
)
from flight_recorder_processor.doctor.check import Check
from flight_recorder_processor.server.listeners import check_addresses
from flight_recorder_processor.store.digest_keys import DIGEST_KEY_FILE, load_digest_key
from flight_recorder_processor.store.opening import open_store
from flight_recorder_processor.store.sqlite.store import ERASABLE_FILE, INDEX_FILE, RECORDS_FILE
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.tables.records import Log
from flight_recorder_processor.writing.head import read_head
from flight_recorder_processor.writing.keyring import SIGNING_KEY_FILE, Keyring
from flight_recorder_processor.writing.readiness import store_faults
from flight_recorder_processor.writing.tail import last_written

_LOW_DISK_BYTES = 1 << 30
_PROBE_SECONDS = 180
_HEALTH_SECONDS = 15
_RECOVERS = "It recovers by itself."
_PRIVATE_FILES = (SIGNING_KEY_FILE, DIGEST_KEY_FILE, SERVER_FILE, RECORDS_FILE, ERASABLE_FILE)


def diagnose(config: Config, python: str) -> Iterator[Check]:
    """`python` is the interpreter that agents run in."""
    yield from _attempt("recorder", partial(_recorder, config))
    if _has_log(config):
        yield from _attempt("data folder", partial(_data_folder, config.data))
        yield from _attempt("store", partial(_store, config))
    else:
        fix = "`flight-recorder serve` starts one. If it is elsewhere, name its folder with --data."
        yield Check("store", "warning", f"There is no log in {config.data}.", fix)
    yield from _attempt("agent side", partial(_agent_side, python))
    yield from _attempt("process watching", seccomp.checks)
    yield from _attempt("git hooks", git_hooks.checks)
    yield from _attempt("coding agents", agent_hooks.checks)


def _has_log(config: Config) -> bool:
    return bool(config.store) or any(
        (config.data / name).exists() for name in (RECORDS_FILE, SIGNING_KEY_FILE)
    )


def _attempt(name: str, checks: Callable[[], Iterable[Check]]) -> Iterator[Check]:
    """One part that cannot be examined must not hide the rest. Our errors carry their own fix."""
    try:
        yield from checks()
    except (RecorderError, OSError) as error:
        yield Check(name, "problem", str(error))


def _recorder(config: Config) -> Iterator[Check]:
    server = running_server(config.data)
    url = os.environ.get("FLIGHT_RECORDER_URL", "").rstrip("/")
    if server:
        yield Check(
            "recorder", "ok", f"Running at {server['http']} and {server['grpc']}, pid {server['pid']}."
        )
    elif not url:
        yield Check(
            "recorder", "warning", f"None is running on {config.data}.", "Run `flight-recorder serve`."
        )
        try:
            check_addresses(config)
        except BadInput as error:
            yield Check("ports", "warning", str(error))
    if url:
        yield _health(url)
    elif server:
        yield _own_health(server)
    if not server and _has_log(config) and (config.store or _is_writable(config.data)):
        # A store that cannot be opened is reported under its own name.
        with suppress(RecorderError), open_store(config, writable=True) as store:
            if faults := str(store_faults(store)):
                yield Check("writes", "problem", f"Writes would be refused. {faults}")


def _is_writable(folder: Path) -> bool:
    """Whether a write can be tried without creating a file."""
    return all(os.access(folder / name, os.W_OK) for name in (".", RECORDS_FILE, INDEX_FILE, ERASABLE_FILE))


def _own_health(server: Mapping[str, Any]) -> Check:
    """Asked through the data folder, which needs no certificate and gets the reason."""
    try:
        faults = write_faults(server, _HEALTH_SECONDS)
    except Unavailable:
        return _too_slow(server["http"])
    except RecorderError:
        # It is of an earlier release.
        return _health(server["http"])
    if faults:
        return Check("health", "problem", f"{server['http']} would refuse writes. {faults}", _RECOVERS)
    return Check("health", "ok", f"{server['http']} can record.")


def _too_slow(url: str) -> Check:
    detail = f"{url} did not say within {_HEALTH_SECONDS} seconds whether it can record."
    return Check("health", "problem", detail, "It may be overloaded, or its store may hang. See its log.")


def _health(url: str) -> Check:
    try:
        health = httpx.get(
            f"{url}/health", timeout=_HEALTH_SECONDS, trust_env=url.startswith("https:")
        ).json()
        failing = [name.replace("_", " ") for name in ("record_store", "erasable_store") if not health[name]]
    except httpx.ReadTimeout:
        return _too_slow(url)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return Check("health", "problem", f"{url} does not answer: {error}.", "Correct FLIGHT_RECORDER_URL.")
    except (ValueError, KeyError, TypeError):
        fix = "FLIGHT_RECORDER_URL must name the recorder's own HTTP port, not a collector."
        return Check("health", "problem", f"What answers at {url} is not a recorder.", fix)
    if failing:
        fix = f"Its log says why; usually the disk is full, or the database is down or locked. {_RECOVERS}"
        return Check("health", "problem", f"At {url}, the {' and the '.join(failing)} cannot be used.", fix)
    return Check("health", "ok", f"{url} can record.")


def _data_folder(folder: Path) -> Iterator[Check]:
    if not folder.is_dir():
        return
    for file in (folder / name for name in _PRIVATE_FILES):
        if file.exists() and file.stat().st_mode & (stat.S_IROTH | stat.S_IWOTH):
            yield Check("data folder", "problem", f"Other users can open {file}.", f"Run `chmod 600 {file}`.")
    free = shutil.disk_usage(folder).free
    detail = f"{free / 1e9:,.1f} GB free in {folder}."
    if free < _LOW_DISK_BYTES:
        yield Check("disk", "warning", detail, "Make room. On a full disk, agents' actions are refused.")
    else:
        yield Check("disk", "ok", detail)


def _store(config: Config) -> Iterator[Check]:
    with open_store(config) as store:
        yield from _attempt("log", partial(_logs, config, store))
        for weakness in store.weaknesses():
            yield Check("store", "warning", weakness, "See docs/postgresql.md.")
        for name, area in (
            ("access", access),
            ("anchors", anchors),
            ("clock", clock),
            ("destinations", destinations),
            ("watching", watching),
        ):
            yield from _attempt(name, partial(area.checks, config, store))


def _logs(config: Config, store: Store) -> Iterator[Check]:
    keyring = Keyring(config.data)
    signer = keyring.current() or keyring.pending()
    logs = store.records.logs()
    own = [Log.named(signer.verifier.name)] if signer else [] if store.shared else logs
    for log in dict.fromkeys([*own, *logs]):
        head = read_head(store, log, keyring.last_checkpoint() if log in own else None)
        if log in own:
            last_written(store, log, keyring, head.verifier_key, head.frontier.size)
            if load_digest_key(config, store).id != head.start.digest_key_id:
                detail = f"{log.origin} was written with digest key {head.start.digest_key_id}, not this one."
                yield Check("digest key", "problem", detail, "Restore the right one from a backup.")
        yield Check(
            "log", "ok", f"{log.origin}: {head.frontier.size:,} records, {head.signed_size:,} signed."
        )


def _agent_side(python: str) -> Iterator[Check]:
    # A process of its own: it imports every framework, and the recorder may not import the agent side.
    command = [python, "-m", "flight_recorder.frameworks"]
    try:
        probe = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PROBE_SECONDS)
        report = json.loads(probe.stdout.splitlines()[-1])
    except subprocess.TimeoutExpired:
        detail = f"{python} was stopped after {_PROBE_SECONDS} seconds, so its frameworks were not checked."
        fix = f"Run `{shlex.join(command)}` to see whether it is slow or hangs."
        yield Check("agent side", "problem", detail, fix)
        return
    except (IndexError, ValueError):
        fix = "Install this package there, or name the agents' Python with --python."
        yield Check("agent side", "problem", f"{python} cannot load flight_recorder.", fix)
        return
    for problem in report["problems"]:
        yield Check("agent settings", "problem", problem, "Until then, consequential tools are refused.")
    for framework in report["frameworks"]:
        name = f"{framework['name']} {framework['version']}"
        if framework["missing"]:
            detail = (
                f"It has no {', '.join(framework['missing'])}, so calls there are not recorded or blocked."
            )
            yield Check(name, "problem", detail, "Use a version that docs/frameworks.md lists.")
        else:
            yield Check(name, "ok", "Every hook point is there.")
    if not report["frameworks"]:
        yield Check("frameworks", "ok", f"{python} has none that we hook; `fr.tool` works without one.")
