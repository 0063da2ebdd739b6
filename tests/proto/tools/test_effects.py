import pytest

from flight_recorder_proto.record_pb2 import Call
from flight_recorder_proto.tools.effects import guess_action, guess_effect

READS = {
    "read_file": "read",
    "Read": "read",
    "get_commit": "read",
    "list_directory": None,
    "WebFetch": "fetch",
    "get_url": "fetch",
    "mcp__wiki__search": "search",
    "search_and_read": "search",
    "retrieve_docs": "search",
    "search_memory": "recall",
}
OTHERS = {
    "get_and_delete_user": "remove",
    "get_or_create_user": "write",
    "find_and_frobnicate": None,
    "searchReplace": "write",
    "open_pull_request": None,
    "mark_read": None,
    "query_sql": None,
    "write_file": "write",
    "Bash": "shell",
    "run_command": "shell",
    "deploy": None,
    "thread_starter": None,
    "ファイル": None,
    "": None,
}


@pytest.mark.parametrize("name", [*READS, *OTHERS])
def test_guesses_lean_to_consequential(name):
    assert guess_effect(name) == (Call.EFFECT_READ if name in READS else Call.EFFECT_CONSEQUENTIAL)
    assert guess_action(name) == (READS | OTHERS)[name]
