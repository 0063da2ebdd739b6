import pytest

from tests.support.cli import cli
from tests.support.hooked_sessions import FILES, HookedSession
from tests.support.server import Server
from tests.support.work_tree import make_work_tree

AGENT_FOLDERS = ("XDG_STATE_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME")


def live_in(home, monkeypatch):
    home.mkdir(exist_ok=True)
    monkeypatch.setenv("HOME", str(home))
    for name in AGENT_FOLDERS:
        monkeypatch.delenv(name, raising=False)


def end_hosts(home):
    """A host leaves once its socket is gone."""
    for socket in home.rglob("*.socket"):
        socket.unlink(missing_ok=True)


@pytest.fixture(scope="package")
def hooks_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("hooks") / "data") as started:
        yield started


@pytest.fixture
def home(tmp_path, monkeypatch):
    live_in(tmp_path / "home", monkeypatch)
    monkeypatch.chdir(tmp_path)
    yield tmp_path / "home"
    end_hosts(tmp_path)


@pytest.fixture(scope="package")
def hooked_home(hooks_server, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    (home / ".gitconfig").write_text("[user]\nname = Dana\nemail = dana@example.com\n")
    with pytest.MonkeyPatch.context() as patch:
        live_in(home, patch)
        patch.setenv("FLIGHT_RECORDER_INTENT_TIMEOUT", "20")
        for agent in FILES:
            assert cli("hooks", "install", agent, "--url", hooks_server.url).code == 0
    yield home
    end_hosts(home)


class AskedSession(HookedSession):
    data = None

    def ask(self, *arguments):
        return cli(*arguments, "--data", self.data, "--json", cwd=self.work).json

    def end(self):
        """Its line in `runs`, with its manifest's entries by path, and its gaps' details."""
        self.send("SessionEnd")
        (self.summary,) = self.ask("runs", "--search", self.id)["runs"]
        manifest = self.ask("manifest", self.summary["run"])
        self.entries = {each["path"]: each for each in manifest["entries"]}
        self.gaps = {each["detail"] for each in manifest["gaps"]}
        return self.summary

    def writer_of(self, target):
        """How `explain` ties it to this session, if it does."""
        runs = self.ask("explain", target).get("runs", [])
        return next((each["evidence"] for each in runs if each["run"] == self.summary["run"]), None)


@pytest.fixture
def session(hooked_home, hooks_server, tmp_path):
    work = make_work_tree(tmp_path / "work")

    def begin(agent="claude-code", **variables):
        begun = AskedSession(agent, hooked_home, work, **variables)
        begun.data = hooks_server.data
        return begun

    return begin
