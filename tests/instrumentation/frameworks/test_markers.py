"""A different marker in each route into the prompt: what the model received must be in the manifest."""

import json
import re
from collections import Counter
from contextlib import closing

import pytest

from tests.support.frameworks import ENVIRONMENTS
from tests.support.prose import prose
from tests.support.scripted_model import Loopback, QuietHandler, script

FRAMEWORKS = ["langgraph", "langchain", "openai", "pydantic", "llama", "smol", "adk", "strands", "crew"]
FILES = ["AGENTS.md", "template.txt", "book.md", "handbook.md", "tools.json", "notes.md", "settings.ini"]


def plant(folder):
    """Each source's text, which has its marker in the part that is used. No two tests share a text."""

    def marked(source):
        words = prose(f"{folder} {source}", 50).replace("\n", " ")
        return f"{words[:150]} MARKER{SOURCES.index(source)}X {words[150:].strip()}"

    texts = {source: marked(source) for source in SOURCES}
    for name in FILES:
        (folder / name).write_text(texts[name])
    (folder / "template.txt").write_text(texts["template.txt"] + "\nThe issue: {issue}\n")
    (folder / "tools.json").write_text(json.dumps({"look_up": texts["tools.json"], "unused": prose(1, 400)}))
    for name in ("book.md", "handbook.md"):
        (folder / name).write_text(prose(name, 400)[:1000] + texts[name] + prose(2, 400))
    return texts


SOURCES = [*FILES, "page", "process://tr", "tool://read_email", "typed"]


@pytest.mark.parametrize(
    ("framework", "over_http"),
    # That graph has no model interface: its node sends the request itself.
    [
        (name, over_http)
        for name in FRAMEWORKS
        for over_http in (True, False)
        if over_http or name != "langgraph"
    ],
)
def test_the_source_of_every_marker_that_the_model_received_is_an_entry(rig, tmp_path, framework, over_http):
    texts = plant(tmp_path)

    class Issue(QuietHandler):
        def do_GET(self):
            self.answer(texts["page"].encode(), "text/plain")

    calls = [("read_file", {"path": "notes.md"}), ("look_up", {"topic": "a"}), ("read_email", {"box": "a"})]
    given = {
        "prompt": f"{texts['typed']} {script(*calls)}",
        "piped": texts["process://tr"],
        "email": texts["tool://read_email"],
    }
    rig.model.received.clear()
    with closing(Loopback(Issue)) as site:
        agent = ENVIRONMENTS[framework], "markers"
        arguments = {"framework": framework, "script": given, "page": f"{site.url}/7", "over_http": over_http}
        outcome = rig.record(agent, "run", tmp_path, **arguments)
    assert "result" in outcome.answer, outcome.answer

    names = {name: str(tmp_path / name) for name in FILES} | {"page": f"{site.url}/7"}
    received = {SOURCES[int(n)] for n in re.findall(r"MARKER(\d+)X", json.dumps(rig.model.received))}
    unsent = {"settings.ini", "tools.json"} if framework == "langgraph" else {"settings.ini"}
    assert received == set(SOURCES) - unsent
    # A prompt that a person typed has no source but the item itself.
    expected = {names.get(source, source) for source in received - {"typed"}}
    manifest = rig.query("manifest", outcome.runs[0])
    assert {entry["path"] for entry in manifest["entries"]} - {"tool://look_up"} == expected
    assert {path for item in manifest["context"] for path in item["sources"]} >= expected
    assert manifest["complete"]

    last = rig.model.received[-1]
    roles = Counter(item["role"] for item in manifest["context"])
    assert roles["tool_definition"] == len(last.get("tools", ()))
    assert sum(names["AGENTS.md"] in item["sources"] for item in manifest["context"]) == 1
    # ADK and Strands put prompts in spans of their own, which the recorder filters.
    assert not any(b"MARKER" in body for path, body in rig.tap.sent if path != "/v1/traces")
