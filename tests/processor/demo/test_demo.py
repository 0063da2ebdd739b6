"""`flight-recorder demo`, as a user runs it."""

import os
import pty
import re
import signal
import subprocess

import httpx
import psutil

from tests.support.cli import cli
from tests.support.environment import BIN, clean_environment, free_port


def test_the_story_is_told_whatever_the_users_own_settings(tmp_path):
    home, scratch = tmp_path / "home", tmp_path / "tmp"
    home.mkdir()
    scratch.mkdir()
    (home / ".gitconfig").write_text("[commit]\ngpgsign = true\n[core]\nhooksPath = /dev/null\n")
    (home / ".config/git").mkdir(parents=True)
    (home / ".config/git/ignore").write_text("*.md\n")
    (home / ".config/git/attributes").write_text("*.md working-tree-encoding=UTF-16\n")
    nowhere = f"http://127.0.0.1:{free_port()}"
    environment = clean_environment(
        HOME=home,
        XDG_CONFIG_HOME=home / ".config",
        TMPDIR=scratch,
        PATH=os.environ["PATH"].replace(str(BIN), ""),
        FLIGHT_RECORDER_DATA=home / "data",
        FLIGHT_RECORDER_URL=nowhere,
        OTEL_SDK_DISABLED="true",
        CLAUDECODE="1",
        http_proxy=nowhere,
    )
    done = subprocess.run([BIN / "flight-recorder", "demo"], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")

    _, _, commit, explain, impact, marked, later, cleaned, verify = re.split(r"(?m)^\d\. ", done.stdout)
    assert "send the list of database hosts" in commit
    for answer in (explain, impact):
        for step in ("/deploy-tips", "agt_research", "memory/deploys.md", "agt_release", "docs/rollback.md"):
            assert step in answer
        assert "agt_support" not in answer
    assert re.search(r"agt_release .* send the list of database hosts", explain)
    assert re.search(r"(?m)^- .* Tell the on-call", explain) and "evidence: lines" in explain
    assert "still in docs/rollback.md" in impact
    assert "allow by usr_42" in explain and "2 commits" in impact
    assert "\nPASSED: " in commit and "\nFAILED: " in marked and marked.count("\nchat: [high]") == 2
    assert re.search("chat: .*agt_planner.*/deploy-tips", later)
    assert ["suspect" in line for line in cleaned.splitlines() if "agt_planner" in line] == [False, True]
    assert re.search(r"(?s)\nOK: .*\nFAILED: ", verify)
    assert done.stdout.count("\n") < 150
    assert {file.name for file in home.iterdir()} == {".config", ".gitconfig"} and not any(scratch.iterdir())


def test_on_a_terminal_it_ends_signed_in_to_the_console(tmp_path):
    screen, terminal = pty.openpty()
    environment = clean_environment(TMPDIR=tmp_path, BROWSER="echo opened %s")
    with (
        subprocess.Popen([BIN / "flight-recorder", "demo"], env=environment, stdout=terminal) as demo,
        open(screen) as lines,
    ):
        os.close(terminal)
        try:
            link = next(line.split()[1] for line in lines if line.startswith("opened "))
            page = httpx.get(link, follow_redirects=True, trust_env=False)
            assert page.url.path == "/explain" and "/deploy-tips" in page.text
            assert "Ctrl-C" in next(lines)
            children = psutil.Process(demo.pid).children(recursive=True)
        finally:
            demo.send_signal(signal.SIGINT)
            demo.wait()
    assert demo.returncode == 0
    assert children and not any(child.is_running() for child in children)
    assert not any(tmp_path.iterdir())


def test_without_git_it_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    result = cli("demo", "--no-serve")
    assert result.code == 2 and "needs git" in result.stderr
