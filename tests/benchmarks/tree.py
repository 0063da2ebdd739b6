"""What watching the work tree adds to a shell call."""

import subprocess

from tests.benchmarks.report import duration, median_time, row
from tests.benchmarks.subjects import FlightRecorder
from tests.support.work_tree import git

FILES_IN_FOLDER, SEARCHED_FILES = 20, 5000


def measure(folder):
    small, large = _repository(folder / "small", 20), _repository(folder / "large", 50_000)
    status = median_time(git, large, "status", repeats=7)
    search = "grep -r needle searched"
    with FlightRecorder(folder / "recorder") as ours:
        few, many = (ours.run_agent("shell_calls.py", 15, "echo", cwd=tree) for tree in (small, large))
        searching = ours.run_agent("shell_calls.py", 1, search, cwd=large)
    bare = median_time(lambda: subprocess.run(search, shell=True, cwd=large, capture_output=True), repeats=3)
    more, compared = max(0, many["call"] - few["call"]), f"`git status` {duration(status)}"
    row("A shell call under `tree`, in a few files", duration(few["call"]))
    row("What 50,000 files add to it", duration(more), compared, more / status, 0.25)
    row("The first such call in 50,000 files", duration(many["first"]))
    added = searching["call"] - bare
    row("Added to `grep -r` over 5,000 files, until recorded", duration(added), "1 s", added, 1)


def _repository(root, files):
    for number in range(files):
        is_searched = number < SEARCHED_FILES
        path = root / ("searched" if is_searched else "rest") / f"{number // FILES_IN_FOLDER}/{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            "".join(f"line {line} of file {number}, {'.' * 50}\n" for line in range(60))
            if is_searched
            else ""
        )
    with (root / "searched/0/0.txt").open("a") as file:
        file.write("a needle in a haystack\n")
    git(root, "init", "-q")
    git(root, "add", ".")
    git(root, "-c", "gc.auto=0", "-c", "maintenance.auto=false", "commit", "-qm", "Start")
    return root
