"""Before a prune, adds to each suspect what the runs that are about to go wrote under its influence.

A poisoned memory outlives the run that wrote it, and whoever reads it must still be flagged.
"""

from collections import defaultdict
from collections.abc import Iterator

from flight_recorder_processor.base.times import utc_day
from flight_recorder_processor.provenance.influence.graph import InfluenceGraph
from flight_recorder_processor.provenance.influence.index import RunIndex, open_index
from flight_recorder_processor.provenance.influence.labels import ALL, label_group
from flight_recorder_processor.provenance.influence.summaries import CONTENT, ID_BYTES, Summary, suspect_of
from flight_recorder_processor.provenance.runs.identity import telling_hashes
from flight_recorder_processor.provenance.runs.responses import responses_in
from flight_recorder_processor.store.own_records import dates_before
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.stored import Stored
from flight_recorder_processor.store.tables.database import chunks
from flight_recorder_processor.writing.recorder import Recorder
from flight_recorder_proto.record_pb2 import KIND_SUSPECT, Record, SourcePattern, Suspect


def keep_suspect_contents(recorder: Recorder, last: Stored) -> None:
    """`last` is the last record to go."""
    snapshot = Snapshot(recorder.store)
    if not responses_in(snapshot).suspects:
        return
    contents: dict[int, set[bytes]] = defaultdict(set)
    dates = dates_before(snapshot, last.log, last.seq + 1)
    with open_index(snapshot) as index:
        for summary in _summaries(index.graph):
            if summary.first_arrival <= last.record.time_unix_nano or utc_day(summary.first_arrival) in dates:
                for suspect, digest in _passed_on(index, summary, last):
                    if suspect not in index.catalog.responses.patterns.of_content(digest):
                        contents[suspect].add(digest)
    for suspect, digests in contents.items():
        for some in chunks(sorted(digests)):
            patterns = [SourcePattern(fit=SourcePattern.FIT_CONTENT, sha256=digest) for digest in some]
            addition = Suspect(marked_unix_nano=suspect, patterns=patterns)
            recorder.writer.append_own(Record(kind=KIND_SUSPECT, suspect=addition))


def _summaries(graph: InfluenceGraph) -> Iterator[Summary]:
    for runs in chunks([key[8 : 8 + ID_BYTES] for key in graph.rows.scan(label_group(ALL))]):
        graph.fetch_runs(runs)
        yield from filter(None, map(graph.run, runs))


def _passed_on(index: RunIndex, summary: Summary, last: Stored) -> Iterator[tuple[int, bytes]]:
    """Each suspect, with the hash of a content that carries it."""
    reached = {
        (suspect, outlet.write)
        for outlet in summary.outlets
        if outlet.channel[:1] == CONTENT
        for part in summary.parts_behind(outlet)
        for mark in summary.departures(outlet, part)
        if (suspect := suspect_of(mark))
    }
    if not reached:
        return
    index.catalog.release_if_full()
    run = index.catalog.run(summary.key)
    if any(stored.log == last.log and stored.seq <= last.seq for stored in run.records):
        for suspect, write in reached:
            yield from ((suspect, digest) for digest in telling_hashes(run.writes[write].access))
