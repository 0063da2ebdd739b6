"""A result that came from a cache, or from a worker that was there before, gives its reads or a gap."""

import asyncio
import functools
import multiprocessing
import pickle
import queue
import threading
from pathlib import Path
from typing import TypedDict
from urllib.request import urlopen

import cachetools
import diskcache
import pytest
import requests_cache

import flight_recorder as fr
from flight_recorder.testing import capture


def seen(recording, run):
    """The run's reads, but for a tool's own answer, and its gaps."""
    reads = {(r.path, r.origin) for r in recording.reads if r.run == run and not r.path.startswith("tool://")}
    return reads, {
        gap.detail for fact in recording.facts if fact.record.run == run for gap in fact.record.gaps
    }


def fetch(url):
    with urlopen(url) as response:
        return response.read().decode()


def in_dictionary(function):
    known = {}
    return lambda url: known.get(url) or known.setdefault(url, function(url))


CACHES = {
    "functools": lambda function: functools.cache(function),
    "lru_cache": lambda function: functools.lru_cache(maxsize=8)(function),
    "cachetools": lambda function: cachetools.cached(cachetools.TTLCache(8, 600))(function),
    "diskcache": lambda function: diskcache.Cache("../cache").memoize()(function),
}


@pytest.mark.parametrize("cache", [in_dictionary, CACHES["functools"], CACHES["cachetools"]])
def test_a_call_that_is_answered_as_before_has_the_same_reads(recording, site, cache):
    cached = cache(fetch)
    get_page = fr.tool(name="get_page")(lambda number: cached(f"{site}/{number}"))

    for run in ("run_a", "run_b"):
        with fr.run(id=run):
            get_page(id(cached))

    assert seen(recording, "run_b") == ({(f"{site}/{id(cached)}", "inferred")}, set())
    assert len({read.sha256 for read in recording.reads if read.path.startswith(site)}) == 1


def test_another_users_cached_reads_are_a_gap_and_are_not_named(recording, site):
    cached = in_dictionary(fetch)
    get_inbox = fr.tool(name="get_inbox")(lambda: cached(f"{site}/ann"))

    for user in ("ann", "bob"):
        with fr.run(id=f"run_{user}", on_behalf_of=user):
            get_inbox()

    assert seen(recording, "run_bob") == (set(), {"get_inbox"})


@pytest.mark.parametrize("cache", CACHES)
def test_a_hit_on_what_another_run_read_is_a_gap(recording, site, cache):
    cached, doubled = CACHES[cache](fetch), CACHES[cache.replace("diskcache", "functools")](lambda n: 2 * n)
    get_line = fr.tool(name=f"get_{cache}")(lambda line: cached(f"{site}/page").split()[line])
    get_sum = fr.tool(name="get_sum")(lambda line: doubled(1) + line)

    with fr.run(id="run_a"):
        get_sum(0), get_line(0), get_line(1)
    with fr.run(id="run_b"):
        get_line(-1)
    with fr.run(id="run_c"):
        get_sum(1)

    assert seen(recording, "run_a") == ({(f"{site}/page", "observed")}, set())
    assert seen(recording, "run_b")[1] == {f"get_{cache}"}
    assert seen(recording, "run_c") == (set(), set())


def test_a_cached_loader_gives_its_reads_though_it_was_defined_before_recording_began(work):
    @functools.cache
    def load_plan():
        return Path("docs/plan.md").read_text()

    get_part = fr.tool(name="get_part")(lambda length: load_plan()[:length])
    with capture() as recording:
        for length in (1, 2):
            with fr.run(id=f"run_{length}"):
                get_part(length)

    assert seen(recording, "run_2") == ({("docs/plan.md", "inferred")}, set())


def test_a_page_from_an_http_cache_is_a_read(recording, site):
    with requests_cache.CachedSession(backend="memory") as session:
        session.get(f"{site}/page")
        with fr.run(id="run_a"):
            assert fr.tool(name="get_page")(lambda: session.get(f"{site}/page").from_cache)()

    [read] = [read for read in recording.reads if read.run == "run_a"]
    assert (read.path, read.external, bool(read.sha256)) == (f"{site}/page", True, True)


@pytest.mark.parametrize("style", ["invoke", "ainvoke"])
def test_a_node_that_langgraph_cached_in_another_run_is_a_gap(recording, style):
    pytest.importorskip("langgraph")
    from langgraph.cache.memory import InMemoryCache
    from langgraph.graph import StateGraph
    from langgraph.types import CachePolicy

    class State(TypedDict):
        text: str

    graph = StateGraph(State).add_node("gather", lambda state: {"text": "found"}, cache_policy=CachePolicy())
    app = graph.set_entry_point("gather").compile(cache=InMemoryCache())
    for run in ("run_a", "run_a", "run_b"):
        with fr.run(id=run):
            app.invoke({"text": ""}) if style == "invoke" else asyncio.run(app.ainvoke({"text": ""}))

    assert (seen(recording, "run_a")[1], seen(recording, "run_b")[1]) == (set(), {"gather"})


def serve_one(questions, answers):
    answers.put(Path(questions.get()).read_text())


@pytest.mark.parametrize("kind", ["Queue", "SimpleQueue", "process"])
def test_work_for_an_earlier_worker_is_a_gap(recording, kind):
    forking = multiprocessing.get_context("fork")
    make, start = (
        (forking.Queue, forking.Process) if kind == "process" else (getattr(queue, kind), threading.Thread)
    )
    questions, answers = make(), make()
    worker = start(target=serve_one, args=(questions, answers))
    worker.start()

    @fr.tool
    def read_note():
        questions.put("later.md")
        return answers.get()

    with fr.run(id="run_a"):
        read_note()
    worker.join()

    assert seen(recording, "run_a") == (set(), {"read_note"})


def test_work_for_an_earlier_task_is_a_gap(recording):
    async def serve(questions):
        (await questions.get()).set_result(Path("later.md").read_text())

    @fr.tool
    async def read_note(questions):
        await questions.put(answer := asyncio.get_running_loop().create_future())
        return await answer

    async def main():
        worker = asyncio.create_task(serve(questions := asyncio.Queue()))
        async with fr.run(id="run_a"):
            await read_note(questions)
        await worker

    asyncio.run(main())
    assert seen(recording, "run_a") == (set(), {"read_note"})


@pytest.mark.parametrize("kind", ["Queue", "SimpleQueue"])
def test_a_calls_own_worker_gives_its_reads_and_no_gap(recording, kind):
    @fr.tool
    def read_note():
        questions, answers = getattr(queue, kind)(), getattr(queue, kind)()
        threading.Thread(target=serve_one, args=(questions, answers)).start()
        questions.put("later.md")
        return answers.get()

    with fr.run(id="run_a"):
        read_note()

    assert seen(recording, "run_a") == ({("later.md", "observed")}, set())


def test_a_compiled_queue_class_is_still_itself(work):
    earlier = queue.SimpleQueue()
    with capture():
        assert isinstance(earlier, queue.SimpleQueue) and isinstance(queue.SimpleQueue[int](), type(earlier))
        assert pickle.loads(pickle.dumps(queue.SimpleQueue)) is queue.SimpleQueue
    assert queue.SimpleQueue is type(earlier)
