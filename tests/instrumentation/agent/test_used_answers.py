"""Work that a program does with a model's answer, after the run that asked for it."""

import asyncio
from pathlib import Path

from opentelemetry import trace

import flight_recorder as fr
from flight_recorder._context.run_scope import forget_ambient_runs
from flight_recorder_client.runs import unused_answers
from tests.instrumentation.agent.test_agent_loops import Chat, gaps, write_notes
from tests.instrumentation.agent.test_unannounced import under_run, writer_of
from tests.support.prose import prose
from tests.support.scripted_providers import ScriptedProviders


def about(work, name):
    """A conversation whose task is the text of a file that is in no work tree."""
    (path := work.parent / name).write_text(prose(name, 80))
    return Chat(path.read_text(), tools=[])


def behind(recording, written):
    (run,) = {write.run for write in recording.writes if write.path == written}
    return {Path(read.path).name for read in recording.reads if read.run == run}


def in_trace(number):
    return trace.use_span(trace.NonRecordingSpan(trace.SpanContext(number, number, is_remote=True)))


def test_a_write_follows_from_each_answer_since_the_last_write(recording, work):
    many = {f"{number}.txt" for number in range(unused_answers.MAX_ANSWERS_APART + 3)}
    for name in many:
        about(work, name).ask("Fine.")
    write_notes("all.md")
    about(work, "last.txt").ask("Fine.")
    write_notes("last.md")
    with fr.run():
        write_notes("named.md")

    forget_ambient_runs()
    assert behind(recording, "all.md") == many
    assert behind(recording, "last.md") == {"last.txt"}
    assert behind(recording, "named.md") == set()
    assert not gaps(recording)


def test_a_tool_outside_any_run_follows_from_answers_that_came_in_other_tasks(recording, work):
    async def both():
        await asyncio.gather(*(about(work, name).ask_async("Fine.") for name in ("a.txt", "b.txt")))

    asyncio.run(both())
    fr.tool(write_notes)()
    assert behind(recording, "notes.md") == {"a.txt", "b.txt"}


def test_an_answer_that_goes_into_another_runs_prompt_brings_its_sources(recording, work):
    about(work, "issue.txt").ask(summary := prose("a summary", 60))
    for user in ("", "ada"):
        with fr.run(on_behalf_of=user):
            Chat(f"Act on this: {summary}").ask("Fine.")
            write_notes(f"{user}notes.md")
    assert behind(recording, "notes.md") == {"issue.txt"}
    assert behind(recording, "adanotes.md") == set()


def test_a_servers_request_takes_nothing_from_the_one_before(recording, work):
    with in_trace(1):
        about(work, "first.txt").ask("Fine.")
    with in_trace(2):
        about(work, "second.txt").ask("Fine.")
        fr.tool(write_notes)()
    assert behind(recording, "notes.md") == {"second.txt"}


def test_another_users_answer_is_a_gap_and_never_a_path(recording, work):
    with fr.run(on_behalf_of="ada"):
        about(work, "ada.txt").ask("Fine.")
    fr.tool(write_notes)()
    assert behind(recording, "notes.md") == set()
    assert gaps(recording) == {"another run's answer"}


def test_the_process_run_that_saves_an_agents_answer_is_reached_by_its_sources(agents):
    providers = ScriptedProviders()
    page = providers.page("saved-answer", prose("a page whose summary is saved", 80))
    model = providers.script("A summary.").url
    source = f"""
import json, flight_recorder as fr
from urllib.request import urlopen
with fr.run():
    body = {{"model": "m", "messages": [{{"role": "user", "content": urlopen({page!r}).read().decode()}}]}}
    answer = urlopen("{model}/chat/completions", json.dumps(body).encode()).read()
open("saved.md", "wb").write(answer)
"""
    try:
        under_run(agents, source)
    finally:
        providers.close()

    process = writer_of(agents, "saved.md")["run"]
    assert agents.paths(process) == {page}
    written = [write["path"] for run in agents.ask("impact", page)["runs"] for write in run["writes"]]
    assert written == ["saved.md"]
