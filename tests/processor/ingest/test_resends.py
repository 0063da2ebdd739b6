"""What an earlier release stored is a duplicate when it is sent again, however it is filtered now."""

import copy
import subprocess
import sys

import pytest

from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.writing.refiltered import is_refiltered
from flight_recorder_proto import record_pb2 as pb
from tests.processor.ingest.test_facts import batch, fact, send
from tests.support import otlp
from tests.support.otlp import ingest, request, span, tool_span
from tests.support.release import Release

STORE_WITH_RELEASE = """
from pathlib import Path
from flight_recorder_processor.callers import LOCAL_SENDER
from flight_recorder_processor.config import load_config
from flight_recorder_processor.ingest.intake import intake_of
from flight_recorder_processor.recorder import open_recorder

with open_recorder(load_config(data=Path("data"))) as recorder:
    for signal in ("traces", "logs"):
        assert not intake_of(recorder).accept_otlp(signal, LOCAL_SENDER, Path(signal).read_bytes()).rejected
    assert not intake_of(recorder).accept_facts(LOCAL_SENDER, Path("facts").read_bytes(), arrived=0).refusals
"""
# The release masks this name.
NAME = "sk-" + "hynix-earnings-for-the-third-quarter.md"
SPANS = [
    tool_span("write_file", {"path": "a.md", "content": "x"}, "", {"rpc.response.status_code": "-32602"}),
    tool_span("web_search", {"query": "x"}, "[A](https://a.example/1)"),
    tool_span("get_email", {"id": 7}, "text"),
    tool_span("read_file", {"path": NAME}, "text", {"file.path": NAME}),
    span("work", {"team": "a b c", "retries": 3, "url.full": "https://a.example/?id=7&key=8"}),
]
BASH = {"event.name": "tool_result", "session.id": "s", "tool_name": "Bash"}
LOGS = [otlp.log("claude_code.tool_result", BASH | {"tool_input": '{"command": "echo x > /srv/a"}'})]
FACTS = [
    fact(reads=[{"path": NAME}, {"path": "https://a.example/?id=7", "shown": True}]),
    fact(pb.KIND_INTENT, call={"tool": "deploy"}, provenance={"on_behalf_of": "usr_42"}),
]
OTHER_SETTINGS = """
[privacy]
keep_attributes = ["team"]
withhold_attributes = ["retries"]
keep_query_keys = ["id"]
pseudonymise = "everyone"
"""


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    release = Release(folder)
    (folder / "traces").write_bytes(request(*SPANS).SerializeToString())
    (folder / "logs").write_bytes(request(*LOGS).SerializeToString())
    (folder / "facts").write_bytes(batch(*FACTS))
    environment = release.environment | {"HOME": str(folder)}
    subprocess.run([sys.executable, "-c", STORE_WITH_RELEASE], cwd=folder, env=environment, check=True)
    return folder


def opened(folder, settings=""):
    (folder / "settings.toml").write_text(settings)
    return open_recorder(load_config(folder / "settings.toml", folder / "data"))


@pytest.mark.parametrize("settings", ["", OTHER_SETTINGS], ids=["upgraded", "reconfigured_too"])
def test_a_resend_is_a_duplicate(upgraded, settings):
    with opened(upgraded, settings) as log:
        answer, stored = send(log, batch(*FACTS))
        assert ingest(log, *SPANS) == ingest(log, *LOGS) == stored == []
        assert [receipt.duplicate for receipt in answer.receipts] == [True, True]


def test_another_item_with_the_same_ids_is_still_kept(upgraded):
    spans, [event], facts = copy.deepcopy((SPANS, LOGS, FACTS))
    spans[0].end_time_unix_nano += 1
    spans[1].attributes[-1].value.string_value = "[A](https://a.example/2)"
    spans[2].attributes.add(key="more", value={"int_value": 1})
    spans[3].status.code = 2
    spans[4].attributes[-1].value.string_value = "https://b.example/?id=7&key=8"
    event.attributes[-1].value.string_value = '{"command": "echo x > /srv/b"}'
    facts[0].record.reads[1].external = True
    facts[1].record.call.tool = "destroy"
    with opened(upgraded) as log:
        kept = ingest(log, *spans) + send(log, batch(*facts))[1]
        assert [stored.record.conflict for stored in kept] == [True] * 7
        assert [write.path for stored in ingest(log, event) for write in stored.record.writes] == ["/srv/b"]


@pytest.mark.parametrize(
    ("stored", "resent", "expected"),
    [
        ("a/[masked:key]/c.md", "a/b/c.md", True),
        ("a/b/c.md", "a/[masked:key]/c.md~" + "0" * 16, True),
        ("a/[masked:key]/c.md", "a/b/d.md", False),
        ("[masked:key]/a/[masked:key]", "[masked:key]/b/[masked:key]", False),
        ("[masked:key]~" + "0" * 16, "[masked:key]~" + "1" * 16, False),
        ("[withheld:3:00:00]", "abcd", False),
    ],
)
def test_only_what_one_side_hides_may_differ(stored, resent, expected):
    records = (pb.Record(kind=pb.KIND_READS, reads=[{"path": path}]) for path in (stored, resent))
    assert is_refiltered(*records) == expected
