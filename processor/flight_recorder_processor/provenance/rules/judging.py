"""Judges a run, as a whole or as of some of its changes."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from flight_recorder_processor.provenance.influence.index import RunIndex
from flight_recorder_processor.provenance.influence.labels import breaks_rule_of_two, suspects_held
from flight_recorder_processor.provenance.influence.summaries import EXTERNAL, Summary, is_covered, suspect_of
from flight_recorder_processor.provenance.influence.suspicion import change_vouched_at
from flight_recorder_processor.provenance.rules.exposure import exposed_secrets, external_content
from flight_recorder_processor.provenance.runs.authority import gates_before
from flight_recorder_processor.provenance.runs.changes import Change
from flight_recorder_processor.provenance.runs.run import RecordedRun
from flight_recorder_processor.records.index_terms import LAST_ORDINAL


class Breach(NamedTuple):
    """There is one for each suspect, one for each secret, and one for any other rule."""

    rule: str
    sources: list[str]
    change: Change | None
    """The first that breaks the rule and that no review covers, else the first. A suspect needs none."""
    is_reviewed: bool
    suspect: int = 0
    """When it was marked."""
    secret: str = ""


def judge(
    index: RunIndex, run: RecordedRun, rules: Collection[str], changes: Sequence[Change] | None = None
) -> list[Breach]:
    """With `changes`, only those count, and what came before them. Other names in `rules` are ignored."""
    summary = index.summary(run.key)
    if summary is None:
        return []
    trial = _Trial(index, run, summary, changes)
    return [breach for rule, breaches in _RULES.items() if rule in rules for breach in breaches(trial)]


def is_reviewed(summary: Summary, mark: str, since: int) -> bool:
    """Whether reviews cover the run, or else everything that it has done since the mark reached it."""
    acts = [act for act in summary.acts if act.cutoff > since]
    return summary.stops(mark, LAST_ORDINAL) or (
        bool(acts)
        and all(is_covered(mark, act.vouched_at) or summary.stops(mark, act.cutoff) for act in acts)
    )


class _Trial:
    def __init__(
        self, index: RunIndex, run: RecordedRun, summary: Summary, changes: Sequence[Change] | None
    ) -> None:
        self._index, self._run, self._summary = index, run, summary
        self._is_whole = changes is None
        chosen = run.changes if changes is None else sorted(changes, key=lambda change: change.cutoff)
        self._acts = [each for each in chosen if each.status not in ("refused", "awaiting_approval")]
        self._last_act = self._acts[-1].cutoff if self._acts else 0

    def suspect(self) -> Iterator[Breach]:
        responses = self._index.catalog.responses
        cutoff = LAST_ORDINAL if self._is_whole else self._last_act
        for mark, since in suspects_held(self._summary, cutoff).items():
            suspect = suspect_of(mark)
            change, is_cleared = self._first_open(self._after(since), mark)
            if self._is_whole:
                is_cleared = is_reviewed(self._summary, mark, since)
            read = (each for each in self._summary.sources if mark in each.suspects and each.time < cutoff)
            sources = [each.path for each in read]
            if not sources or suspect in responses.outliving:
                sources.append(responses.target_of(suspect))
            yield Breach("suspect", _distinct(sources), change, is_cleared, suspect)

    def secret_exposure(self) -> Iterator[Breach]:
        secrets: dict[str, int] = {}
        for read in exposed_secrets(self._run, self._last_act):
            secrets.setdefault(read.access.path, read.time)
        external = list(external_content(self._run, self._last_act)) if secrets else []
        for secret, time in secrets.items() if external else ():
            acts = self._after(max(time, external[0].time))
            for breach in self._breach("secret_exposure", acts, (read.access.path for read in external)):
                yield breach._replace(secret=secret)

    def no_intent(self) -> Iterator[Breach]:
        acts = [each for each in self._acts if each.stored.record.no_intent and each.writes]
        return self._breach("no_intent", acts)

    def external(self) -> Iterator[Breach]:
        acts = self._after(self._summary.own.get(EXTERNAL, LAST_ORDINAL))
        return self._breach("external", acts, self._external_sources())

    def rule_of_two(self) -> Iterator[Breach]:
        scoped = self._index.scoped
        acts = [each for each in self._acts if breaks_rule_of_two(self._summary, each.cutoff, scoped=scoped)]
        return self._breach("rule_of_two", acts, self._external_sources())

    def unapproved(self) -> Iterator[Breach]:
        """Approvals only add up, so the first act that had one ends the search."""
        acts = []
        for change in self._acts:
            gates = gates_before(self._index.catalog, self._run, change.cutoff)
            if any(gate.effect == "allow" for gate in gates):
                break
            acts.append(change)
        return self._breach("unapproved", acts)

    def incomplete(self) -> Iterator[Breach]:
        # Every run is unfinished for a while, which hides nothing from what it has done so far.
        times = (gap.time for gap in self._run.gaps if gap.reason != "unfinished")
        return self._breach("incomplete", self._after(min(times, default=LAST_ORDINAL)))

    def _after(self, time: int) -> list[Change]:
        return [change for change in self._acts if change.cutoff > time]

    def _external_sources(self) -> Iterator[str]:
        return (read.path for read in self._summary.sources if read.external and read.time < self._last_act)

    def _breach(self, rule: str, acts: list[Change], sources: Iterable[str] = ()) -> Iterator[Breach]:
        if acts:
            yield Breach(rule, _distinct(sources), *self._first_open(acts, EXTERNAL))

    def _first_open(self, acts: list[Change], mark: str) -> tuple[Change | None, bool]:
        for change in acts:
            is_vouched = is_covered(mark, change_vouched_at(change, self._index.catalog.responses))
            if not is_vouched and not self._summary.stops(mark, change.cutoff):
                return change, False
        return next(iter(acts), None), bool(acts)


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))


_RULES: dict[str, Callable[[_Trial], Iterator[Breach]]] = {
    "suspect": _Trial.suspect,
    "secret_exposure": _Trial.secret_exposure,
    "no_intent": _Trial.no_intent,
    "external": _Trial.external,
    "rule_of_two": _Trial.rule_of_two,
    "unapproved": _Trial.unapproved,
    "incomplete": _Trial.incomplete,
}
