"""Tells the runtime's own file traffic from a tool's: imports, logging, temporary files, system data."""

import os
import re
import sys
import sysconfig
from functools import lru_cache
from types import FrameType

from flight_recorder._context import activity
from flight_recorder_client.watching.seccomp.system_files import is_device

_SYSTEM_DATA = re.compile(
    r"/(?:site|dist)-packages/|/__pycache__/|\.pyc$|/zoneinfo/|/mime\.types$"
    r"|^/etc/(?:localtime|timezone|os-release|resolv\.conf|hosts|ssl/certs/|pki/tls/certs/)"
)
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + "/"

# None of these has a decorator, whose frame would hide everything that a tool does.
_NOISY_MODULES = (
    *("importlib", "_frozen_importlib", "_frozen_importlib_external", "zipimport", "pkg_resources"),
    *("logging", "loguru._handler", "loguru._file_sink", "linecache", "traceback", "opentelemetry.sdk"),
    *(
        "tempfile",
        "mimetypes",
        "zoneinfo",
        "gettext",
        "netrc",
        "platform",
        "ctypes.util",
        "uuid",
        "sysconfig",
    ),
)
# They load settings, credentials and vocabularies for themselves, which a run's own code never sees.
_HOUSEKEEPING_MODULES = (
    *("dotenv", "pydantic_settings", "google.auth", "azure.identity", "botocore.credentials"),
    *("botocore.configloader", "tiktoken", "huggingface_hub", "litellm.litellm_core_utils"),
    *("langsmith", "posthog", "sentry_sdk", "crewai.utilities.version", "crewai_core", "strands.session"),
    "mcp.client.stdio",  # it starts a server, whose work is then followed call by call
)
# Below a frame of these is whoever called the tool, which may well be an import.
_BOUNDARIES = (activity.__name__, "flight_recorder.frameworks", "asyncio.events")
_NEUTRAL, _NOISE, _BOUNDARY, _HOUSEKEEPING = range(4)

_verdicts: dict[object, int] = {}


@lru_cache(maxsize=4096)
def is_ignored_path(path: str, is_write: bool) -> bool:
    """Changing an installed package is consequential, although reading one is not worth recording."""
    path = os.path.normpath(path)
    if is_device(path):
        return True
    if is_write:
        return "/__pycache__/" in path
    return path.startswith(_STANDARD_LIBRARY) or _SYSTEM_DATA.search(path) is not None


def is_runtime_at_work(anchor: FrameType | None, *, or_housekeeping: bool = False) -> bool:
    """Whether the code between the tool call and here includes an import, a log handler or the like."""
    frame: FrameType | None = sys._getframe(2)
    while frame is not None and frame is not anchor:
        module = frame.f_globals.get("__name__")
        verdict = _verdicts.get(module)
        if verdict is None:
            verdict = _verdicts[module] = _judge(f"{module}.")
        if verdict and (or_housekeeping or verdict != _HOUSEKEEPING):
            return verdict != _BOUNDARY
        frame = frame.f_back
    return False


def _judge(module: str) -> int:
    if any(module.startswith(f"{name}.") for name in _BOUNDARIES):
        return _BOUNDARY
    if any(module.startswith(f"{name}.") for name in _HOUSEKEEPING_MODULES):
        return _HOUSEKEEPING
    return _NOISE if any(module.startswith(f"{name}.") for name in _NOISY_MODULES) else _NEUTRAL
