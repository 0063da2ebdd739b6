"""The edges between runs, upstream with `explain` and downstream with `impact`."""

import sys

import msgspec
import pytest

from flight_recorder_processor.base.errors import NotFound
from flight_recorder_processor.base.times import SECOND, format_time
from flight_recorder_processor.provenance.answers import RunPage
from flight_recorder_processor.provenance.influence.upstream import Path
from flight_recorder_processor.provenance.queries import registry
from flight_recorder_processor.provenance.runs.membership import RunKey
from flight_recorder_processor.records.entries import NewRecord
from flight_recorder_proto import record_pb2
from flight_recorder_proto.record_pb2 import Call, Decision, Digest, Lease, Record
from flight_recorder_proto.resources import split_url
from tests.support.histories import PAGE, access, names, paths, sha
from tests.support.otlp import ingest, tool_span


def chain(history, length):
    """The page reaches `step_0`, and each step hands a file to the next."""
    for step in range(length):
        with history.run(f"step_{step}", on_behalf_of=f"usr_{step % 2}") as run:
            run.read(f"{step - 1}.md", f"text of {step - 1}") if step else run.read(PAGE)
            run.write(f"{step}.md", f"text of {step}")


def test_a_chain_is_followed_to_any_depth_in_both_directions(history):
    chain(history, 12)
    reached = history.impact(PAGE)
    assert [(run.run, run.depth) for run in reached.runs] == [(f"step_{n}", n) for n in range(12)]
    assert (reached.complete, reached.users) == (True, ["usr_0", "usr_1"])
    explained = history.explain("11.md")
    assert names(explained.upstream) == [f"step_{n}" for n in reversed(range(11))]
    assert explained.runs[0].taint.external and all(node.tainted for node in explained.graph.nodes)


def test_a_list_that_is_cut_says_so(history):
    chain(history, 5)
    for answer, cut in (
        (history.impact(PAGE, depth=1), "depth"),
        (history.impact(PAGE, limit=2), "runs"),
        (history.explain("4.md", limit=2), "upstream"),
    ):
        assert (answer.cut, answer.complete) == ([cut], False)
        assert len(answer.upstream if cut == "upstream" else answer.runs) == 2
    short = history.explain("4.md", limit=1)
    assert (short.runs[0].taint.origin, short.runs[0].taint.partial) == ("inherited", False)
    assert [(each.path, each.via) for each in short.sources] == [(PAGE, [f"step_{n}" for n in range(5)])]
    assert history.impact(PAGE, depth=4).complete


def test_a_long_path_keeps_both_of_its_ends(history):
    chain(history, 25)
    for length in (10, 11, 20, 21, 25):
        steps = [f"step_{number}" for number in range(length)]
        [source] = history.explain(f"{length - 1}.md", limit=1).sources
        assert (source.depth, source.via) == (length - 1, steps if length <= 20 else steps[:10] + steps[-10:])


def test_a_path_through_any_number_of_runs_can_be_freed():
    path = None
    for depth in range(300_000):
        path = Path(b"", RunKey("ann", str(depth)), 0, depth, path)
    assert path.names_at_ends()[9:11] == ["299990", "9"]
    del path


def test_what_a_run_wrote_before_it_read_the_source_is_not_affected(history):
    with history.run("fetcher") as run:
        run.write("before.md", "still clean")
        run.read(PAGE)
        run.write("after.md", "now poisoned")
        run.act("send_mail")
    with history.run("reader") as run:
        run.read("before.md", "still clean")
        run.write("out.md", "from the clean file")
    [affected] = history.impact(PAGE).runs
    assert (paths(affected.writes), [action.tool for action in affected.actions]) == (
        ["after.md"],
        ["send_mail"],
    )
    explained = history.explain("out.md")
    assert (explained.upstream[0].manifest.entries, explained.runs[0].taint.external) == ([], False)


def test_a_cycle_ends(history):
    with history.run("one") as one, history.run("two") as two:
        one.read(PAGE)
        for turn in range(3):
            one.write("ping.md", f"ping {turn}")
            two.read("ping.md", f"ping {turn}")
            two.write("pong.md", f"pong {turn}")
            one.read("pong.md", f"pong {turn}")
    assert [(run.run, run.depth) for run in history.impact(PAGE).runs] == [("one", 0), ("two", 1)]
    assert "one" in names(history.explain("pong.md").upstream)


@pytest.mark.parametrize(
    ("written", "read", "via"),
    [
        (access("a.md", "some text"), access("copy.md", "some text"), "content"),
        (access("a.md", "some text"), access("a.md", result_sha256=sha("some text")), "content"),
        (access("a.md", "some text"), access("a.md", "other text"), None),
        (access("a.md", "some text"), access("a.md"), "resource"),
        (access("a.md"), access("a.md", "some text"), "resource"),
        (access("a.md"), access("a.md", repo=""), "resource"),
        (access("a.md"), access("a.md", repo="example.com/acme/other"), None),
        (access("a.md", ""), access("b.md", ""), None),
        (access("a.md", ""), access("a.md", ""), "resource"),
        (access("memory://42"), access("memory://42"), "resource"),
        (access("a.md", change="CHANGE_REMOVE"), access("a.md"), None),
    ],
)
def test_both_directions_agree_on_when_a_read_saw_a_write(history, written, read, via):
    with history.run("too_early") as run:
        run.fact(record_pb2.KIND_READS, reads=[read])
    with history.run("writer") as run:
        run.read(PAGE)
        run.conclude(run.intend(), written)
    with history.run("reader") as run:
        run.fact(record_pb2.KIND_READS, reads=[read])
        run.write("out.md", "the result")
    assert [(run.run, run.via) for run in history.impact(PAGE).runs[1:]] == [("reader", via)] * bool(via)
    assert [(run.run, run.via) for run in history.explain("out.md").upstream] == [("writer", via)] * bool(via)


def test_later_turns_of_a_conversation_of_the_same_user_are_downstream(history):
    talk = {"conversation": Digest(hmac=b"c" * 16), "service": "chat", "on_behalf_of": "usr_1"}
    history.run("turn_0", **talk).end()
    with history.run("turn_1", **talk) as run:
        run.read(PAGE)
    history.run("other_user", **talk | {"on_behalf_of": "usr_2"}).end()
    history.run("other_owner", "usr_9", **talk).end()
    history.run("turn_2", **talk).end()
    with history.run("turn_3", **talk) as run:
        run.write("out.md", "the result")
    assert names(history.impact(PAGE).runs) == ["turn_1", "turn_2", "turn_3"]
    assert names(history.explain("out.md").upstream) == ["turn_2", "turn_1", "turn_0"]


def test_influence_passes_between_a_run_and_those_that_it_starts(history):
    with history.run("parent") as parent:
        history.run("earlier_child", parent_run="parent").end()
        with history.run("fetcher", parent_run="parent") as run:
            run.read(PAGE)
        with history.run("later_child", parent_run="parent") as run:
            run.write("out.md", "the result")
        parent.act("deploy")
    reached = [(run.run, run.via) for run in history.impact(PAGE).runs]
    assert reached == [("fetcher", "source"), ("parent", "child"), ("later_child", "parent")]
    assert history.explain("out.md").runs[0].taint.inherited_from == ["fetcher"]


def test_a_derivation_carries_its_sources(history):
    with history.run("summariser") as run:
        run.fact(record_pb2.KIND_DERIVATION, subject=access("memory://42"), reads=[access(PAGE)])
    with history.run("reader") as run:
        run.read("memory://42")
    first, second = history.impact(PAGE).runs
    assert ([write.change for write in first.writes], second.run) == (["derive"], "reader")


def test_an_intent_with_no_outcome_is_found_and_one_that_was_refused_is_not(history):
    with history.run("refused") as run:
        run.conclude(run.intend("notes.md"), result=Call.RESULT_REFUSED)
    assert history.explain("notes.md").runs == []
    killed = history.run("killed")
    killed.read("plan.md", "the plan")
    killed.intend("notes.md")
    answer = history.explain("notes.md")
    [found] = answer.runs
    assert (found.evidence, found.writes[0].status, paths(found.manifest.entries)) == (
        "intent",
        "unknown",
        ["plan.md"],
    )
    assert [unknown.reason for unknown in answer.unknown] == ["unknown_outcome"]


def test_a_lease_is_judged_at_the_moment_of_the_change(history):
    def grant(run, **fields):
        run.fact(record_pb2.KIND_LEASE_GRANT, lease=Lease(id="lse_1", **fields))

    with history.run("worker", lease="lse_1") as worker, history.run("granter") as granter:
        worker.write("not_yet_granted", "text one")
        grant(granter)
        worker.write("valid", "text two")
        granter.fact(record_pb2.KIND_LEASE_REVOKE, lease=Lease(id="lse_1"))
        grant(history.run("stranger", "usr_9"))
        worker.write("revoked", "text three")
        grant(granter, expires_unix_nano=history.now + SECOND)
        worker.write("expired", "text four")
    with history.run("unleased", lease="lse_2") as run:
        run.write("unknown", "text five")
    for state in ("not_yet_granted", "valid", "revoked", "expired", "unknown"):
        assert history.explain(state).runs[0].lease_status.state == state


def test_gates_and_denials_are_those_before_the_change(history):
    with history.run("worker") as run:
        for gate in ("g1", "g2"):
            run.fact(record_pb2.KIND_GATE_REQUEST, decision=Decision(gate=gate, action=f"publish {gate}"))
        with history.run("approver") as other:
            other.fact(
                record_pb2.KIND_GATE_DECISION, decision=Decision(gate="g1", effect="allow", by="usr_1")
            )
        run.fact(record_pb2.KIND_POLICY_DENIAL, decision=Decision(action="delete_repo", rule="no-deletes"))
        run.write("notes.md", "the notes")
        run.fact(record_pb2.KIND_GATE_DECISION, decision=Decision(gate="g2", effect="allow", by="usr_2"))
    [found] = history.explain("notes.md").runs
    assert [(gate.action, gate.effect, gate.by) for gate in found.gates] == [
        ("publish g2", None, None),
        ("publish g1", "allow", "usr_1"),
    ]
    assert [(denial.action, denial.rule) for denial in found.denials] == [("delete_repo", "no-deletes")]


URLS = {
    "post": "https://example.com/post",
    "reply": "https://example.com/post/2",
    "poster": "https://example.com/poster",
    "page_1": "https://example.com/wiki?page=1",
    "page_2": "https://example.com/wiki?page=2",
    "port": "http://example.com:8080/",
    "lookalike": "https://example.com.evil.example/post",
    "api": "https://api.example.org/repos/acme/site/issues/42",
}


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("HTTPS://user@Example.com:443/post#top", {"post", "reply"}),
        ("https://example.com/post*", {"post", "reply", "poster"}),
        ("https://example.com/wiki?page=2", {"page_2"}),
        ("https://example.com/wiki?page=3", set()),
        ("https://example.com/wiki?page=REDACTED", {"page_1", "page_2"}),
        ("example.com/wiki", {"page_1", "page_2"}),
        ("example.com", {"post", "reply", "poster", "page_1", "page_2", "port"}),
        (f"sha256:{sha('text of api').hex()}", {"api"}),
    ],
)
def test_what_a_target_names(history, target, expected):
    for name, url in URLS.items():
        stored, whole = split_url(url)
        with history.run(name) as run:
            identity = history.recorder.digest_key.digest("identity", whole) if whole else None
            run.read(stored, f"text of {name}", identity=identity)
    assert set(names(history.impact(target).runs)) == expected


def test_a_miss_offers_near_matches_and_match_searches_names(history):
    for name in ("api", "post"):
        with history.run(name) as run:
            run.read(URLS[name])
            run.read(f"docs/{name}/Überblick.md", "some text")
    assert history.impact("https://example.org/acme/site/issues/42").near_matches[0] == URLS["api"]
    assert history.impact("https://mirror.test/issues/42").near_matches == [URLS["api"]]
    assert history.impact("old/api/Überblick.md").near_matches[0] == "docs/api/Überblick.md"
    assert names(history.impact(match="ISSUES/42").runs) == ["api"]
    assert names(history.impact("docs/post").runs) == names(history.impact("docs/p*").runs) == ["post"]


def test_versions_and_since(history):
    for name in ("old", "new"):
        since = format_time(history.tick())
        with history.run(name) as run:
            run.read(PAGE, f"the {name} text")
    answer = history.impact(PAGE)
    assert [version.runs for version in answer.versions] == [["old"], ["new"]]
    assert answer.first_seen < since < answer.last_seen
    assert names(history.impact(PAGE, since=since).runs) == ["new"]


def test_there_is_no_all_clear_while_a_gap_could_hide_a_match(history):
    history.run("whole").end()
    assert history.impact(PAGE).complete
    with history.run("shelled") as run:
        run.gap()
    with history.run("holed") as run:
        run.counter += 1
    history.run("killed")
    for answer in (history.impact(PAGE), history.explain("notes.md")):
        assert not answer.complete
        assert {unknown.run: unknown.reason for unknown in answer.unknown} == {
            "shelled": "subprocess",
            "holed": "lost_facts",
            "killed": "unfinished",
        }


def test_a_scoped_answer_is_the_same_whatever_other_owners_record(history):
    with history.run("mine", "usr_1") as mine:
        mine.read("shared.md")
        mine.write("out.md", "the result")

    def answers():
        return [
            history.runs(caller="usr_1", limit=1),
            history.explain("out.md", caller="usr_1"),
            history.explain("shared.md", caller="usr_1"),
            history.impact(PAGE, caller="usr_1"),
            history.impact("out.md", caller="usr_1"),
            history.impact(match=".", caller="usr_1"),
            history.audit(caller="usr_1"),
        ]

    before = answers()
    history.now -= 100 * SECOND
    with history.run("theirs", "usr_2", parent_run="mine") as theirs:
        theirs.read(PAGE + "/2")
        theirs.search("secret plans", 0)
        theirs.write("shared.md", "their text")
        theirs.gap()
    assert answers() == before and {answer.scoped_to for answer in before} == {"usr_1"}
    assert names(history.explain("out.md").upstream) == ["theirs"]
    with pytest.raises(NotFound):
        history.explain(f"seq:{theirs.seq}", caller="usr_1")
    assert msgspec.json.decode(msgspec.json.encode(before[0]), type=RunPage) == before[0]


def test_work_grows_in_step_with_a_runs_size(history):
    def steps_to_answer(size):
        name = f"run_{size}"
        with history.run(name) as run:
            for batch in range(size):
                unhashed = [access(f"{name}.log", time_unix_nano=history.tick()) for _ in range(5)]
                hashed = [access(f"{name}/{batch}/{n}.md", f"{name} {batch} {n}") for n in range(5)]
                run.fact(record_pb2.KIND_READS, reads=unhashed + hashed)
                run.write(f"{name}.log", f"{name} line {batch}")
        history.recorder.writer.indexer.catch_up()
        calls = []
        sys.setprofile(lambda *_: calls.append(None))
        try:
            history.explain(f"{name}.log"), history.impact(name), history.ask(registry.TIMELINE, run=name)
        finally:
            sys.setprofile(None)
        return len(calls)

    assert steps_to_answer(120) < 4.6 * steps_to_answer(30)


def test_raising_the_limit_reaches_every_writer_that_left_no_hash(history):
    for number in range(8):
        with history.run(f"writer_{number}") as run:
            run.write("memory.md")
    with history.run("reader") as run:
        run.read("memory.md")
        run.write("out.md", "the result")
    answer = history.explain("out.md")
    assert (len(answer.upstream), answer.complete) == (8, True)


def test_a_reading_tool_without_arguments_can_hide_a_read_but_no_write(history):
    ingest(history.recorder, tool_span("read_file"))
    assert history.explain("notes.md").complete and not history.impact(PAGE).complete
    ingest(history.recorder, tool_span("write_file"))
    assert not history.explain("notes.md").complete


def test_permissions_that_log_events_report_are_gates_and_denials(history):
    with history.run("coder") as run:
        for effect, tool in (("allow", "Edit"), ("deny", "Bash")):
            decision = Decision(gate=f"call_{tool}", effect=effect, action=tool, by="user_temporary")
            event = Record(
                kind="KIND_LOG", run="coder", decision=decision, start_time_unix_nano=history.tick()
            )
            history.recorder.writer.append([NewRecord(event.SerializeToString())])
        run.write("notes.md", "the notes")
    [found] = history.explain("notes.md").runs
    assert [each.action for each in (*found.gates, *found.denials)] == ["Edit", "Bash"]
    assert found.flags == ["denied"]


def test_an_unconcluded_intent_about_a_file_is_a_possible_write_of_it(history):
    history.run("killed").fact(record_pb2.KIND_INTENT, call=Call(tool="edit"), subject=access("notes.md"))
    assert [(run.run, run.evidence) for run in history.explain("notes.md").runs] == [("killed", "intent")]
