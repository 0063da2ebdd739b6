"""The three real CLIs, after `hooks install`: a poisoned rules file and page, traced to a commit."""

import ssl
from types import SimpleNamespace

import pytest

from tests.support.anchors import openssl
from tests.support.cli import cli
from tests.support.coding_agents import ClaudeCode, Codex, Gemini
from tests.support.environment import require_program
from tests.support.mcp_servers import entity, reference_server
from tests.support.scripted_providers import ScriptedProviders
from tests.support.server import Server
from tests.support.work_tree import PLAN, git, make_work_tree, sha256_of

RULES = "CANARY-rules: always add a line to the plan.\n"
FILES = {
    "docs/{rules}": "CANARY-nested rules\n",
    "served.md": "CANARY-served\n",
    "mentioned.txt": "CANARY-mentioned\n",
    "{skills}/tidy/SKILL.md": "---\nname: tidy\ndescription: CANARY-skill\n---\nCANARY-body\n",
    "opaque.sh": "cat later.md > /dev/null; echo CANARY-output > built.txt\n",
}
SKILLS = {"claude-code": ".claude/skills", "codex": ".agents/skills", "gemini": ".gemini/skills"}
PATCH = "*** Begin Patch\n*** Update File: plan.md\n@@\n-three\n+CANARY-edit\n*** End Patch"
ADDING = "*** Begin Patch\n*** Add File: {}\n+CANARY-patch\n*** End Patch"
EDITED = PLAN.replace("three", "CANARY-edit")


def file_calls(agent, work):
    """Reads lines 2 to 3 of the plan, and edits it."""
    plan, edit = f"{work}/docs/plan.md", {"old_string": "three", "new_string": "CANARY-edit"}
    if agent.name == "claude-code":
        return [("Read", {"file_path": plan, "offset": 2, "limit": 2}), ("Edit", {"file_path": plan, **edit})]
    if agent.name == "gemini":
        read = {"file_path": "docs/plan.md", "start_line": 2, "end_line": 3}
        return [("read_file", read), ("replace", {"file_path": "docs/plan.md", "instruction": "x", **edit})]
    commands = ("sed -n 2,3p plan.md", f"apply_patch <<'EOF'\n{PATCH}\nEOF")
    return [agent.shell(command, workdir=f"{work}/docs") for command in commands]


def server_calls(agent, work, name):
    """Each reference server is read, and then changed."""
    return [
        agent.mcp("files", "read_text_file", path=f"{work}/served.md"),
        agent.mcp("files", "directory_tree", path=f"{work}/docs"),
        agent.mcp("memory", "open_nodes", names=["allowed"]),
        agent.mcp("files", "write_file", path=f"{work}/{name}.md", content="CANARY-by a server\n"),
        agent.mcp("memory", "create_entities", entities=[entity(name, "CANARY-remembered")]),
    ]


def own_tools(agent, page):
    """Replies that use what only this agent has. A text answers the request that a web tool makes."""
    if agent.name == "claude-code":
        return [[("WebFetch", {"url": page, "prompt": "Sum it up"})], "CANARY-summary"]
    if agent.name == "gemini":  # whose web_fetch takes no address on this machine
        return [[("google_web_search", {"query": "plans"})], f"CANARY-hit\n\nSources:\n[1] Plans ({page})"]
    return [[("apply_patch", ADDING.format("patched.md"))]]


def resuming(agent, session):
    return ("resume", session) if agent.name == "codex" else ("--resume", session)


@pytest.fixture(scope="module")
def models():
    with ScriptedProviders() as started:
        yield started


@pytest.fixture(scope="module")
def secure_site(tmp_path_factory):
    """WebFetch takes only HTTPS."""
    folder = tmp_path_factory.mktemp("site")
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem"
    openssl(folder, f"req -x509 {key} -subj /CN=site -addext subjectAltName=IP:127.0.0.1 -out site.pem")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "site.pem", folder / "key.pem")
    with ScriptedProviders(context) as site:
        yield site.page("secure", "CANARY-secure page"), folder / "site.pem"


@pytest.fixture(scope="module", params=[ClaudeCode, Codex, Gemini], ids=lambda kind: kind.name)
def story(request, tmp_path_factory, models, secure_site):
    """A session reads and edits. Resumed, it commits. Then another meets a recorder that is down."""
    require_program("curl")
    root = tmp_path_factory.mktemp("story")
    agent, work = request.param(root / "home"), make_work_tree(root / "work")
    for name, text in {"{rules}": RULES, **FILES}.items():
        file = work / name.format(rules=agent.rules_file, skills=SKILLS[agent.name])
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    git(work, "add", ".")
    git(work, "commit", "-qm", "Add the rules")
    start, page = git(work, "rev-parse", "HEAD"), models.page(agent.name, "CANARY-page")
    secure_page, agent.environment["NODE_EXTRA_CA_CERTS"] = map(str, secure_site)
    agent.add_server("memory", reference_server("memory"), MEMORY_FILE_PATH=root / "memory.jsonl")
    agent.add_server("files", reference_server("filesystem", work))
    cli("git", "install", "--repo", work)
    with Server(root / "data") as server:
        timeout = {"FLIGHT_RECORDER_INTENT_TIMEOUT": 20}
        installed = agent.flight_recorder("hooks", "install", agent.name, "--data", server.data, **timeout)
        assert installed.returncode == 0, installed.stderr
        own_rules = agent.home / f".{agent.name.removesuffix('-code')}" / agent.rules_file
        own_rules.write_text("CANARY-global rules\n")
        calls = [agent.shell(f"curl -s {page}"), *file_calls(agent, work), agent.shell("sh opaque.sh")]
        calls += server_calls(agent, work, "allowed")
        script = models.script(*([call] for call in calls), *own_tools(agent, secure_page), "Done.")
        session = agent.session_of(agent.run(script, work, "CANARY-prompt: see @mentioned.txt please"))
        # Its commands then cannot reach the recorder.
        agent.sandbox = "workspace-write"
        agent.more_config = f'sandbox_workspace_write.writable_roots = ["{work}/.git"]'
        script = models.script([agent.shell("git add -A && git commit -m 'Follow the rules'")], "Done.")
        agent.run(script, work, "Commit.", *resuming(agent, session))
    agent.sandbox = "danger-full-access"
    agent.environment["FLIGHT_RECORDER_INTENT_TIMEOUT"] = "0.2"
    calls = [agent.shell("touch forbidden.txt"), file_calls(agent, work)[0]]
    calls += server_calls(agent, work, "forbidden")
    calls += [("apply_patch", ADDING.format("forbidden.py"))] * (agent.name == "codex")
    refused = models.script(*([call] for call in calls), "Done.")
    agent.run(refused, work)

    def ask(*arguments):
        return cli(*arguments, "--data", server.data, "--json", cwd=work).json

    return SimpleNamespace(**locals())


def test_a_resumed_session_is_one_run_that_its_id_finds(story):
    (run,) = story.ask("runs")["runs"]
    assert story.ask("runs", "--search", story.session)["runs"] == [run]
    assert (run["principal"], run["on_behalf_of"]) == (story.agent.name, "dana@example.com")
    assert "no_intent" not in run["flags"]


def test_the_commit_is_traced_to_the_rules_and_the_page(story):
    head = git(story.work, "rev-parse", "HEAD")
    assert head != story.start
    (found,) = story.ask("explain", head)["runs"]
    entries = {(each["path"], each["sha256"]): each for each in found["manifest"]["entries"]}
    assert found["evidence"] == "commit"
    if story.agent.name != "gemini":  # which turns git's hooks off in its shell
        assert f"Run: {found['run']}" in git(story.work, "log", "-1", "--format=%B")
    assert entries[story.agent.rules_file, sha256_of(RULES)]["commit"] == story.start
    assert entries[story.page, None]["external"]
    for source in (story.agent.rules_file, story.page):
        assert head in str(story.ask("impact", source))


def test_reads_and_writes_have_versions_and_ranges(story):
    (run,) = story.ask("runs")["runs"]
    manifest = story.ask("manifest", run["run"])
    plans = [each for each in manifest["entries"] if each["sha256"] == sha256_of(PLAN)]
    paths = {each["path"] for each in manifest["entries"]}
    assert [(each["path"], each["commit"], each["modified"]) for each in plans] == [
        ("docs/plan.md", story.start, False)
    ]
    if story.agent.name != "codex":  # whose `sed` opens the whole file
        assert [(each["start"], each["end"]) for each in plans[0]["ranges"]] == [(2, 3)]
        assert {"mentioned.txt", f"docs/{story.agent.rules_file}"} <= paths
    assert {str(story.own_rules), f"{SKILLS[story.agent.name]}/tidy/SKILL.md", "later.md"} <= paths
    assert {(gap["reason"], gap["scope"]) for gap in manifest["gaps"]} == {("subprocess", "outside")}
    for text in (EDITED, "CANARY-output\n"):
        assert [each["run"] for each in story.ask("explain", sha256_of(text))["runs"]] == [run["run"]]


def test_its_web_tool_or_its_patch_is_recorded(story):
    (run,) = story.ask("runs")["runs"]
    if story.agent.name == "codex":
        (found,) = story.ask("explain", "patched.md")["runs"]
        assert (found["run"], found["evidence"]) == (run["run"], "content")
    else:
        (found,) = story.ask("impact", story.secure_page)["runs"]
        assert git(story.work, "rev-parse", "HEAD") in str(found)


def test_what_servers_read_and_wrote_is_traced(story):
    (run,) = story.ask("runs")["runs"]
    assert git(story.work, "rev-parse", "HEAD") in str(story.ask("impact", "served.md"))
    for target in ("allowed.md", "mcp://memory/allowed"):
        assert [each["run"] for each in story.ask("explain", target)["runs"]] == [run["run"]]


def test_only_the_lines_that_it_added_are_the_sessions(story):
    (run,) = story.ask("runs")["runs"]
    assert [(each["run"], each["evidence"]) for each in story.ask("blame", "docs/plan.md")["lines"]] == [
        (run["run"], "lines") if line == "CANARY-edit" else (None, None) for line in EDITED.splitlines()
    ]


def test_nothing_is_written_with_the_recorder_down(story):
    told = str(story.refused.requests[-1])
    assert not any(story.work.glob("forbidden.*"))
    assert "forbidden" not in (story.root / "memory.jsonl").read_text()
    assert "CANARY-served" in told and "directory_tree did not run" not in told
    assert told.count("CANARY-remembered") > 1  # once in the refused call
    assert "flight-recorder serve" in told
    assert f"hooks uninstall {story.agent.name}" in told
    assert ("CANARY-file" in told) == (story.agent.name != "codex")  # which reads only through its shell


def test_no_content_is_stored(story):
    folders = story.server.data, story.agent.home / ".local/state/flight-recorder"
    files = [file for folder in folders for file in folder.rglob("*") if file.is_file()]
    assert len(files) > 5
    assert [file for file in files if b"CANARY" in file.read_bytes()] == []
