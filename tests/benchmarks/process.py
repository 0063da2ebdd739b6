"""What FLIGHT_RECORDER_WATCH=process adds to a shell call, until the recorder has it."""

from tests.benchmarks.report import duration, row
from tests.benchmarks.subjects import FlightRecorder
from tests.support.work_tree import git

HEADERS = "".join(f"#include <{name}.h>\n" for name in ("stdio", "stdlib", "string", "math", "unistd"))


def measure(folder):
    work = _repository(folder / "work")
    with FlightRecorder(folder / "recorder") as ours:

        def compare(rounds, command):
            variables = {"FLIGHT_RECORDER_WATCH": "process"}
            return ours.run_agent("watched_command.py", rounds, command, variables=variables, cwd=work)

        bare, watched = compare(21, "true")
        row("Added to a shell call under `process`", duration(watched - bare))
        for name, command, rounds, limit in (
            ("pytest with 50 tests", "python -m pytest -q -p no:cacheprovider tests", 5, 1.3),
            ("`make -j2` with 10 C files", "make -B -j2", 41, 1.7),
        ):
            bare, watched = compare(rounds, command)
            row(
                f"{name}, under `process`",
                duration(watched),
                f"alone {duration(bare)}",
                watched / bare,
                limit,
            )
        # One round, since the sidecar would remember the hashes in a second.
        bare, watched = compare(1, "grep -r needle searched")
        added = watched - bare
        row("Added to `grep -r` over 5,000 files, under `process`", duration(added), "1 s", added, 1)


def _repository(root):
    files = {
        f"searched/{number // 20}/{number}.txt": f"a line of file {number:4}, {'.' * 50}\n" * 60
        for number in range(5000)
    }
    files["searched/found.txt"] = "a needle in a haystack\n"
    for number in range(10):
        files[f"tests/test_{number}.py"] = "".join(f"def test_{n}():\n    assert {n} + 1\n" for n in range(5))
        files[f"part{number}.c"] = f'{HEADERS}int part{number}(void) {{ return puts("{number}"); }}\n'
    objects = " ".join(f"part{number}.o" for number in range(10))
    files["Makefile"] = f"parts.a: {objects}\n\tar rcs $@ $^\n"
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    git(root, "init", "-q")
    git(root, "add", ".")
    git(root, "-c", "gc.auto=0", "-c", "maintenance.auto=false", "commit", "-qm", "Start")
    return root
