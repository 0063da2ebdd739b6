"""A run's taint and flags as of a cut-off. Every answer takes them from the run index, so all agree."""

from collections.abc import Iterator
from itertools import islice

from flight_recorder_processor.provenance.answers import Taint
from flight_recorder_processor.provenance.influence.index import RunIndex
from flight_recorder_processor.provenance.influence.labels import (
    breaks_rule_of_two,
    held,
    sensitivity_in,
    suspects_held,
)
from flight_recorder_processor.provenance.influence.summaries import (
    AMONG_OWN,
    EXTERNAL,
    WHOLE_RUN,
    Marks,
    Summary,
    run_id,
)
from flight_recorder_processor.provenance.runs.flags import last_act, recorded_flags
from flight_recorder_processor.provenance.runs.run import RecordedRun
from flight_recorder_proto.vocabulary.sensitivity import SENSITIVITY_NAMES

# These bound only the search for the runs to name in `inherited_from`, never the taint.
_STEPS_TO_A_READER = 100
_OUTLETS_PER_STEP = 50
_NAMED = 5


def own_taint(run: RecordedRun, cutoff: int) -> Taint:
    external, level = run.taint_before(cutoff)
    return Taint(
        external=external, sensitivity=SENSITIVITY_NAMES.get(level), origin="direct" if external else None
    )


def taint_and_flags(index: RunIndex, run: RecordedRun, cutoff: int) -> tuple[Taint, list[str]]:
    flags, summary = recorded_flags(run, cutoff), index.summary(run.key)
    if summary is None:
        return own_taint(run, cutoff), sorted(flags)
    if breaks_rule_of_two(summary, last_act(run, cutoff), scoped=index.scoped):
        flags.add("rule_of_two")
    if suspects_held(summary, cutoff):
        flags.add("suspect")
    if summary.stops(EXTERNAL, cutoff):
        flags.add("reviewed")
    marks = held(summary, cutoff, scoped=index.scoped)
    own: Marks = {mark: time for mark, time in summary.own.items() if time < cutoff}
    taint = Taint(external=EXTERNAL in marks, sensitivity=sensitivity_in(marks))
    if taint.external:
        taint.origin = "direct" if EXTERNAL in own else "inherited"
    raising = [mark for mark in (EXTERNAL, taint.sensitivity) if mark and mark in marks and mark not in own]
    names = (name for mark in raising for name in _brought_by(index, summary, mark, cutoff))
    taint.inherited_from = list(dict.fromkeys(names))
    return taint, sorted(flags)


def _brought_by(index: RunIndex, heir: Summary, mark: str, cutoff: int) -> list[str]:
    """Runs that read such input themselves; or, if they are far away, the first that handed it on."""
    summary, part, seen = heir, WHOLE_RUN, {(run_id(heir.key), WHOLE_RUN)}
    handed_on: list[str] = []
    for _ in range(_STEPS_TO_A_READER):
        bringing = [
            each for each in _bringing(index, summary, part, mark, cutoff) if (each[1], each[3]) not in seen
        ]
        if readers := [
            other.name
            for _, _, other, its_part, until in bringing
            if its_part == WHOLE_RUN and other.own.get(mark, until) < until
        ]:
            return list(dict.fromkeys(readers))[:_NAMED]
        if not bringing:
            break
        handed_on = handed_on or [each[2].name for each in bringing if each[3] == WHOLE_RUN][:1]
        _, run, summary, part, cutoff = min(bringing, key=lambda each: each[0])
        seen.add((run, part))
    return handed_on


def _bringing(
    index: RunIndex, summary: Summary, part: int, mark: str, cutoff: int
) -> Iterator[tuple[int, bytes, Summary, int, int]]:
    """For each part of a run that passes the mark on: since when it has held it, it, and its cut-off."""
    mark = AMONG_OWN + mark if index.scoped else mark
    inlets = [inlet for inlet in summary.parts[part].inlets if inlet.time < cutoff and not inlet.vouched_at]
    index.graph.fetch_feeding(inlets)
    for inlet in inlets[:_OUTLETS_PER_STEP]:
        visible = (each for each in index.graph.feeding(inlet) if index.sees(each[1]))
        for run, other, outlet in islice(visible, _OUTLETS_PER_STEP):
            until = min(outlet.cutoff, inlet.until + 1, cutoff)
            for its_part in other.parts_behind(outlet):
                since = other.parts[its_part].marks.get(mark, until)
                is_passed = inlet.takes(outlet, its_part) and not other.stops(mark, outlet.cutoff, its_part)
                if max(since, outlet.began) < until and is_passed:
                    yield since, run, other, its_part, until
