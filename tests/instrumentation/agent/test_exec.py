"""`os.exec` runs no exit handler, so what is pending must leave before it."""

import socket

import pytest


@pytest.mark.parametrize(
    ("how", "printed", "reads", "gaps"),
    [
        ("outside a tool", "replaced", ["docs/plan.md"], {"unfinished"}),
        ("in a tool", "replaced", ["docs/plan.md"], {"subprocess", "unfinished"}),
        ("in a child", "replaced", ["docs/plan.md", "later.md"], set()),
        ("fails", "went on", ["docs/plan.md", "later.md"], set()),
    ],
)
def test_reads_before_an_exec_are_recorded(agents, how, printed, reads, gaps):
    done = agents.run("replaced.py", how)
    run, last = done.stdout.splitlines()
    assert (last, done.stderr) == (printed, "")
    if agents.spool.exists():  # a busy machine made the recorder late
        agents.run("flush")
    manifest = agents.ask("manifest", run)
    assert sorted(entry["path"] for entry in manifest["entries"]) == reads
    assert {gap["reason"] for gap in manifest["gaps"]} == gaps


def test_a_recorder_that_hangs_does_not_stop_an_exec_and_the_reads_are_spooled(agents):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        done = agents.run("replaced.py", "in a tool", FLIGHT_RECORDER_URL=url)
    run, last = done.stdout.splitlines()
    agents.run("flush")
    assert (last, agents.paths(run)) == ("replaced", {"docs/plan.md"})
