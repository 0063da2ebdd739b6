"""A query reads what its answer needs, however long the history around it is. Rows are counted, not time."""

from collections import Counter

import pytest

from flight_recorder_processor.base.budgets import Budget
from flight_recorder_processor.base.times import DAY, format_time
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.investigation.hashed_lines import TextFile
from flight_recorder_processor.provenance.influence import graph
from flight_recorder_processor.provenance.queries import registry
from flight_recorder_processor.provenance.questions import FileLines, FileState, ImpactQuestion, Place
from flight_recorder_processor.provenance.runs import catalog
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.tables.summaries import SummaryReader
from tests.support.histories import PAGE, REPO, History, names, sha
from tests.support.team_history import MEMORY, POISON, TeamHistory

RUNS = 400
OTHER_REPO = "example.com/acme/quiet"
AT_HOME = "/srv/agent/memory.md"


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    """A busy repository, and a quiet one with files of the same names."""
    with open_recorder(load_config(data=tmp_path_factory.mktemp("team") / "data")) as recorder:
        history, busy = History(recorder), TeamHistory(RUNS)
        with history.run("quiet") as run:
            run.read("AGENTS.md", "the quiet rules", repo=OTHER_REPO)
            run.write(MEMORY, "the quiet notes", repo=OTHER_REPO)
            run.write(AT_HOME, "the notes at home", repo="")
        busy.record(recorder, RUNS)
        history.summarise()
        history.notes = busy.notes
        yield history


@pytest.fixture
def runs_read(monkeypatch):
    """The runs of which a record was loaded."""
    found, load = set(), Snapshot.load

    def noting(snapshot, refs):
        loaded = load(snapshot, refs)
        found.update(stored.record.run for stored in loaded)
        return loaded

    monkeypatch.setattr(Snapshot, "load", noting)
    return found


def test_another_repositorys_files_of_the_same_name_cost_nothing(team, runs_read):
    memory = Place(path=MEMORY, repos=[OTHER_REPO])
    lines = FileLines(lines=TextFile.of(MEMORY, b"- a line that some person has typed\n").hashed([1]))
    file = FileState(place=memory)
    answers = [
        team.explain(MEMORY, file=file),
        team.explain(f"{MEMORY}:1", file=file, line=FileState(place=memory, lines=lines)),
        team.impact("AGENTS.md", place=Place(path="AGENTS.md", repos=[OTHER_REPO])),
    ]
    assert [names(answer.runs) for answer in answers] == [["quiet"]] * 3
    assert runs_read == {"quiet", *(each.run for answer in answers for each in answer.unknown)}


def test_a_file_outside_every_repository_costs_nothing_for_its_namesakes(team, runs_read):
    outside = Place(path=AT_HOME, absolute=[AT_HOME], relative=[MEMORY])
    answer = team.explain(AT_HOME, file=FileState(place=outside))
    assert names(answer.runs) == ["quiet"] and runs_read == {"quiet"}


def test_a_name_with_no_repository_is_found_in_each(history):
    for name, repo in (("first", REPO), ("second", OTHER_REPO), ("third", "")):
        with history.run(name) as run:
            run.read("rules.md", f"the rules of {name}", repo=repo)
            run.write("out.md", repo=repo)
    history.summarise()
    assert names(history.explain("out.md").runs) == ["third", "second", "first"]
    assert names(history.impact("rules.md").runs) == ["first", "second", "third"]
    assert names(history.impact("rules.md", place=Place(path="rules.md", repos=[REPO])).runs) == [
        "first",
        "third",
    ]


def test_a_name_with_no_repository_costs_the_same_however_many_have_it(history, monkeypatch):
    scans, terms = [], Snapshot.terms
    monkeypatch.setattr(Snapshot, "terms", lambda *a, **k: scans.append(a) or terms(*a, **k))
    counts = []
    for batch in range(2):
        with history.run(f"run_{batch}") as run:
            for number in range(10):
                run.write(MEMORY, f"notes {batch} {number}", repo=f"example.com/{batch}/{number}")
            run.write(MEMORY, f"more notes {batch}", repo="", kept_sha256=sha("the first notes"))
        history.summarise()
        scans.clear()
        assert names(history.explain(MEMORY).runs) == [f"run_{batch}"]
        counts.append(len(scans))
    assert counts[0] == counts[1]


def test_impact_passes_over_the_reads_before_its_time(history, runs_read):
    for name, wait in (("long_ago", DAY), ("just_before", 0), ("since", 0)):
        since = history.tick()
        with history.run(name) as run:
            run.read("rules.md", "the rules")
        history.now += wait
    history.summarise()
    runs_read.clear()
    assert names(history.impact("rules.md", since=format_time(since)).runs) == ["since"]
    assert "long_ago" not in runs_read


def test_a_new_page_costs_nothing_for_the_memorys_earlier_versions(history, runs_read):
    text = "the first notes"
    for number in range(20):
        with history.run(f"run_{number}") as run:
            kept, text = sha(text), f"{text}, and note {number}"
            run.write(MEMORY, text, kept_sha256=kept)
    for name, path in (("fetcher", PAGE), ("on_a_branch", "rules.md")):
        with history.run(name) as run:
            run.read(path)
            run.write(MEMORY, text + name, kept_sha256=sha(text))
    with history.run("reader") as run:
        run.read(MEMORY, text + "on_a_branch")
    history.summarise()
    runs_read.clear()
    assert names(history.impact(PAGE).runs) == ["fetcher"]
    assert "reader" in runs_read and runs_read.isdisjoint(f"run_{number}" for number in range(18))


def test_the_later_versions_of_a_content_are_not_all_held_at_once(team, monkeypatch):
    question = ImpactQuestion(target=sha(team.notes[0]).hex(), depth=0, limit=1)
    whole = registry.IMPACT.answer(Snapshot(team.recorder.store), question, None)
    monkeypatch.setattr(catalog, "_BYTES_WORTH_KEEPING", 100_000)
    bounded = Snapshot(team.recorder.store, budget=Budget(megabytes=1.8))
    assert registry.IMPACT.answer(bounded, question, None) == whole and whole.totals.readers == RUNS


def test_a_long_walk_fetches_each_summary_once_and_holds_few(team, monkeypatch):
    whole = [team.explain(MEMORY), team.impact(POISON)]
    fetched, get = Counter(), SummaryReader.get
    monkeypatch.setattr(SummaryReader, "get", lambda rows, keys: fetched.update(keys) or get(rows, keys))
    monkeypatch.setattr(graph, "_DECODED_RUNS", 5)
    for ask, target, expected in zip((team.explain, team.impact), (MEMORY, POISON), whole, strict=True):
        fetched.clear()
        assert ask(target) == expected
        counts = [count for key, count in fetched.items() if key.startswith(graph.RUNS)]
        assert len(counts) > RUNS / 2 and set(counts) == {1}
