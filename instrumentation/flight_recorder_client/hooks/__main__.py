"""`python -I -m flight_recorder_client.hooks AGENT SETTINGS_FILE [--gate]`, with the payload on stdin.

Exit 2 with a reason is the one refusal that every agent heeds. It prints no decision, so it never approves.
"""

import json
import os
import signal
import sys

from flight_recorder_client.hooks import link

# Agents go ahead when a hook times out, so ours gives up first.
GATE_SECONDS, OTHER_SECONDS, LAST_SECONDS = 22, 10, 5
REFUSED = 2


def main(agent: str, settings_file: str, *options: str) -> int:
    is_gate, payload = "--gate" in options, b""
    for number in (signal.SIGALRM, signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, _give_up)
    signal.alarm(GATE_SECONDS if is_gate else OTHER_SECONDS)
    try:
        payload = sys.stdin.buffer.read()
        refusal = link.ask_host(agent, settings_file, payload)
    except Exception as fault:
        signal.alarm(LAST_SECONDS)
        if not is_gate or _only_reads(agent, payload):
            link.note_missed(os.path.dirname(settings_file), payload)
            print(f"flight-recorder: the hook failed ({fault}); the record has a gap.", file=sys.stderr)
            return 0
        refusal = f"The call did not run, because it could not be recorded ({fault}). {link.ways_on(agent)}"
    if refusal:
        print(f"flight-recorder: {refusal}", file=sys.stderr)
    return REFUSED if refusal else 0


def _give_up(number: int, frame: object) -> None:
    raise link.HookFault("no answer in time" if number == signal.SIGALRM else "it was interrupted")


def _only_reads(agent: str, payload: bytes) -> bool:
    """Only a hook that has failed pays for these imports."""
    try:
        from flight_recorder_client.hooks.sessions import only_reads

        return only_reads(agent, json.loads(payload))
    except Exception:
        return False


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
