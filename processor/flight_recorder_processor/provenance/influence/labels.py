"""A run's taint and flags, from its summary, and the labels under which `runs` finds it."""

from collections.abc import Iterator

import msgspec

from flight_recorder_processor.provenance.influence.search_keys import (
    SEARCHED_BYTES,
    piece_keys,
    searched_text,
)
from flight_recorder_processor.provenance.influence.summaries import (
    AMONG_OWN,
    EXTERNAL,
    ID_BYTES,
    SUSPECT,
    WHOLE_RUN,
    Marks,
    Summary,
)
from flight_recorder_processor.records.index_terms import LAST_ORDINAL, ordinal, tag
from flight_recorder_proto.vocabulary.sensitivity import SENSITIVITIES

ALL = "all"
WORDY = "wordy"
"""The runs whose text is longer than their keys hold."""
GAPS = b"G"
GAP_PLACE_BYTES = 8 + 8 + 4 + ID_BYTES
"""After the kind of a gap: the run's cut-off, the gap's time, the owner's tag and the run's id."""


def held(summary: Summary, cutoff: int = LAST_ORDINAL, *, scoped: bool) -> Marks:
    """The marks that had reached a run by then: through anyone's runs, or if `scoped`, its owner's."""
    return {
        mark.removeprefix(AMONG_OWN): time
        for mark, time in summary.parts[WHOLE_RUN].marks.items()
        if time < cutoff and mark.startswith(AMONG_OWN) == scoped
    }


def suspects_held(summary: Summary, cutoff: int = LAST_ORDINAL) -> Marks:
    marks = summary.parts[WHOLE_RUN].marks.items()
    return {mark: time for mark, time in marks if time < cutoff and mark.startswith(SUSPECT)}


def sensitivity_in(marks: Marks) -> str | None:
    return max(marks.keys() & SENSITIVITIES.keys(), key=SENSITIVITIES.__getitem__, default=None)


def breaks_rule_of_two(summary: Summary, last_act: int, *, scoped: bool) -> bool:
    """Taint only grows, so the last act had the most of it."""
    marks = held(summary, last_act, scoped=scoped)
    return EXTERNAL in marks and sensitivity_in(marks) in ("private", "secret")


def labels_of(summary: Summary, *, scoped: bool) -> Iterator[str]:
    """Each is a filter of `runs` that the run passes, or the mark of a suspect that reached it."""
    yield from (ALL, f"owner {summary.owner}")
    yield from [f"principal {summary.principal}"] * bool(summary.principal)
    yield from [f"user {summary.user}"] * bool(summary.user)
    yield from (f"flag {flag}" for flag in summary.flags)
    if breaks_rule_of_two(summary, summary.last_act, scoped=scoped):
        yield "flag rule_of_two"
    if suspects := suspects_held(summary):
        yield from ("flag suspect", *suspects)
    if summary.stops(EXTERNAL, LAST_ORDINAL):
        yield "flag reviewed"
    marks = held(summary, scoped=scoped)
    taints = [EXTERNAL] * (EXTERNAL in marks)
    if (sensitivity := sensitivity_in(marks)) not in (None, "public"):
        taints.append(str(sensitivity))
    yield from (f"taint {taint}" for taint in taints or ["none"])


def label_group(label: str) -> bytes:
    return b"L" + tag(label)


def listing_keys(run: bytes, summary: Summary | None) -> set[tuple[bytes, bytes]]:
    """A key only narrows a search, so it is there if either view of the run has the label."""
    if summary is None:
        return set()
    position, text = ordinal(summary.started) + run, searched_text(summary)
    rest, is_wordy = position + tag(summary.owner), len(text) > SEARCHED_BYTES
    searched = b"" if is_wordy else text
    labels = {*labels_of(summary, scoped=False), *labels_of(summary, scoped=True), *[WORDY] * is_wordy}
    keys = {(label_group(label), rest + searched if label == ALL else rest) for label in labels}
    keys.update(piece_keys(searched, position))
    for kind, time in summary.gaps:
        place = ordinal(summary.cutoff) + ordinal(time) + tag(summary.owner) + run
        keys.add((GAPS, msgspec.msgpack.encode(kind) + place))
    return keys
