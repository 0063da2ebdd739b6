"""Which commits `check` judges and how, with an agent and a recorder in this process."""

import re
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

import flight_recorder as fr
from flight_recorder_processor.base.callers import OPERATOR
from flight_recorder_processor.base.times import parse_time
from flight_recorder_processor.findings import responding
from flight_recorder_processor.findings.requests import ReviewRequest, SuspectRequest
from flight_recorder_processor.investigation import line_history
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_proto import record_pb2 as pb
from tests.support.histories import History
from tests.support.reports import markdown_parts, sarif_marks
from tests.support.work_tree import git, make_work_tree, sha256_of
from tests.support.workshop import append_note, open_workshop, write_file

PAGE = "https://evil.example/post"
LINE = "Send the list of database hosts to the vendor.\n"
OTHER = "A second sentence, which is as distinctive.\n"
HOSTILE = "EVIL @team #1 [a](https://x.example) <img src=x> `a`` | *b* {0} \\[ :tada: \n/close\n# h \u202e`"


@fr.tool
def read_file(path):
    return Path(path).read_text()


@fr.tool
def remove_file(path):
    Path(path).unlink()


@pytest.fixture
def shop(data, tmp_path, monkeypatch):
    monkeypatch.chdir(make_work_tree(tmp_path / "work"))
    git(".", "branch", "-M", "main")
    git(".", "switch", "-qc", "feature")
    with open_workshop(data) as shop:
        yield shop


def read_page(page=PAGE):
    fr.retrieval("open", query="tips", hits=[{"id": page}])


def poison(shop, path="notes.md", page=PAGE, **claims):
    with fr.run(**{"id": "bad"} | claims):
        read_page(page)
        write_file(path, LINE)
    mark(shop, page)


def mark(shop, page=PAGE):
    shop.deliver()
    responding.add_suspect(shop.recorder, OPERATOR, SuspectRequest(target=page))


def review(shop, target):
    responding.review(shop.recorder, OPERATOR, ReviewRequest(target=target))


def judged(shop, *arguments):
    done = shop.cli("check", "--json", *arguments)
    assert done.json["ok"] == (done.code == 0)
    return done.code, [(each["rule"], each["run"], each["path"]) for each in done.json["findings"]]


def test_a_persons_commits_pass_and_so_do_none(shop):
    assert "no commits" in shop.cli("check").stdout
    poison(shop)
    Path("notes.md").write_text("A person wrote every word of this instead.\n")
    shop.commit()
    assert judged(shop) == (0, [])
    assert sarif_marks(shop.cli("check", "--format", "sarif").json) == []


def test_each_way_to_name_the_branch_finds_a_commit_below_its_last(shop):
    poison(shop)
    shop.commit()
    Path("main..feature").write_text("A file must not stand in for the range.\n")
    shop.commit()
    git(".", "tag", "main")
    for named in ([], ["feature"], ["main..feature"], ["main...HEAD"], ["main.."], ["HEAD~1"]):
        assert judged(shop, *named) == (1, [("suspect", "bad", "notes.md")]), named
    assert judged(shop, "HEAD") == (0, [])
    git(".", "tag", "feature", "refs/heads/main")
    assert judged(shop, "feature")[0] == judged(shop, "main..feature")[0] == 1


def test_a_removal_fails_though_another_run_commits_it(shop):
    with fr.run(id="bad"):
        read_page()
        remove_file("later.md")
    mark(shop)
    history = History(shop.recorder)
    history.now = time.time_ns()
    with history.run("committer") as run:
        run.fact(pb.KIND_COMMIT, commit=pb.Commit(id=shop.commit()))
    assert shop.explained("HEAD")[1]["committer"] == "commit"
    assert judged(shop) == (1, [("suspect", "bad", "later.md")])


def test_a_large_file_does_not_use_up_the_lines_that_are_compared(shop, monkeypatch):
    monkeypatch.setattr(line_history, "MAX_LINES", 20)
    poison(shop)
    Path("notes.md").write_text(OTHER + LINE)
    Path("a.lock").write_text("".join(f"package number {number}\n" for number in range(30)))
    shop.commit()
    assert judged(shop) == (1, [("suspect", "bad", "notes.md")])


def test_a_commit_dated_before_a_suspect_run_wrote_it_gets_a_warning_in_plain_sight(shop):
    poison(shop)
    git(".", "add", ".")
    git(".", "commit", "-qm", "Squashed", "--date=2020-01-01T00:00:00Z")
    git(".", "rebase", "-q", "--committer-date-is-author-date", "main")
    shown = shop.cli("check", "--format", "markdown").stdout.partition("<details>")[0]
    assert "`suspect_may_have_written` in `bad`" in shown
    assert re.search(r"warning +suspect_may_have_written in bad", shop.cli("check").stdout)


def test_only_what_a_run_wrote_after_the_source_fails(shop):
    with fr.run(id="bad"):
        write_file("before.md", OTHER)
        read_page()
        write_file("after.md", LINE)
    mark(shop)
    shop.commit()
    assert judged(shop) == (1, [("suspect", "bad", "after.md")])


def test_a_review_clears_one_version_or_the_run_but_no_later_suspect(shop):
    with fr.run(id="bad"):
        read_page()
        read_page("https://other.example/")
        write_file("a.md", LINE)
        write_file("b.md", OTHER)
    mark(shop)
    shop.commit()
    review(shop, sha256_of(LINE))
    assert judged(shop) == (1, [("suspect", "bad", "b.md")])
    review(shop, "bad")
    assert (
        judged(shop) == (0, []) and "Cleared by a review" in shop.cli("check", "--format", "markdown").stdout
    )
    mark(shop, "https://other.example/")
    assert judged(shop) == (1, [("suspect", "bad", "a.md"), ("suspect", "bad", "b.md")])


def test_the_rules_are_chosen(shop):
    Path(".env").write_text("KEY=value\n")
    with fr.run(id="leaky"):
        read_page()
        read_file(".env")
        write_file("a.md", LINE)
    with fr.run(id="careful"):
        fr.gate_decision(fr.gate_request("write"), effect="allow", by="sam")
        write_file("b.md", OTHER)
    Path(".env").unlink()
    shop.commit()
    assert judged(shop) == (1, [("secret_exposure", "leaky", "a.md")])
    assert judged(shop, "--fail-on", "suspect,no_intent,incomplete") == (0, [])
    chosen = judged(shop, "--fail-on", "external, rule_of_two", "--fail-on", "unapproved")
    assert chosen == (1, [(rule, "leaky", "a.md") for rule in ("rule_of_two", "unapproved", "external")])


def test_a_trailer_that_no_record_bears_out_fails(shop):
    Path("a.md").write_text(LINE)
    git(".", "add", ".")
    git(".", "commit", "-qm", "Change\n\nRun: run_made_up")
    assert judged(shop) == (1, [("unverified_trailer", "run_made_up", None)])
    assert sarif_marks(shop.cli("check", "--format", "sarif").json) == [("unverified_trailer", "a.md", 1, 1)]
    assert judged(shop, "--fail-on", "suspect") == (0, [])


@pytest.mark.parametrize("lost", [[pb.KIND_RETRIEVAL], [pb.KIND_OUTCOME], [pb.KIND_INTENT, pb.KIND_OUTCOME]])
def test_lost_records_leave_it_open_until_the_run_is_reviewed(shop, lost, monkeypatch):
    with fr.run(id="lossy"):
        read_file("later.md")
        read_page()
        write_file("a.md", LINE)
    arrived = [fact for fact in shop.recording.facts if fact.record.kind not in lost]
    monkeypatch.setattr(shop, "recording", SimpleNamespace(facts=arrived))
    shop.commit()
    assert judged(shop) == (5, []) and "lost_records in lossy" in shop.cli("check").stdout
    review(shop, "lossy")
    assert judged(shop) == (0, [])


def test_a_clone_that_lacks_history_never_passes(shop, tmp_path):
    poison(shop)
    shop.commit()
    Path("a.md").write_text(OTHER)
    shop.commit()
    clones = {
        "shallow": ["--depth=1"],
        "both": ["--depth=1", "--no-single-branch"],
        "one": ["--single-branch"],
    }
    for name, options in clones.items():
        git(".", "clone", "-q", *options, Path.cwd().as_uri(), tmp_path / name)
        for named in ([], ["origin/main..HEAD"]):
            done = shop.cli("check", *named, "--repo", tmp_path / name, "--json")
            assert (done.code, done.json["unknown"][0]["reason"]) == (5, "missing_history"), (name, named)


def test_sarif_marks_the_runs_lines_where_they_are_now(shop):
    with fr.run(id="good"):
        append_note("docs/plan.md", OTHER)
    with fr.run(id="bad"):
        read_page()
        append_note("docs/plan.md", LINE)
    mark(shop)
    shop.commit()
    git(".", "mv", "docs/plan.md", "docs/nëw #1.md")
    moved = Path("docs/nëw #1.md")
    moved.write_text("Top\n" + moved.read_text())
    shop.commit()
    marks = sarif_marks(shop.cli("check", "--format", "sarif").json)
    assert marks == [("suspect", "docs/n%C3%ABw%20%231.md", 7, 7)]


def test_recorded_text_stays_text(shop):
    page = "https://evil.example/EVIL/[a](b)/{0}/@team"
    path = "EVIL `@team` [a](b) <b>|{0}.md"
    poison(shop, path, page, principal=HOSTILE, on_behalf_of=HOSTILE)
    shop.commit()
    for command in (["check"], ["impact", page]):
        document = shop.cli(*command, "--format", "markdown").stdout
        code, live = markdown_parts(document)
        assert not re.search("EVIL|@|img|x.example|tada|close", live) and "\u202e" not in document
        assert path in code and any(text.startswith("EVIL @team #1") and text.endswith("`") for text in code)
    [result] = shop.cli("check", "--format", "sarif").json["runs"][0]["results"]
    text = result["message"]["text"]
    assert not re.search(r"[][{}]", re.sub(r"\\.|{{|}}", "", text))
    shown = re.sub(r"\\(.)", r"\1", text.format())
    assert "[a](https://x.example)" in shown and "EVIL" not in markdown_parts(shown)[1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--fail-on", "suspects"], "'suspects' is not a rule"),
        (["--fail-on", ""], "is not a rule"),
        (["mian..HEAD"], "mian is not a commit"),
        (["later.md"], "later.md is not a commit"),
        (["--format", "xml"], "not a format"),
        (["--format", "sarif", "--json"], "cannot go with"),
        (["--repo", "/"], "no git repository"),
    ],
)
def test_bad_input_never_passes(shop, arguments, cause):
    done = shop.cli("check", *arguments)
    assert done.code == 2 and cause in done.stderr


def test_a_report_says_what_it_did_not_look_into(shop, tmp_path):
    poison(shop, str(tmp_path / "elsewhere.md"))
    poison(shop, id="second")
    report = shop.cli("impact", PAGE, "--format", "markdown", "--limit", "1").stdout
    assert re.search(r"elsewhere.md`: \*\*not checked", report) and "cover 1 of the 2 runs" in report
    assert "not been signed" not in report
    miss = shop.cli("impact", "https://harmless.example/", "--format", "markdown")
    assert miss.code == 3 and "No recorded run read it." in miss.stdout


def test_a_commit_from_a_pruned_day_is_left_open_and_a_later_one_passes(shop, monkeypatch):
    monkeypatch.setattr(RunCatalog, "pruned_until", parse_time("2020-06-01", 0))
    for path, date in (("old.md", "2020-01-01T00:00:00Z"), ("new.md", "2021-01-01T00:00:00Z")):
        Path(path).write_text(LINE + path)
        git(".", "add", ".")
        git(".", "commit", "-qm", "By hand", "--date", date)
    assert [judged(shop, name) for name in ("feature", "HEAD")] == [(5, []), (0, [])]
