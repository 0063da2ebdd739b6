"""`hooks install`, `uninstall` and `doctor`, on settings files as people keep them."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flight_recorder_client.hooks.json_text import JsonText
from flight_recorder_processor.doctor import agent_hooks
from tests.support.cli import cli
from tests.support.environment import free_port
from tests.support.hooked_sessions import FILES, HookedSession
from tests.support.server import ADMIN_TOKEN
from tests.support.work_tree import make_work_tree

THEIRS = {"matcher": "Bash", "hooks": [{"type": "command", "command": "echo // é"}]}
SETTINGS = {"model": "x", "hooks": {"PreToolUse": [THEIRS], "Notification": [THEIRS]}, "z": [1.50]}
CLEAN = json.dumps(SETTINGS, indent=2, ensure_ascii=False) + "\n"
COMMENTED = '// a\n{\n\t"a": 1, /* why */\n\t"hooks": {\n\t\t"AfterTool": [{} // b\n\t\t]\n\t} // c\n}'


@pytest.fixture
def install(home, hooks_server):
    return lambda *arguments, **options: cli(
        "hooks", "install", "--url", hooks_server.url, *arguments, **options
    )


def saved(home, agent, content):
    file = home / FILES[agent]
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(content)
    return file


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        json.dumps(SETTINGS).encode(),
        json.dumps(SETTINGS, indent="\t").encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
    ],
    ids=["clean", "crlf", "one line", "tabs", "bom", "utf-16"],
)
def test_it_keeps_the_rest_can_be_repeated_and_is_undone(install, home, content):
    file = saved(home, "claude-code", content)
    assert install("claude-code", "--json").json["changed"]
    merged = json.loads(file.read_text())
    assert (merged["model"], merged["hooks"]["PreToolUse"][0], len(merged["hooks"]["PreToolUse"])) == (
        "x",
        THEIRS,
        3,
    )
    assert not install("claude-code", "--intent", "spool", "--json").json["changed"]
    assert cli("hooks", "uninstall", "claude-code", "--json").json["removed"]
    assert file.read_bytes() == content.decode(json.detect_encoding(content)).encode()


def test_comments_stay_where_the_agent_allows_them(install, home):
    file = saved(home, "gemini", COMMENTED.encode())
    install("gemini")
    assert len(JsonText(file.read_text()).value["hooks"]["AfterTool"]) == 2
    cli("hooks", "uninstall", "gemini")
    assert file.read_text() == COMMENTED


@given(
    st.dictionaries(st.text(), st.lists(st.text() | st.none()), min_size=1),
    st.sampled_from([None, 2]),
    st.data(),
)
def test_any_member_can_be_removed(document, indent, data):
    text, key = JsonText(json.dumps(document, indent=indent)), data.draw(st.sampled_from(list(document)))
    text.add([key], "new")
    assert text.value[key] == [*document.pop(key), "new"]
    text.remove([key])
    assert text.value == document


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"a": 1,\n}', "line 2"),
        (b"[]", "a JSON object"),
        (b'{"hooks": {"Stop": {}}}', "a list"),
        (b'{"a": "\xe9"}', "UTF-8"),
        (b"// mine\n{}", "has comments"),
    ],
)
def test_a_file_that_the_agent_cannot_read_is_left_alone(install, home, content, cause):
    file, refused = saved(home, "codex", content), install("codex")
    assert (refused.code, file.read_bytes()) == (2, content)
    assert cause in refused.stderr
    assert str(file) in refused.stderr


def test_a_link_stays_a_link_and_a_moved_python_is_replaced(install, home):
    (real := home / "dotfiles.json").touch(0o640)
    (home / ".codex").mkdir()
    (home / FILES["codex"]).symlink_to(real)
    install("codex")
    fresh = json.loads(real.read_text())
    real.write_text(real.read_text().replace(" -I -m", "-old -I -m"))
    install("codex")
    assert (json.loads(real.read_text()), real.stat().st_mode & 0o777) == (fresh, 0o640)


def test_it_fails_unless_the_recorder_answers(home, tmp_path):
    for where in (("--url", f"http://127.0.0.1:{free_port()}"), ("--data", tmp_path / "nothing")):
        assert cli("hooks", "install", "codex", *where).code != 0
    assert not (home / ".codex").exists()


def test_a_project_gets_no_token_and_the_person_is_told_what_follows(install, home, tmp_path, hooks_server):
    work = make_work_tree(tmp_path / "work")
    said = install("codex", "--scope", "project", "--token", ADMIN_TOKEN, cwd=work / "docs").stdout
    for words in ("now needs that recorder", "hooks uninstall codex --scope project", "trust the hooks"):
        assert words in said
    assert not re.search(f"{ADMIN_TOKEN}|{hooks_server.url}", (work / FILES["codex"]).read_text())
    (private,) = home.rglob("*.json")
    assert (ADMIN_TOKEN in private.read_text(), private.stat().st_mode & 0o777) == (True, 0o600)
    assert "--scope project removes those" in cli("hooks", "uninstall", "codex", cwd=work).stdout
    cli("hooks", "uninstall", "codex", "--scope", "project", cwd=work)
    assert not private.exists()
    assert not (work / FILES["codex"]).exists()


def test_doctor_follows_the_hooks_from_missing_to_heard(install, home, tmp_path, monkeypatch):
    def diagnosis():
        (check,) = [each for each in agent_hooks.checks() if each.name == "codex hooks"]
        return f"{check.level}: {check.detail}"

    file = saved(home, "codex", b"")
    assert re.match("warning: .* not installed", diagnosis())
    install("codex")
    assert re.match("warning: .* not trusted", diagnosis())
    events = "session_start user_prompt_submit pre_tool_use post_tool_use subagent_stop stop session_end"
    keys = [*(f"{event}:0:0" for event in events.split()), "pre_tool_use:1:0"]
    trust = "".join(f'[hooks.state."{file}:{key}"]\ntrusted_hash = "sha256:0"\n' for key in keys)
    file.with_name("config.toml").write_text(trust)
    assert re.match("warning: .* never been heard from", diagnosis())
    HookedSession("codex", home, tmp_path).send("SessionEnd")
    assert diagnosis().startswith("ok")
    monkeypatch.setenv("FLIGHT_RECORDER_URL", f"http://127.0.0.1:{free_port()}")
    assert diagnosis().startswith("problem: Every change is refused")
    file.write_text(file.read_text().replace('"PostToolUse"', '"Other"'))
    assert re.match("problem: Hooks are missing .* PostToolUse", diagnosis())
