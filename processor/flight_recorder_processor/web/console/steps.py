"""A run's timeline, as its page shows it."""

from collections import defaultdict
from collections.abc import Iterator

from flight_recorder_processor.base.times import SECOND, parse_time
from flight_recorder_processor.provenance.answers import Entry, RunDetail, Step


def steps_to_show(detail: RunDetail) -> list[Step]:
    """Agents send reads in batches. Each moves to the call that was running then, if only one was."""
    batches = {(step.record.log, step.record.seq): step for step in detail.timeline if step.kind == "reads"}
    entries = [entry for entry in detail.manifest.entries if (entry.record.log, entry.record.seq) in batches]
    moved: dict[tuple[str, int], set[str]] = defaultdict(set)
    for entry, call in _with_their_calls(entries, detail.timeline):
        if entry.path not in call.reads:
            call.reads.append(entry.path)
        call.external |= entry.external
        moved[entry.record.log, entry.record.seq].add(entry.path)
    external = {entry.path for entry in detail.manifest.entries if entry.external}
    for record, paths in moved.items():
        batch = batches[record]
        batch.reads = [path for path in batch.reads if path not in paths]
        batch.external = not external.isdisjoint(batch.reads)
    return list(filter(_is_worth_showing, detail.timeline))


def doings(step: Step) -> list[tuple[str, list[str]]]:
    """What a step did to which files, under the verb for each."""
    written = [path for path in step.writes if path not in step.removed and path not in step.renamed]
    renamed = [f"{old} → {new}" if old else new for new, old in step.renamed.items()]
    if step.kind == "commit":
        verbs = "holds", "removes", "renames"
    elif step.status in ("ok", None):
        verbs = "wrote", "removed", "renamed"
    else:
        verbs = "meant to write", "meant to remove", "meant to rename"
    listed = zip(("read", *verbs), (step.reads, written, step.removed, renamed), strict=True)
    return [(verb, paths) for verb, paths in listed if paths]


def _with_their_calls(entries: list[Entry], timeline: list[Step]) -> Iterator[tuple[Entry, Step]]:
    ahead = [step for step in reversed(timeline) if step.kind in ("call", "intent") and step.seconds]
    running: list[tuple[int, Step]] = []
    for entry in sorted(entries, key=lambda entry: entry.first_read):
        while ahead and ahead[-1].time <= entry.first_read:
            call = ahead.pop()
            running.append((parse_time(call.time, 0) + round((call.seconds or 0) * SECOND), call))
        now = parse_time(entry.first_read, 0)
        running = [(end, call) for end, call in running if end >= now]
        if len(running) == 1:
            yield entry, running[0][1]


def _is_worth_showing(step: Step) -> bool:
    """Every process in a run starts and ends a stream, and gaps are shown with the manifest."""
    return step.kind not in ("run_start", "run_end") and (step.kind != "reads" or bool(step.reads))
