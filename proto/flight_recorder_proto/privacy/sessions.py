"""A coding agent's session is one run, whichever process reports on it."""

from flight_recorder_proto.privacy.digests import unkeyed_digest


def session_run_id(session: str) -> str:
    """A session's run id. Session ids are random, so it reveals nothing of the session's."""
    return f"run_{unkeyed_digest('session', session).sha256[:12].hex()}"
