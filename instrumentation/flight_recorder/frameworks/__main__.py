"""Prints, as JSON, which installed frameworks lack a hook point, and what is wrong with the settings."""

import argparse
import importlib
import json
import os
import sys
from operator import attrgetter

from flight_recorder.frameworks._hooks import Hook
from flight_recorder.frameworks._installation import ADAPTERS, expected_hooks, installed_version, is_installed
from flight_recorder_client.config.current import load_configuration

# Importing a framework only to look at it must not make it report home.
_QUIET = {
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m flight_recorder.frameworks", description=__doc__)
    parser.add_argument(
        "--start-up", action="store_true", help="import no framework, and say whether this process records"
    )
    start_up = parser.parse_args().start_up
    os.environ.update(_QUIET)
    with os.fdopen(os.dup(sys.stdout.fileno()), "w") as output:
        # Whatever a framework prints as it loads stays out of the document.
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        findings = (
            {"recording": is_installed(), "process_run": True} if start_up else {"frameworks": _frameworks()}
        )
        print(json.dumps({**findings, "problems": load_configuration().settings.problems}), file=output)


def _frameworks() -> list[dict[str, object]]:
    return [
        {
            "name": adapter.distribution,
            "version": version,
            "missing": sorted({str(hook) for hook in expected_hooks(adapter, version) if not _exists(hook)}),
        }
        for adapter in ADAPTERS
        if (version := installed_version(adapter))
    ]


def _exists(hook: Hook) -> bool:
    try:
        attrgetter(hook.name)(importlib.import_module(hook.module))
    except Exception:
        return hook.is_optional
    return True


if __name__ == "__main__":
    main()
