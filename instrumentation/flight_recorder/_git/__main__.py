"""`python -I -m flight_recorder._git HOOK ARGUMENT...`, as the installed stubs run it."""

import sys

from flight_recorder._git.hooks import run_hook
from flight_recorder_client.base.errors import IntentNotRecorded
from flight_recorder_client.runs.run_context import RunContext
from flight_recorder_proto.git.runner import GitError


def main() -> str | None:
    """Returns the reason for failing. A failure before the commit stops it: no receipt, no commit."""
    try:
        run_hook(*sys.argv[1:])
    except IntentNotRecorded as error:
        return f"flight-recorder: {error}"
    except (GitError, OSError) as error:
        return f"flight-recorder: the hook failed: {error}"
    return None


if __name__ == "__main__":
    reason = main()
    if reason and RunContext.with_process_run().is_process_run:
        print(reason, file=sys.stderr)  # nothing in that run is ever stopped
    else:
        sys.exit(reason)
