"""Which of a server's items a call names, for servers that are no knowledge graph."""

import json

import pytest

from flight_recorder_proto.record_pb2 import Access
from flight_recorder_proto.tools.server_items import ServerItem, items_read, items_written

ID, KEY = Access.NAMING_ID, Access.NAMING_KEY


def named(items):
    return items and [(item.naming, item.name) for item in items]


def as_text(value):
    return {"content": [{"type": "text", "text": json.dumps(value)}]}


@pytest.mark.parametrize(
    ("arguments", "result", "expected"),
    [
        ({"note_id": 7, "user_id": "u1", "text": "x"}, "ok", [(ID, "7")]),
        ({"issueId": "A-1"}, as_text({"id": 99}), [(ID, "A-1"), (ID, "99")]),
        ({"key": "plan", "value": "x"}, None, [(KEY, "plan")]),
        ({"bid": 500, "paid": "yes", "observations": ["a sentence"]}, "ok", []),
        ({"ids": list(range(1001))}, None, []),
    ],
)
def test_a_write_names_its_items(arguments, result, expected):
    assert named(items_written(arguments, result)) == expected


@pytest.mark.parametrize(
    ("arguments", "result", "searches", "expected"),
    [
        ({"id": 7}, "its text", False, [(ID, "7")]),
        ({"query": "x"}, as_text({"results": [{"id": "a"}, {"key": "b"}]}), True, [(ID, "a"), (KEY, "b")]),
        ({"query": "x"}, [{"id": "a"}, {"text": "nameless"}], True, None),
        ({"query": "x", "folder_id": 3}, "some text", True, None),
        ({"query": "x"}, "No results.", True, []),
        ({}, "all the notes", False, None),
    ],
)
def test_a_read_names_all_of_its_items_or_none(arguments, result, searches, expected):
    assert named(items_read(arguments, result, searches=searches)) == expected


def test_only_a_short_plain_name_stands_in_an_address():
    assert ServerItem(ID, "a/b").address_on("mcp://s") == "mcp://s/a%2Fb"
    for item in (ServerItem(KEY, "plan"), ServerItem(ID, "two words"), ServerItem(ID, "dana@example.com")):
        assert item.address_on("mcp://s").startswith("mcp://s/?item=")
