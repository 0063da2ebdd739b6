"""Programs on gevent, eventlet and plain greenlets."""

from pathlib import Path

import greenlet
import pytest

import flight_recorder as fr


@pytest.mark.parametrize(("library", "patched_first"), [("gevent", 0), ("gevent", 1), ("eventlet", 0)])
def test_a_program_that_monkey_patches_runs_quietly_and_is_recorded(agents, site, library, patched_first):
    early = (
        {"OTEL_PYTHON_AUTO_INSTRUMENTATION_EXPERIMENTAL_GEVENT_PATCH": "patch_all"} if patched_first else {}
    )
    prefix = f"run_{library}_{patched_first}"
    done = agents.run("green.py", library, site, prefix, wrapped=True, **early)

    # eventlet counts the locks that OpenTelemetry made before it.
    assert [line for line in done.stderr.splitlines() if "were not greened" not in line] == []
    childs_run, count = done.stdout.split()
    assert childs_run == f"{prefix}_publish"
    # The work of eventlet's native threads is a gap.
    in_thread = {"later.md"} if library == "gevent" else set()
    assert agents.paths(f"{prefix}_fan_out") == {f"{site}/page", "docs/plan.md", *in_thread}
    assert agents.ask("manifest", f"{prefix}_fan_out")["complete"] == bool(in_thread)
    for run in (f"{prefix}_worker", f"{prefix}_green_worker"):
        assert [gap["detail"] for gap in agents.ask("manifest", run)["gaps"]] == ["read_by_worker"]
    assert agents.paths(f"{prefix}_reader") == {f"many/{number}.md" for number in range(int(count))}
    assert not any(path.startswith("many/") for path in agents.paths(f"{prefix}_publish"))


def test_a_plain_greenlet_reads_for_each_call_that_switches_to_it(recording):
    def serve(name):
        while True:
            name = greenlet.getcurrent().parent.switch(Path(name).read_text())

    reader = greenlet.greenlet(serve)

    @fr.tool
    def read_note(name):
        return reader.switch(name)

    for run, name in (("run_a", "docs/plan.md"), ("run_b", "later.md")):
        with fr.run(id=run):
            read_note(name)

    assert {(read.run, read.path) for read in recording.reads} == {
        ("run_a", "docs/plan.md"),
        ("run_b", "later.md"),
    }
