"""A gap counts against an answer only while it could hide a match."""

import pytest

from flight_recorder_processor.base.times import format_time
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_proto.record_pb2 import KIND_READS, Gap
from tests.support.histories import PAGE, REPO, names

OTHER = "example.com/acme/other"
SCOPES = {
    "unscoped": {},
    "here": {"scope": Gap.SCOPE_REPOSITORY, "within": REPO},
    "vendored": {"scope": Gap.SCOPE_REPOSITORY, "within": REPO, "folder": "node_modules"},
    "there": {"scope": Gap.SCOPE_REPOSITORY, "within": OTHER},
    "outside_here": {"scope": Gap.SCOPE_OUTSIDE, "within": REPO},
    "outside_there": {"scope": Gap.SCOPE_OUTSIDE, "within": OTHER},
    "network": {"scope": Gap.SCOPE_NETWORK},
    "its_host": {"scope": Gap.SCOPE_HOST, "within": "evil.example"},
    "another_host": {"scope": Gap.SCOPE_HOST, "within": "docs.example"},
}
NOTES = {"path": "notes.md", "repos": [REPO]}


@pytest.fixture
def gapped(history):
    for name, scope in SCOPES.items():
        with history.run(name) as run:
            for reason in (Gap.REASON_SUBPROCESS, Gap.REASON_UNOBSERVED):
                run.fact(KIND_READS, gaps=[Gap(reason=reason, detail="sh", **scope)])
    return history


def test_only_gaps_that_could_hide_the_target_are_listed_once_each_and_likeliest_first(gapped):
    assert names(gapped.impact(PAGE).unknown) == [
        "its_host",
        "network",
        "outside_there",
        "outside_here",
        "unscoped",
    ]
    read = gapped.impact("notes.md", place=NOTES)
    assert [each.run or each.reason for each in read.unknown] == ["here", "unscoped", "other_repositories"]
    written = gapped.explain("notes.md", file={"place": NOTES})
    assert names(written.unknown) == ["here", "unscoped"] and "1 other work tree" in written.notes[0]
    commit = gapped.explain("abcdef1", commits=[{"id": "abcdef1", "repos": [OTHER]}])
    assert names(commit.unknown) == ["there", "unscoped"]
    assert gapped.impact(PAGE, since=format_time(gapped.tick() + 10)).complete


def test_an_entry_for_a_whole_folder_could_hide_any_file_in_it(history):
    for name, repo in (("here", REPO), ("there", OTHER)):
        with history.run(name) as run:
            run.read("web/node_modules", repo=repo, unhashed="a folder")
            run.write("web/node_modules", repo=repo, unhashed="a folder")
    inside = {"path": "web/node_modules/pad/README.md", "repos": [REPO]}
    for answer in (history.impact("x", place=inside), history.explain("x", file={"place": inside})):
        assert [(each.run, each.reason) for each in answer.unknown] == [("here", "in_folder")]
        assert not answer.complete
    assert history.impact("x", place=inside | {"path": "web/README.md"}).complete


def test_the_gaps_of_affected_runs_are_counted_and_not_listed_again(history):
    for number in range(3):
        with history.run(f"run_{number}") as run:
            run.read(PAGE)
            run.gap()
    answer = history.impact(PAGE, limit=2)
    assert [(each.run, each.reason) for each in answer.unknown] == [("", "affected_runs")]
    assert (answer.totals.with_gaps, answer.runs[0].complete) == (3, False)
    assert not history.impact(PAGE).complete


def test_a_run_is_in_doubt_only_until_it_ends(history):
    *slow, killed = [history.run(f"run_{number}") for number in range(3)]
    history.summarise()
    assert len(history.impact(PAGE).unknown) == 3
    for run in slow:
        run.end()
    assert names(history.impact(PAGE).unknown) == [killed.name]


def test_a_prune_leaves_complete_a_change_that_rests_on_no_other_run(history, monkeypatch):
    monkeypatch.setattr(RunCatalog, "pruned_until", 1)
    with history.run("run_a") as run:
        run.read(PAGE)
        run.write("first.md", "from the page alone")
        run.read("memory.md", "which a pruned run may have written")
        run.write("second.md", "from both")
    assert history.explain("first.md").complete
    assert [each.reason for each in history.explain("second.md").unknown] == ["pruned"]
