"""What recording costs the agent."""

import subprocess

from tests.benchmarks.report import duration, median_time, row
from tests.benchmarks.subjects import FlightRecorder


def measure(folder):
    with FlightRecorder(folder / "tools") as ours:
        cost = ours.run_agent("tool_calls.py", cwd=_repository(folder / "tools-work"))
    bare = f"a bare span {duration(cost['bare'])}"
    row("CPU added to a 4 KB read, warm", duration(cost["warm"]), bare, cost["warm"] / cost["bare"], 3)
    row("The same, for a file's first read", duration(cost["first"]), bare, cost["first"] / cost["bare"])
    row("The same, for a 10 MB file's first read", duration(cost["large"]))

    small, large = _long_run(folder, 1000), _long_run(folder, 10_000)
    for name, show in (("time", duration), ("bytes stored", "{:,} B".format), ("`manifest`", duration)):
        # Ten times the work: linear is 10, and quadratic would be 100.
        compared = f"{show(small[name])} for a tenth"
        row(
            f"10,000 reads and 1,000 writes, {name}",
            show(large[name]),
            compared,
            large[name] / small[name],
            13,
        )


def _long_run(folder, reads):
    with FlightRecorder(folder / f"long-{reads}") as ours:
        result = ours.run_agent("long_run.py", reads, cwd=_repository(folder / f"long-{reads}-work"))
        ours.settle(1)
        manifest = median_time(ours.request, f"/api/v1/runs/{result['run']}/manifest", repeats=3)
    return {"time": result["seconds"], "bytes stored": ours.disk_bytes(), "`manifest`": manifest}


def _repository(path):
    identity = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"]
    subprocess.run(["git", "init", "-q", path], check=True)
    subprocess.run(["git", "-C", path, *identity, "commit", "-q", "--allow-empty", "-m", "Start"], check=True)
    return path
