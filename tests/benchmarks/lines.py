"""How well `blame` agrees with git on a real history, of which a third is replayed as agents' writes.

BENCH_REPOSITORY names the repository, and by default this one serves. BENCH_COMMITS limits it to the latest.
"""

import os
import random
import re
import subprocess
from collections import Counter
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import flight_recorder as fr
from flight_recorder_client.base.harmless import own_work
from flight_recorder_processor import Investigator
from flight_recorder_processor.investigation import line_history
from flight_recorder_proto.git import diffs
from flight_recorder_proto.git.blobs import read_blobs
from flight_recorder_proto.git.runner import Git
from flight_recorder_proto.lines.hashing import HASH_BYTES
from flight_recorder_proto.record_pb2 import Erasable
from tests.benchmarks.report import duration, median_time, row
from tests.support.environment import BIN
from tests.support.histories import History
from tests.support.workshop import append_note, open_workshop

SUFFIXES = (".py", ".md", ".ts", ".js", ".go", ".rs")
MAX_BLAMED_FILES, APPENDS = 150, 3000
COMMITMENT_BYTES = 34


def measure(folder):
    source = os.environ.get("BENCH_REPOSITORY") or Path(__file__).parents[2]
    subprocess.run(["git", "clone", "-q", "--no-checkout", source, folder / "clone"], check=True)
    # Every replayed write comes after its commit, which would rule out all moved blocks, right or wrong.
    undated = patch.object(line_history, "commit_times", return_value={})
    with undated, chdir(folder / "clone"), open_workshop(folder / "data") as shop:
        _measure_history(shop, Git("."))
    with chdir(folder), open_workshop(folder / "memory") as shop:
        _measure_appends(shop)


def _measure_history(shop, git):
    limit = os.environ.get("BENCH_COMMITS", "1000")
    commits = git.run("rev-list", "--first-parent", "--reverse", f"-{limit}", "HEAD").decode().split()
    agents = set(random.Random(1).sample(commits, len(commits) // 3))
    for commit in filter(agents.__contains__, commits):
        _replay(git, commit)
    _deliver(shop)
    git.run("reset", "-q", "--hard")
    paths = [path for path in git.run("ls-files", "-z").decode().split("\0") if path.endswith(SUFFIXES)]
    paths = random.Random(1).sample(paths, min(len(paths), MAX_BLAMED_FILES))
    truth = {path: _git_blame(git, path) for path in paths if Path(path).read_bytes()}
    with Investigator(shop.data) as investigator:
        found, false, count = _score(investigator, truth, agents)
        compared = f"`git blame -w`, {count:,} lines, {len(commits)} commits"
        row(
            "Agents' non-trivial lines that `blame` finds, in %", f"{found:.1f}", compared, found, at_least=85
        )
        row("Lines that it gives to the wrong commit, in %", f"{false:.1f}", "", false, 4)
        if code := {path: lines for path, lines in truth.items() if path.endswith(".py")}:
            _measure_formatters(git, investigator, code, agents)
    values = [value for _, value in shop.recorder.store.erasable.scan(shop.recorder.store.records.logs()[0])]
    hunks = [hunk for value in values for lines in Erasable.FromString(value).lines for hunk in lines.hunks]
    size = sum(len(value) + COMMITMENT_BYTES for value in values) / sum(
        len(h) // HASH_BYTES - 2 for h in hunks
    )
    row("Bytes stored for an added line", f"{size:.1f}", "", size, 16)


def _measure_formatters(git, investigator, truth, agents):
    plain = _score(investigator, truth, agents)[0]
    for width in (60, 160):
        options = "--line-length", str(width), "--config", "format.quote-style='single'"
        subprocess.run([BIN / "ruff", "format", "-qn", "--isolated", *options, *truth], capture_output=True)
        loss = plain - _score(investigator, truth, agents)[0]
        row(f"Points lost to `ruff format` at {width} columns", f"{loss:.1f}", "", loss, 8)
        git.run("reset", "-q", "--hard")


def _replay(git, commit):
    """Puts the files that the commit changes as they were before it, and has a run change them."""
    parent = git.run("rev-parse", "-q", "--verify", f"{commit}~", allowed=(0, 1)).decode().split()
    output = git.run("diff-tree", "-r", "-M", "--root", "--no-commit-id", *diffs.RAW_FORMAT, *parent, commit)
    changes = [each for each in diffs.parse_raw_diff(b"\0" + output)[""] if each.after.is_file]
    changes = [each for each in changes if each.path.endswith(SUFFIXES)]
    wanted = (entry.object_id for each in changes for entry in (each.before[0], each.after))
    contents = read_blobs(git, wanted, max_each=1 << 20, max_total=1 << 30)
    with fr.run(id=commit):
        for change in changes:
            path = Path(change.path)
            with own_work:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(contents.get(change.before[0].object_id, b""))
            with fr.intent("edit"):
                path.write_bytes(contents.get(change.after.object_id, b""))


def _deliver(shop):
    shop.deliver()
    History(shop.recorder).summarise()


def _git_blame(git, path):
    """The commit and the text of each line."""
    output = git.run("blame", "-w", "--first-parent", "--line-porcelain", "HEAD", "--", path)
    return re.findall(r"(?ms)^([0-9a-f]{40,}) \d+ \d+.*?^\t([^\n]*)", output.decode(errors="replace"))


def _score(investigator, truth, agents):
    """Recall and the share that is false, in %, and how many lines there were to find."""
    counts = Counter()
    for path, lines in truth.items():
        blamed = investigator.blame(path).lines
        # A line is found again by its letters and digits, which a formatter leaves in order.
        runs = [line.run for line in blamed for _ in _letters(line.text)]
        if len(runs) != sum(len(_letters(text)) for _, text in lines):
            continue
        position = 0
        for commit, text in lines:
            length = len(_letters(text))
            if length >= 15 and len(re.findall(r"\w+", text)) >= 3:
                run = Counter(runs[position : position + length]).most_common(1)[0][0]
                counts.update(wanted=commit in agents, found=run == commit, named=run is not None)
            position += length
    false = 100 * (counts["named"] - counts["found"]) / max(1, counts["named"])
    return 100 * counts["found"] / max(1, counts["wanted"]), false, counts["wanted"]


def _letters(text):
    return re.sub(r"\W", "", text)


def _measure_appends(shop):
    for number in range(APPENDS):
        shop.does(f"run_{number}", append_note, "memory.md", f"- remember the thing numbered {number}\n")
    _deliver(shop)
    with Investigator(shop.data) as investigator:
        for which, line in (("last", APPENDS), ("first", 1)):
            [run] = investigator.explain(f"memory.md:{line}").runs
            assert run.run == f"run_{line - 1}"
            taken = median_time(investigator.explain, f"memory.md:{line}", repeats=5)
            row(f"`explain` of the {which} of {APPENDS:,} runs' notes", duration(taken))
        row("`blame` of that whole file", duration(median_time(investigator.blame, "memory.md", repeats=1)))
