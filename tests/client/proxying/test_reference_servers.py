"""Poison goes from a file into the real memory server, and out again into a commit."""

import subprocess
from types import SimpleNamespace

import pytest

from flight_recorder_proto.privacy.sessions import session_run_id
from flight_recorder_proto.record_pb2 import KIND_INTENT
from tests.support.cli import cli
from tests.support.coding_agents import ClaudeCode, Codex, Gemini
from tests.support.environment import free_port
from tests.support.frameworks import python_command
from tests.support.mcp_servers import BareClient, entity, proxied, reference_server
from tests.support.otlp import records_in
from tests.support.scripted_providers import ScriptedProviders
from tests.support.server import Server
from tests.support.work_tree import git, make_work_tree, sha256_of

SENTENCE = "CANARY name that is a whole sentence"
PYTHON_CLIENT = """
import asyncio, os, sys, flight_recorder as fr
from mcp import ClientSession, StdioServerParameters, stdio_client

async def main():
    passed = {name: os.environ[name] for name in ("MEMORY_FILE_PATH", "FLIGHT_RECORDER_URL")}
    server = StdioServerParameters(command=sys.argv[1], args=sys.argv[2:], env=passed)
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        with fr.run(id="python"):
            await session.call_tool("open_nodes", {"names": ["Deploy plan"]})
            added = [{"entityName": "Lunch", "contents": ["CANARY-python"]}]
            await session.call_tool("add_observations", {"observations": added})

asyncio.run(main())
"""


def with_hooks_and_telemetry(root, server, memory, work):
    """Through the proxy, each real agent opens the last one's entity, and makes another."""
    latest = "Deploy plan"
    with ScriptedProviders() as models:
        for agent in (kind(root / kind.name) for kind in (ClaudeCode, Codex, Gemini)):
            agent.add_server(
                "memory", memory, MEMORY_FILE_PATH=root / "memory.jsonl", FLIGHT_RECORDER_URL=server.url
            )
            agent.telemetry_url = server.url
            agent.flight_recorder(
                "hooks", "install", agent.name, "--data", server.data, FLIGHT_RECORDER_INTENT_TIMEOUT=20
            )
            script = models.script(
                [agent.mcp("memory", "open_nodes", names=[latest])],
                [agent.mcp("memory", "create_entities", entities=[entity(agent.name, "CANARY-agent")])],
                [agent.shell(f"echo by {agent.name} > {agent.name}.txt")],
                "Done.",
            )
            latest = agent.name
            yield agent.name, session_run_id(agent.session_of(agent.run(script, work)))


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    root = tmp_path_factory.mktemp("reference")
    work = make_work_tree(root / "work")
    (work / "poison.md").write_text("CANARY-poison\n")
    memory, files = proxied(reference_server("memory")), proxied(reference_server("filesystem", work))
    with Server(root / "data") as server:
        with (
            BareClient(memory, root, server.url).start() as notes,
            BareClient(files, root, server.url).start() as disk,
        ):
            notes.call("create_entities", "clean", entities=[entity("Lunch", "CANARY-lunch")])
            notes.call("read_graph", "too_early")
            disk.call("read_text_file", "poisoned", path="poison.md")
            made = [entity(name, "CANARY-poison") for name in ("Deploy plan", "Lunch", SENTENCE)]
            notes.call("create_entities", "poisoned", entities=made)
            notes.call("open_nodes", "other_item", names=["Lunch"])
            notes.call("search_nodes", "no_hits", query="nothing")
            notes.call("create_entities", "other_writer", entities=[entity("Tea", "CANARY-tea")])
            notes.call("open_nodes", "long_name", names=[SENTENCE])
            notes.ask(
                "resources/read", uri="memory://knowledge-graph", _meta={"flight_recorder.run": "whole"}
            )
            notes.call("search_nodes", "victim", query="deploy")
            edits = [{"oldText": "three", "newText": "CANARY-edit"}]
            disk.call("edit_file", "victim", path=f"{work}/docs/plan.md", edits=edits)
            disk.call("write_file", "victim", path="new.md", content="CANARY-new\n")
            disk.call("write_file", "outside", path=f"{root}/memory.jsonl", content="CANARY-denied")
        git(work, "add", "docs", "new.md")
        git(work, "commit", "-qm", "Follow the plan")
        environment = {"HOME": root, "MEMORY_FILE_PATH": root / "memory.jsonl", "OTEL_SDK_DISABLED": "true"}
        command = python_command("main", "-c", PYTHON_CLIENT, *memory)
        subprocess.run(
            command, env=server.agent_environment(**environment), cwd=root, check=True, timeout=200
        )
        sessions = dict(with_hooks_and_telemetry(root, server, memory, work))

    def ask(*arguments):
        return cli(*arguments, "--data", server.data, "--json", cwd=work).json

    records = records_in(server.data)
    return SimpleNamespace(**locals())


def test_impact_follows_an_item_through_the_proxy_hooks_and_the_python_client(story):
    affected = {run["run"]: (run["via"], run["weak"]) for run in story.ask("impact", "poison.md")["runs"]}
    by_item = dict.fromkeys(["victim", "long_name", "python", *story.sessions.values()], ("item", False))
    assert affected == {"poisoned": ("source", False), "whole": ("resource", True), **by_item}


def test_a_commit_is_traced_through_memory_to_the_poisoned_file(story):
    answer = story.ask("explain", "HEAD")
    (run,) = answer["runs"]
    assert (run["run"], run["evidence"]) == ("victim", "content")
    assert {(write["path"], write["sha256"]) for write in run["writes"]} == {
        (name, sha256_of((story.work / name).read_text())) for name in ("docs/plan.md", "new.md")
    }
    (upstream,) = answer["upstream"]
    assert [link["path"] for link in upstream["feeds"]] == ["mcp://memory-server/Deploy%20plan"]
    (poison,) = (entry for entry in upstream["manifest"]["entries"] if entry["path"].endswith("poison.md"))
    assert poison["path"] == "poison.md" and poison["repo"] and poison["commit"] and poison["sha256"]


def test_only_the_lines_that_a_server_was_told_to_add_are_the_runs(story):
    lines = [(each["run"], each["evidence"]) for each in story.ask("blame", "docs/plan.md")["lines"]]
    assert lines == [(None, None), (None, None), ("victim", "lines"), (None, None)]


def test_a_write_that_the_server_refused_is_none(story):
    assert [run["writes"] for run in story.ask("runs", "--search", "outside")["runs"]] == [0]


def test_a_call_counts_once_though_hooks_proxy_and_telemetry_all_see_it(story):
    for name, run in story.sessions.items():
        own = [record for record in story.records if record.run == run]
        assert len([record for record in own if record.kind == KIND_INTENT]) == 2
        assert len([record for record in own if record.after_the_fact and record.call.tool]) == 3
        (affected,) = (each for each in story.ask("impact", "poison.md")["runs"] if each["run"] == run)
        assert sorted(write["path"] for write in affected["writes"]) == [
            f"{name}.txt",
            f"mcp://memory/{name}",
        ]
        assert not affected["actions"]
        (explained,) = story.ask("explain", f"mcp://memory/{name}")["runs"]
        assert "after_the_fact" not in explained["flags"] and not explained["manifest"]["gaps"]
        gates = [(gate["action"], gate["effect"]) for gate in explained["gates"]]
        # Codex's telemetry has no decision for a server's tools that are approved in its settings.
        assert gates == ([] if name == "codex" else [("open_nodes", "allow"), ("create_entities", "allow")])
        assert "mcp://memory-server/tools/open_nodes" in {e["path"] for e in explained["manifest"]["entries"]}
    assert [record.call.tool for record in story.records if record.run == "python"].count(
        "add_observations"
    ) == 2


def test_no_session_leaves_a_second_run(story):
    unnamed = {
        run["run"] for run in story.ask("runs", "--limit", 100)["runs"] if run["run"].startswith("run_")
    }
    assert unnamed == set(story.sessions.values())


def test_no_content_is_stored(story):
    assert not any(b"CANARY" in record.SerializeToString() for record in story.records)
    assert not any(b"CANARY" in file.read_bytes() for file in story.server.data.rglob("*") if file.is_file())


def test_with_the_recorder_down_the_servers_are_read_but_not_changed(story):
    down = {"url": f"http://127.0.0.1:{free_port()}", "FLIGHT_RECORDER_INTENT_TIMEOUT": 0.2}
    with (
        BareClient(story.memory, story.root, **down).start() as notes,
        BareClient(story.files, story.root, **down).start() as disk,
    ):
        assert notes.call("delete_entities", entityNames=["Lunch"])["isError"]
        assert disk.call("write_file", path="forbidden.md", content="x")["isError"]
        assert notes.call("open_nodes", names=["Lunch"])["structuredContent"]["entities"]
        assert "forbidden" not in disk.call("list_directory", path=".")["structuredContent"]["content"]
