"""A coding agent's session is one run, whichever process reports on it."""

from flight_recorder_proto.privacy.digests import unkeyed_digest


def session_run_id(session: str) -> str:
    """Agents choose their session ids at random, so this leads nobody back to one."""
    return f"run_{unkeyed_digest('session', session).sha256[:12].hex()}"
