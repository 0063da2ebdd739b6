"""What people see. Recorded text is the sender's, and must stay text."""

import json
import re

import pytest

import flight_recorder_processor
from flight_recorder_proto import record_pb2
from flight_recorder_proto.record_pb2 import Decision
from tests.support import otlp
from tests.support.cli import cli
from tests.support.environment import free_port
from tests.support.histories import PAGE, access

NASTY = '\x1b[2J\x9b\u202e\r\n[red]"]) --> x<script>`'


@pytest.fixture
def ask(data, tmp_path):
    return lambda *arguments: cli(*arguments, "--data", data, cwd=tmp_path)


def test_control_characters_never_reach_the_terminal(history, ask):
    with history.run(f"first{NASTY}") as run:
        run.read(PAGE)
        run.write(NASTY, "handed over")
    claims = dict.fromkeys(("principal", "on_behalf_of", "purpose", "lease", "agent"), NASTY)
    with history.run("second", **claims) as run:
        run.read(NASTY, "handed over")
        run.search(NASTY, 1, NASTY, scope=NASTY, hits=[{"id": NASTY}])
        for kind in (record_pb2.KIND_GATE_DECISION, record_pb2.KIND_POLICY_DENIAL):
            run.fact(
                kind, decision=Decision(**dict.fromkeys(("gate", "effect", "rule", "by", "action"), NASTY))
            )
        run.fact(record_pb2.KIND_READS, gaps=[{"detail": NASTY}])
        run.act(NASTY)
        run.write("out.md", "the result")
    for command in (["runs"], ["manifest", "second"], ["explain", "out.md"], ["impact", PAGE], ["audit"]):
        for form in ([], ["--json"]):
            shown = ask(*command, *form).stdout
            assert "[red]" in shown and shown.replace("\n", "").isprintable()
    for command in (["explain", "out.md"], ["impact", PAGE]):
        for line in ask(*command, "--format", "mermaid").stdout.splitlines()[1:-2]:
            assert re.fullmatch(r'  n\d+[^"]+"([\w ./·…\ufffd-]|#\d+;|<br/>)+"[^"]+', line), line


def test_a_large_manifest_is_summarised_with_what_matters_in_view(history, ask):
    with history.run("run_a") as run:
        run.fact(
            record_pb2.KIND_READS,
            reads=[access(f"src/{number}.py", f"text {number}") for number in range(500)],
        )
        run.read(PAGE)
        run.gap()
        run.write("out.md", "the result")
    for command in (["manifest", "run_a"], ["explain", "out.md"]):
        shown = ask(*command).stdout
        assert len(shown.splitlines()) < 15
        assert all(
            words in shown for words in (f"{PAGE}  EXTERNAL", "GAP subprocess", "src/  500", "INCOMPLETE")
        )
        assert "src/499.py" in ask(*command, "--all").stdout
    assert len(history.explain("out.md").graph.nodes) < 10


def test_a_coding_agents_session_is_after_the_fact_and_a_persons_approval_stays_in_view(ask, tmp_path):
    def event(name, session, time, **values):
        return otlp.log(f"claude_code.{name}", {"session.id": session} | values, time_unix_nano=time)

    def call(session, number, tool, source, **arguments):
        shared = {"tool_name": tool, "tool_use_id": f"call_{number}"}
        yield event("tool_decision", session, 2 * number, decision="accept", source=source, **shared)
        yield event("tool_result", session, 2 * number + 1, tool_input=json.dumps(arguments), **shared)

    events = [
        *call("only reads", 1, "Read", "config", file_path="/srv/plan.md"),
        *(
            each
            for number in range(1, 31)
            for each in call("writes", number, "Read", "config", file_path="/srv/plan.md")
        ),
        *call("writes", 31, "Write", "user_temporary", file_path="/srv/notes.md", content="Roll back first."),
    ]
    (tmp_path / "events.pb").write_bytes(otlp.request(*events).SerializeToString())
    assert ask("import", "events.pb").code == 0
    assert ask("runs", "--flag", "after_the_fact").stdout.count("after_the_fact") == 2
    shown = ask("explain", "/srv/notes.md").stdout
    for words in (
        "after_the_fact",
        "gate Read: allow by config 30 times",
        "gate Write: allow by user_temporary",
    ):
        assert words in shown


def test_nothing_found_exits_3(history, ask):
    assert (ask("runs").code, ask("audit").code) == (0, 0)
    assert [
        ask(*command).code for command in (["manifest", "run_x"], ["explain", "a.md"], ["impact", PAGE])
    ] == [3] * 3
    assert "run_x" in ask("manifest", "run_x").stderr


def test_a_missing_log_and_an_absent_recorder_are_errors(ask):
    assert ask("runs").code == cli("runs", "--url", "localhost:4318").code == 2
    assert cli("runs", "--url", f"http://127.0.0.1:{free_port()}").code == 4


def test_every_public_name_is_there():
    assert all(
        isinstance(getattr(flight_recorder_processor, name), type)
        for name in flight_recorder_processor.__all__
    )
    assert not hasattr(flight_recorder_processor, "RunCatalog")
