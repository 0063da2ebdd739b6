"""What it costs to account for all that a model is sent."""

from tests.benchmarks.report import duration, row
from tests.benchmarks.subjects import FlightRecorder


def measure(folder):
    (folder / "work").mkdir()
    with FlightRecorder(folder / "context") as ours:
        cost = ours.run_agent("model_requests.py", cwd=folder / "work")
    later = cost["later"]
    row(
        "CPU for a later request of 200 KB, with 1,000 files remembered",
        duration(later),
        "3 ms",
        later / 3e-3,
        1,
    )
    row("The same, for the first request, which indexes the files", duration(cost["first"]))
    half, whole = (peak / 1024 for peak in cost["peaks"])
    compared = f"{half:.0f} MiB after half of them"
    row(
        "Memory of a server after 6,000 runs that each read new text",
        f"{whole:.0f} MiB",
        compared,
        whole / half,
        1.1,
    )
