"""What a model was sent, by each route that text can take into a prompt."""

import asyncio
import base64
import hashlib
import importlib
import json
import subprocess
import sys
import textwrap
import urllib.request
from pathlib import Path

import httpx
import pytest
import requests

import flight_recorder as fr
from flight_recorder._context.scope import current_scope
from flight_recorder.testing import capture
from flight_recorder_client.context.accounting import account_for, announce
from flight_recorder_proto.model_apis.messages import Message
from tests.support.prose import prose
from tests.support.scripted_model import Loopback, QuietHandler

RULES = prose("rules", 80)


def send(*items):
    """As the observer does for a request to a model. A bare text is a user's message."""
    account_for(current_scope().run, [Message("user", (i,)) if isinstance(i, str) else i for i in items])


def sent(recording):
    """The role of each item, and the paths that were found in it."""
    items = [item for fact in recording.facts for item in fact.record.context]
    return [(item.role, *(source.path for source in item.sources)) for item in items]


def origins(recording, run=None):
    return {entry.path: entry.origin for entry in recording.reads if run in (None, entry.run)}


@pytest.fixture(scope="module")
def pages():
    class Page(QuietHandler):
        def do_GET(self):
            words = prose(self.path, 80)
            markup = "<html><p>" + "".join(f'<a href="/{word}">{word}</a> ' for word in words.split())
            self.answer((markup if "html" in self.path else words).encode(), "text/plain")

        do_POST = do_GET

    server = Loopback(Page)
    yield server.url
    server.close()


def test_a_file_read_before_the_run_is_a_read_of_the_version_that_was_sent(recording):
    Path("AGENTS.md").write_text(RULES)
    Path("settings.ini").write_text(prose("settings", 80))
    rules, _ = Path("AGENTS.md").read_text(), Path("settings.ini").read_text()
    Path("AGENTS.md").write_text("changed since")
    for run in ("run_1", "run_2"):
        with fr.run(id=run):
            send(Message("system", (rules,)), "a typed prompt")
            send(Message("system", (rules,)), "a typed prompt", Message("assistant", ("done",)))
        assert origins(recording, run) == {"AGENTS.md": "inferred"}
    assert sent(recording) == [("system", "AGENTS.md"), ("user",), ("assistant",)] * 2
    assert {entry.sha256 for entry in recording.reads} == {sha256(RULES)}
    assert not recording.gaps
    everything = b"".join(fact.SerializeToString() for fact in recording.facts)
    assert RULES[:20].encode() not in everything and b"typed" not in everything


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_is_found_however_it_was_saved(recording, encoding):
    Path("rules.md").write_text(f"Caf\xe9 {RULES}\0", encoding, newline="\r\n")
    text = Path("rules.md").read_text(encoding)
    with fr.run():
        send(text)
    assert recording.read_paths == {"rules.md"}


@pytest.mark.parametrize("form", ["{:6}\t{}", "{}: {}", "{:4}→{}", "L{}|{}"])
@pytest.mark.parametrize("quote", [str, json.dumps])
def test_a_file_is_found_with_its_lines_numbered(recording, form, quote):
    Path("rules.md").write_text("\n".join(textwrap.wrap(RULES, 30)))
    lines = Path("rules.md").read_text().splitlines()
    with fr.run():
        send(quote("\n".join(form.format(number, line) for number, line in enumerate(lines, 1))))
    assert recording.read_paths == {"rules.md"}


def test_pages_fetched_before_the_run_are_external_reads_once_sent(recording, pages):
    issue = urllib.request.urlopen(f"{pages}/issue").read().decode()
    httpx.get(f"{pages}/page.html")
    httpx.get(f"{pages}/unused")
    found = httpx.post(f"{pages}/search").text
    with fr.run():
        send(issue, found, prose("/page.html", 80))
    assert {(entry.path, entry.external) for entry in recording.reads} == {
        (f"{pages}/issue", True),
        (f"{pages}/page.html", True),
        (f"{pages}/search", True),
    }


def test_streamed_pages_and_the_output_of_an_async_subprocess_are_found(recording, pages):
    async def gather():
        async with httpx.AsyncClient() as client, client.stream("GET", f"{pages}/async") as response:
            lines = [line async for line in response.aiter_lines()]
        process = await asyncio.create_subprocess_exec("echo", RULES, stdout=subprocess.PIPE)
        return "".join(lines), (await process.communicate())[0].decode()

    with httpx.stream("GET", f"{pages}/httpx") as response:
        texts = ["".join(response.iter_text()), *asyncio.run(gather())]
    texts.append(b"".join(requests.get(f"{pages}/requests", stream=True).iter_content(64)).decode())
    with fr.run():
        send(*texts)
    hashes = {entry.path: entry.sha256 for entry in recording.reads}
    streamed = {f"{pages}/{name}": sha256(prose(f"/{name}", 80)) for name in ("async", "httpx", "requests")}
    assert hashes == streamed | {"process://echo": ""}


def test_a_runs_own_code_reads_the_work_tree_and_the_web(recording, pages, tmp_path):
    (tmp_path / "elsewhere.txt").write_text(RULES)
    with fr.run():
        Path("later.md").read_text()
        httpx.post(f"{pages}/telemetry")
        Path(".git/HEAD").read_text()
        page = urllib.request.urlopen(f"{pages}/issue").read().decode()
        (tmp_path / "elsewhere.txt").read_text()
        assert origins(recording) == {"later.md": "observed", f"{pages}/issue": "observed"}
        send(page, RULES)
    assert [entry.sha256 for entry in recording.reads if entry.external] == [sha256(page)]
    assert origins(recording)[str(tmp_path / "elsewhere.txt")] == "inferred"
    assert sent(recording) == [("user", f"{pages}/issue"), ("user", str(tmp_path / "elsewhere.txt"))]


def test_a_prompt_that_a_module_loads_is_found_but_the_programs_source_is_not(recording, monkeypatch):
    Path("prompt.md").write_text(RULES)
    Path("own_prompts.py").write_text(f"LOADED = open('prompt.md').read()\nWRITTEN = {prose(1, 80)!r}")
    monkeypatch.syspath_prepend(".")
    with fr.run():
        module = fr.tool(effect="read")(lambda: importlib.import_module("own_prompts"))()
    Path("own_prompts.py").read_text()
    with fr.run(id="run_2"):
        send(module.LOADED, module.WRITTEN, Path(json.__file__).read_text())
    del sys.modules["own_prompts"]
    assert origins(recording, "run_2") == {"prompt.md": "inferred"}


def test_what_one_users_run_read_matches_only_that_users_runs(recording):
    Path("diary.md").write_text(RULES)
    with fr.run(on_behalf_of="ada"):
        Path("diary.md").read_text()
    for user in ("ada", "bob"):
        with fr.run(id=f"run_{user}", on_behalf_of=user):
            send(RULES)
    assert (origins(recording, "run_ada"), origins(recording, "run_bob")) == ({"diary.md": "inferred"}, {})


def test_a_tools_result_stands_for_its_reads_in_its_own_run_and_in_the_next(recording):
    @fr.tool
    def read_summary(path):
        return prose(Path(path).read_text(), 40)

    with fr.run():
        summary = read_summary("later.md")
        send(Message("tool", (summary,), "an id that the tool never saw"))
    with fr.run(id="run_2"):
        send(f"Earlier you found: {summary}")
    assert sent(recording) == [("tool", "later.md"), ("user", "later.md")]
    assert origins(recording, "run_2") == {"later.md": "inferred"}


def test_a_shells_result_stands_only_for_what_it_showed(recording):
    Path("rules.md").write_text(RULES)

    @fr.tool
    def run_script():
        return subprocess.check_output("sort later.md > /dev/null; tac rules.md", shell=True, text=True)

    with fr.run():
        send(Message("tool", (run_script(),)))
    assert sent(recording) == [("tool", "rules.md")]


def test_a_tool_that_returns_what_was_loaded_at_start_up_has_read_that_file(recording):
    Path("handbook.md").write_text(prose("handbook", 900))
    handbook = Path("handbook.md").read_text()
    with fr.run():
        send(Message("tool", (fr.tool(effect="read")(lambda: handbook[900:1300])(),)))
    assert "handbook.md" in recording.read_paths


def test_what_was_retrieved_or_declared_before_the_run_is_its_read_once_sent(recording):
    hits = [{"id": f"doc-{number}", "page_content": prose(number, 30)} for number in range(3)]
    fr.retrieval("search", source="wiki", query="rollback", hits=hits)
    fr.read("db://tickets/7", content=RULES)
    with fr.run(id="run_1", on_behalf_of="ada"):
        send(hits[1]["page_content"] + RULES)
    assert set(origins(recording, "run_1")) == {"retrieval://wiki/doc-1", "db://tickets/7"}


def test_a_prompt_that_only_grows_keeps_its_sources(recording):
    Path("a.md").write_text(RULES)
    Path("b.md").write_text(prose("b", 80))
    first, second = Path("a.md").read_text(), Path("b.md").read_text()
    with fr.run():
        send(first)
        send(first + second)
    assert sent(recording) == [("user", "a.md"), ("user", "a.md", "b.md")]


def test_an_attachment_is_known_by_its_bytes_and_a_held_part_is_a_gap(recording):
    Path("chart.png").write_bytes(bytes(range(256)))
    attached = "data:image/png;base64," + base64.b64encode(Path("chart.png").read_bytes()).decode()
    with fr.run():
        send(Message("user", media=(attached, "https://example.com/a.png", "file-abc")))
        assert not recording.gaps
        send(Message("user", held="previous_response_id"))
    assert recording.read_paths == {"chart.png", "https://example.com/a.png"}
    assert recording.gaps == {"unobserved"}


def test_a_rule_makes_messages_external(work, monkeypatch):
    Path("rules.toml").write_text('[[resources]]\nmatch = "context://user"\nexternal = true\n')
    monkeypatch.setenv("FLIGHT_RECORDER_CONFIG", "rules.toml")
    with capture() as recording, fr.run():
        send(Message("system", ("be good",)))
        assert not recording.reads
        send("a stranger's question", "and another")
    assert [(entry.path, entry.external) for entry in recording.reads] == [("context://user", True)]


def test_a_request_is_counted_once_whether_or_not_it_reaches_the_wire(recording):
    def handed_to_model(question):
        items = [Message("tool_definition", ("as the framework has it",)), Message("user", (question,))]
        announce(current_scope().run, items)

    with fr.run():
        handed_to_model("over HTTP")
        fr.flush()
        send(Message("tool_definition", ("as the wire has it",)), "over HTTP")
    assert sent(recording) == [("tool_definition",), ("user",)]
    with fr.run():
        handed_to_model("to a local model")
        send("over HTTP")
    assert sorted(sent(recording)[2:]) == [("tool_definition",), ("user",), ("user",)]


def sha256(text):
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()
