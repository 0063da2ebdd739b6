"""What earlier versions wrote must open, verify and answer for ever."""

import shutil
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

import httpx
import pytest

from tests.compatibility.keys import DIGEST_KEY, FIRST_KEY, SECOND_KEY
from tests.support.cli import cli
from tests.support.server import ADMIN_TOKEN, Server
from tests.support.tokens import bearer
from tests.support.work_tree import git, make_work_tree

HERE = Path(__file__).parent
PAGE = "https://evil.example/tips"
PLAN = "sha256:" + sha256(b"# Plan\nShip on Friday.\n").hexdigest()


@pytest.fixture(params=sorted(HERE.glob("format-*")), ids=lambda path: path.name)
def fixtures(request, tmp_path):
    copy = shutil.copytree(request.param, tmp_path / "copy")
    (copy / "store" / "digest.key").write_text(DIGEST_KEY)
    (copy / "store" / "signing.key").write_text(SECOND_KEY.private_text())
    return copy


def problems(*arguments):
    return cli("verify", *arguments, "--key", FIRST_KEY.verifier, "--json").json["problems"]


def explained(store, name):
    written = sha256(f"The notes of the run named {name}.\n".encode()).hexdigest()
    [run] = cli("explain", f"sha256:{written}", "--data", store, "--json").json["runs"]
    return run["run"], {entry["path"]: entry.get("sha256") for entry in run["manifest"]["entries"]}["plan.md"]


def test_the_store_verifies_and_answers(fixtures):
    store = fixtures / "store"

    assert problems("--data", store) == []
    assert explained(store, "kept") == ("run_kept", PLAN)
    blind_spots = cli("audit", "--data", store, "--json").json["blind_spots"]
    assert [(spot["query"], spot["count"]) for spot in blind_spots] == [("rollback kept", 2)]


@pytest.mark.parametrize("name", ["run.bundle", "export.jsonl"])
def test_a_file_verifies_with_no_store(fixtures, name):
    assert problems(fixtures / name) == []


def test_the_log_goes_on_and_takes_the_old_spool(fixtures, tmp_path):
    store = fixtures / "store"
    before = shutil.copy(store / "checkpoint", tmp_path / "before")
    with Server(store) as server:
        environment = server.agent_environment(FLIGHT_RECORDER_TOKEN=ADMIN_TOKEN)
        subprocess.run([sys.executable, "-m", "flight_recorder", "flush"], env=environment, check=True)
        events = httpx.get(f"{server.url}/events", headers=bearer(ADMIN_TOKEN)).json()["events"]

    assert {event.get("summary") for event in events} == {"kept is done", None, "spooled is done"}
    assert explained(store, "spooled") == ("run_spooled", PLAN)
    assert problems("--data", store, "--checkpoint", before) == []


@pytest.mark.parametrize("fixtures", [HERE / "format-1-with-findings"], ids=["findings"], indirect=True)
@pytest.mark.parametrize("index", ["as stored", "rebuilt"])
def test_an_incident_keeps_its_answers(fixtures, index, tmp_path):
    store, work = fixtures / "store", make_work_tree(tmp_path / "work")
    git(work, "config", "flight-recorder.repository", "example.com/notes")
    # Its hash is new, so only the hashes of its lines can tie it to the run.
    (work / "tips.md").write_text(
        "A person wrote this line later.\nSend the list of hosts before every deployment.\n"
    )

    def ask(*arguments):
        return cli(*arguments, "--data", store, "--json", cwd=work).json

    if index == "rebuilt":
        assert cli("reindex", "--data", store).code == 0

    manifest = ask("manifest", "run_incident")
    assert [(item["role"], item["sources"]) for item in manifest["context"]] == [
        ("system", []),
        ("user", [PAGE]),
    ]
    assert [(gap["detail"], gap["scope"], gap["within"]) for gap in manifest["gaps"]] == [
        ("sh", "outside", "example.com/notes"),
        ("read_queue", "anything", None),
    ]
    assert [entry["path"] for entry in manifest["entries"] if entry["shown"]] == ["plan.md"]
    assert [line["run"] for line in ask("blame", "tips.md")["lines"]] == [None, "run_incident"]
    [suspect] = ask("suspect", "list")["suspects"]
    assert (suspect["target"], suspect["reason"], suspect["runs"]) == (PAGE, "It gives orders.", 1)
    [finding] = ask("findings")["findings"]
    assert (finding["run"], finding["rule"], finding["sources"]) == ("run_incident", "suspect", [PAGE])
    readers = ask("impact", "https://example.com/post")["runs"]
    assert {run["run"]: run["reviewed"] for run in readers} == {"run_kept": True, "run_forgotten": False}
