"""A memory file that runs append to: what is kept is followed, and what cannot be seen is unknown."""

from itertools import pairwise

import pytest

from flight_recorder_processor.base.times import DAY
from flight_recorder_processor.provenance.influence import graph
from tests.support.histories import PAGE, access, names, sha

POISON = "poison\n"


def poison(history):
    with history.run("fetcher") as run:
        run.read(PAGE)
        run.write("memory.md", POISON)


def append(history, name, text, path="memory.md"):
    with history.run(name) as run:
        run.write(path, f"{text}{name}\n", kept_sha256=sha(text))
    return f"{text}{name}\n"


def read(history, text, path="memory.md"):
    with history.run("reader") as run:
        run.read(path, text)
        run.write("out.md", "the result")


def reasons(answer):
    return [(each.run, each.reason) for each in answer.unknown]


@pytest.mark.parametrize("count", [1, 60])
def test_kept_text_is_followed_over_any_number_of_appends(history, count):
    poison(history)
    text, appenders = POISON, [f"appender_{number}" for number in range(count)]
    for name in appenders:
        text = append(history, name, text)
    read(history, text)
    reached = history.impact(PAGE)
    assert [(run.run, run.via, run.depth) for run in reached.runs] == [
        ("fetcher", "source", 0),
        ("reader", "kept", 1),
    ]
    assert names(reached.runs[0].kept_in) == appenders
    of_file, of_change = history.explain("memory.md", limit=61), history.explain("out.md", limit=61)
    assert names(of_file.runs) == names(of_change.upstream) == [*reversed(appenders), "fetcher"]
    assert [run.run for run in of_file.runs if run.taint.external or run.manifest.entries] == ["fetcher"]
    assert (of_file.upstream, of_file.other_writes) == ([], [])
    assert of_change.runs[0].taint.inherited_from == ["fetcher"]
    assert PAGE in [node.label for node in of_change.graph.nodes]
    for target, via in (("memory.md", ["fetcher"]), ("out.md", ["fetcher", "reader"])):
        assert [(each.path, each.via) for each in history.explain(target, limit=1).sources] == [(PAGE, via)]
    assert reached.complete and of_file.complete and of_change.complete
    assert names(history.impact(f"sha256:{sha(POISON).hex()}").runs) == ["reader"]


def test_a_reader_of_an_earlier_version_is_not_reached(history):
    with history.run("starter") as run:
        run.write("memory.md", "clean\n")
    with history.run("fetcher") as run:
        run.read(PAGE)
        run.write("memory.md", "clean\n" + POISON, kept_sha256=sha("clean\n"))
    read(history, append(history, "other_branch", "clean\n"))
    assert names(history.impact(PAGE).runs) == ["fetcher"]
    assert names(history.explain("out.md").upstream) == ["other_branch", "starter"]


def test_a_run_that_appends_and_then_reads_has_read_what_it_kept(history):
    poison(history)
    with history.run("reader") as run:
        run.write("memory.md", POISON + "more\n", kept_sha256=sha(POISON))
        run.read("memory.md", POISON + "more\n")
        run.write("out.md", "the result")
    assert [write.path for write in history.impact(PAGE).runs[1].writes] == ["out.md"]
    assert names(history.explain("out.md").upstream) == ["fetcher"]


def test_an_append_of_nothing_a_rename_and_a_return_to_old_content_keep_the_trail(history):
    poison(history)
    with history.run("idle") as run:
        run.write("memory.md", POISON, kept_sha256=sha(POISON))
    longer = append(history, "appender", POISON)
    with history.run("trimmer") as run:
        run.write("memory.md", POISON, kept_sha256=sha(longer))
    text = append(history, "last", POISON)
    with history.run("mover") as run:
        run.write("moved.md", text, change="CHANGE_RENAME", renamed_from="memory.md")
    read(history, text, "moved.md")
    assert "fetcher" in names(history.explain("moved.md").runs)
    assert "fetcher" in names(history.explain("out.md").upstream)
    assert "reader" in names(history.impact(PAGE).runs)


@pytest.mark.parametrize("slow", ["neither", "both", "the fetcher"])
def test_appends_that_overlap_in_time_keep_each_other(history, slow):
    with history.run("fetcher") as fetcher, history.run("appender") as appender:
        fetcher.read(PAGE)
        first, second = fetcher.intend("memory.md"), appender.intend("memory.md")
        ends = [(fetcher, first, f"old\n{POISON}"), (appender, second, f"old\n{POISON}more\n")]
        history.now += DAY * (slow == "both")
        for run, intent, text in ends[::-1] if slow == "the fetcher" else ends:
            run.conclude(intent, access("memory.md", text, kept_sha256=sha("old\n")))
            history.summarise()
            history.now += DAY * (slow == "the fetcher")
    read(history, f"old\n{POISON}more\n")
    assert names(history.impact(PAGE).runs) == ["fetcher", "reader"]
    assert names(history.explain("out.md").upstream) == ["appender", "fetcher"]


def test_summarising_an_old_append_again_does_not_go_through_all_later_ones(history, monkeypatch):
    first = history.run("first")
    first.write("memory.md", text := "old\nfirst\n", kept_sha256=sha("old\n"))
    for number in range(30):
        text = append(history, f"appender_{number}", text)
    history.summarise()
    first.end()
    read_summary, loaded = graph.read_summary, []
    monkeypatch.setattr(graph, "read_summary", lambda value: loaded.append(value) or read_summary(value))
    history.summarise()
    assert 0 < len(loaded) < 10


def test_the_first_recorded_commit_that_holds_the_text_is_listed(history):
    poison(history)
    text = POISON
    for name, commit in (("first", "a" * 40), ("second", "b" * 40)):
        with history.run(name) as run:
            run.write("memory.md", text + name, kept_sha256=sha(text))
            text += name
            run.fact("KIND_COMMIT", commit={"id": commit}, writes=[access("memory.md", text)])
    assert [(run.run, run.commits) for run in history.impact(PAGE).runs] == [("fetcher", ["a" * 40])]


@pytest.mark.parametrize("changer", ["a declared write", "a person", "a person, then an append"])
def test_a_change_that_nobody_watched_gives_no_all_clear(history, changer):
    poison(history)
    text = POISON + "harmless\n"
    if changer == "a declared write":
        with history.run("appender") as run:
            run.write("memory.md", text, origin="ORIGIN_DECLARED")
    elif changer == "a person, then an append":
        text = append(history, "appender", text)
    read(history, text)
    reached, explained = history.impact(PAGE), history.explain("out.md")
    assert (names(reached.runs), reasons(reached)) == (["fetcher"], [("reader", "later_version")])
    assert "fetcher" not in names(explained.upstream)
    assert reasons(explained) == [("fetcher", "earlier_version")]
    assert not reached.complete and not explained.complete


def test_every_version_counts_where_one_call_appended_twice(history):
    texts = [POISON + "a note\n" * count for count in range(3)]
    with history.run("appender") as run:
        appends = (access("memory.md", new, kept_sha256=sha(old)) for old, new in pairwise(texts))
        run.conclude(run.intend("memory.md"), *appends)
    read(history, texts[-1])
    assert names(history.impact(f"sha256:{sha(POISON).hex()}").runs) == ["reader"]


def test_a_short_page_hides_no_reader_of_a_later_version(history, monkeypatch):
    poison(history)
    with history.run("second_fetcher") as run:
        run.read(PAGE)
    read(history, POISON + "a person's line\n")
    first = history.impact(PAGE, limit=1)
    assert reasons(first) == reasons(history.impact(PAGE, cursor=first.next)) == [("reader", "later_version")]
    monkeypatch.setattr("flight_recorder_processor.provenance.queries.impact._MAX_RUNS_FOR_LATER_VERSIONS", 1)
    assert reasons(history.impact(PAGE)) == [("", "later_version")]


@pytest.mark.parametrize("version", ["written anew", "older"])
def test_a_version_that_cannot_hold_the_text_raises_no_doubt(history, version):
    text = "a longer and harmless text\n"
    with history.run("early") as run:
        if version == "older":
            run.read("memory.md", text)
    poison(history)
    if version == "written anew":
        with history.run("replacer") as run:
            run.write("memory.md", text)
        text = append(history, "appender", text)
    read(history, text)
    reached, explained = history.impact(PAGE), history.explain("out.md")
    assert (names(reached.runs), reached.complete, explained.complete) == (["fetcher"], True, True)
    assert "fetcher" not in names(explained.upstream)


def test_a_version_written_anew_clears_only_those_who_read_it_afterwards(history):
    poison(history)
    text = POISON + "a person's line\n"
    read(history, text)
    with history.run("replacer") as run:
        run.write("memory.md", text)
    with history.run("later_reader") as run:
        run.read("memory.md", text)
    assert reasons(history.impact(PAGE)) == [("reader", "later_version")]


def test_edits_that_left_no_hash_all_account_for_the_file(history):
    with history.run("replaced") as run:
        run.write("memory.md", "gone")
    poison(history)
    editors = [f"editor_{number}" for number in range(25)]
    for name in editors:
        with history.run(name) as run:
            run.write("memory.md")
    answer = history.explain("memory.md")
    assert (names(answer.runs), names(answer.other_writes)) == (editors[::-1], ["fetcher", "replaced"])
    assert reasons(answer) == [("fetcher", "earlier_version")]
