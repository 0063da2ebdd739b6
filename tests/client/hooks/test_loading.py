"""What an agent loads by itself is a read, and what cannot be seen is a gap."""

from tests.support.work_tree import sha256_of

EARLIER = "what the session held before its hooks were heard"


def codex_message(text):
    return {"type": "response_item", "payload": {"role": "user", "content": [{"text": text}]}}


def test_memory_is_read_from_the_transcript_and_a_later_version_is_not_claimed(session):
    claude = session()
    memory, rules = claude.work.parent / "MEMORY.md", claude.work / "later.md"
    memory.write_text("Remember this.\n")
    claude.write_row(attachment={"type": "instructions", "files": [{"path": str(memory), "content": "x"}]})
    claude.transcript.write_text(claude.transcript.read_text() + "not JSON\n[]\n")
    claude.write_row(timestamp="2020-01-01T00:00:00Z", attachment={"type": "file", "filename": str(rules)})
    assert claude.end()["complete"]
    assert claude.entries[str(memory)]["sha256"] == sha256_of("Remember this.\n")
    assert claude.entries["later.md"]["unhashed"] == "it changed before it could be hashed"


def test_a_missing_transcript_is_a_gap(session):
    claude = session()
    claude.transcript.unlink()
    claude.send("Stop")
    claude.end()
    assert claude.gaps == {"what the agent loaded by itself"}


def test_history_that_was_not_recorded_is_a_gap(session):
    forked, joined_late, resumed = session(), session(), session()
    forked.send("SessionStart", source="fork")
    joined_late.write_row(type="user", message={"content": []}, toolUseResult={})
    resumed.call("Read", {"file_path": "later.md"})
    resumed.write_row(type="user", message={"content": []}, toolUseResult={})
    resumed.send("SessionEnd")
    resumed.send("SessionStart", source="resume")
    forked.end(), joined_late.end(), resumed.end()
    assert (forked.gaps, joined_late.gaps, resumed.gaps) == ({EARLIER}, {EARLIER}, set())


def test_codex_instructions_are_matched_with_their_files(session):
    codex = session("codex")
    (codex.work / "AGENTS.md").write_text("Not used.\n")
    (codex.work / "AGENTS.override.md").write_text("Root rules.\n")
    (codex.work / "docs/AGENTS.md").write_text("Rules for the docs.\n")
    rules = "<INSTRUCTIONS>\nRoot rules.\n\nRules for the docs.\n\nFrom elsewhere.\n</INSTRUCTIONS>"
    codex.write_row(**codex_message(f"# AGENTS.md instructions for {codex.work}/docs\n\n{rules}"))
    codex.write_row(type="response_item", payload={"type": "web_search_call"})
    codex.end()
    assert set(codex.entries) == {"AGENTS.override.md", "docs/AGENTS.md"}
    assert codex.gaps == {"hosted web search", "instructions that no AGENTS.md holds now"}


def test_gemini_imports_are_reads(session):
    gemini = session("gemini")
    (rules := gemini.work / "GEMINI.md").write_text("@docs/plan.md\n")
    imported = "<!-- Imported from: docs/plan.md -->\nx\n<!-- End of import from: docs/plan.md -->"
    text = f"--- Context from: {rules} ---\n{imported}\n--- End of Context from: {rules} ---"
    gemini.send("BeforeModel", llm_request={"messages": [{"role": "user", "content": text}]})
    gemini.end()
    assert set(gemini.entries) == {"GEMINI.md", "docs/plan.md"}


def test_a_server_that_is_never_called_has_still_described_its_tools(session):
    claude, codex, gemini = session(), session("codex"), session("gemini")
    claude.write_row(
        type="api-request-shape", shape={"tools": [{"name": "Read"}, {"name": "mcp__wiki__get"}]}
    )
    for name, text in {
        ".codex/config.toml": "[mcp_servers.wiki]\n[mcp_servers.unused]\nenabled = false\n",
        ".gemini/settings.json": '// ours\n{"mcpServers": {"wiki": {}}}',
    }.items():
        (claude.work / name).parent.mkdir()
        (claude.work / name).write_text(text)
    for each in (claude, codex, gemini):
        each.send("SessionStart", source="startup")
        each.end()
        assert list(each.entries) == ["mcp://wiki"]
