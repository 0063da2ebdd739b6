"""What the recorder answers about the context of a real process."""

import json
import subprocess
import sys
from contextlib import closing

from tests.instrumentation.agent.conftest import PROGRAMS
from tests.support.cli import cli
from tests.support.environment import wait_for
from tests.support.prose import prose
from tests.support.scripted_model import ScriptedModel, script

RULES, TASK = prose("rules", 60), f"{prose('task', 60)} {script()}"


def run_prompted(agents, name, *models):
    files = {
        "rules.md": RULES,
        "tone.txt": "be brief",
        "settings.ini": prose(1, 60),
        "manual.pdf": "%PDF-1.7 " * 9,
    }
    for file, text in files.items():
        (agents.work / f"{name}-{file}").write_text(text)
    command = [sys.executable, PROGRAMS / "prompted.py", name, *models]
    subprocess.run(command, cwd=agents.work, env=agents.environment(), input=TASK, text=True, check=True)
    return [f"run_{name}_1", f"run_{name}_2"]


def impact(agents, target):
    """The runs that read it, and those that only may have."""
    answer = agents.ask("impact", target)
    preloaded = [each["run"] for each in answer["unknown"] if each["reason"] == "preloaded"]
    return sorted(run["run"] for run in answer["runs"]), sorted(preloaded)


def test_what_was_sent_is_read_what_was_not_is_clear_and_the_rest_is_unknown(agents):
    with closing(ScriptedModel()) as model:
        runs = run_prompted(agents, "asks", model.url)

    assert impact(agents, "asks-rules.md") == impact(agents, "process://stdin") == (runs, [])
    assert impact(agents, "asks-settings.ini") == ([], [])
    assert impact(agents, "asks-tone.txt") == impact(agents, "asks-manual.pdf") == ([], runs)
    listed = [
        len(each.get("files", ()))
        for run in runs
        for r in agents.records(run)
        for each in r.get("preloads", ())
    ]
    assert listed == [2, 0]

    manifest = agents.ask("manifest", runs[0])
    assert manifest["complete"]
    assert [(item["role"], item["length"], item["sources"]) for item in manifest["context"]] == [
        ("system", len(RULES + "be brief"), ["asks-rules.md"]),
        ("user", len(TASK), ["process://stdin"]),
        ("user", len("CANARY-typed"), []),
    ]
    assert manifest["context"] == agents.ask("manifest", runs[1])["context"]
    before_the_request = agents.ask("explain", "asks-1.md")["runs"][0]["manifest"]
    assert (before_the_request["entries"], before_the_request["context"]) == ([], [])

    data = "--data", agents.server.data
    assert "of unknown origin: 1 user message" in cli("manifest", runs[0], *data).stdout
    assert (
        "process://stdin" in cli("manifest", runs[0], "--all", *data).stdout.partition("sent to a model")[2]
    )
    [item, *_] = [item for record in agents.records(runs[0]) for item in record.get("context", ())]
    assert set(item["digest"]) == {"hmac", "key_id", "length"}

    wait_for(lambda: agents.ask("manifest", runs[0])["seal"], "the seal")
    exported = cli("export", "--format", "ocsf", "--kind", "manifest", "--run", runs[0], *data).stdout
    assert json.loads(exported.splitlines()[-1])["unmapped"]["context"] == manifest["context"]
    assert cli("verify", *data).code == 0


def test_with_no_request_in_sight_any_file_from_start_up_may_have_been_sent(agents):
    runs = run_prompted(agents, "silent")

    assert impact(agents, "silent-rules.md") == impact(agents, "silent-settings.ini") == ([], runs)
    manifest = agents.ask("manifest", runs[0])
    assert (manifest["complete"], manifest["entries"]) == (True, [])


def test_the_manifest_prints_the_keyed_digest_of_a_tools_result(agents):
    source = (
        "import flight_recorder as fr\n"
        "with fr.run(id='run_digest'): fr.tool(lambda: 'sunny', name='get_weather')()"
    )
    subprocess.run([sys.executable, "-c", source], env=agents.environment(), check=True)
    (entry,) = agents.ask("manifest", "run_digest")["entries"]
    printed = cli("manifest", "run_digest", "--data", agents.server.data).stdout
    assert f"result {entry['result_digest'][:19]}" in printed
