"""One step of influence, and how an answer shows it."""

from collections.abc import Iterable

from msgspec import Struct

from flight_recorder_processor.provenance.answers import Link, Via
from flight_recorder_processor.provenance.influence.summaries import WHOLE_RUN
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.describe import record_id
from flight_recorder_processor.provenance.runs.identity import format_hash
from flight_recorder_processor.provenance.runs.membership import RunKey
from flight_recorder_processor.records.index_terms import server_tag
from flight_recorder_proto.record_pb2 import Access

MAX_LINKS = 10
"""Of one run, in one direction. Everyone reads what the author of a rules file wrote."""


class Feed(Struct, frozen=True, gc=False):
    source: RunKey
    write: int
    """The position, among the source's writes, of what it passed on."""
    target: RunKey
    via: Via


def links_of(catalog: RunCatalog, feeds: Iterable[Feed], *, naming_source: bool) -> list[Link]:
    """The weak ones last, and only where no hash ties the same two runs through that file."""
    links: dict[tuple[RunKey, str, str, str], Link] = {}
    for feed in sorted(feeds, key=lambda feed: feed.via == "resource"):
        writes = () if feed.write == WHOLE_RUN else catalog.run(feed.source).writes[feed.write :]
        # A prune that is under way has taken records that the index still knows.
        access = writes[0].access if writes else _shared_server(catalog, feed)
        other = feed.source if naming_source else feed.target
        link = Link(
            run=other.name,
            owner=other.owner,
            via=feed.via,
            path=access.path or None,
            repo=access.repo or None,
            sha256=format_hash(access.sha256),
            record=record_id(writes[0].stored) if writes else None,
        )
        via = "content" if feed.via in ("resource", "item") else feed.via
        links.setdefault((other, via, access.repo, access.path), link)
    return list(links.values())


def _shared_server(catalog: RunCatalog, feed: Feed) -> Access:
    """For a weak link from a call that did not say what it wrote."""
    if feed.via != "resource":
        return Access()
    read = {server_tag(each.access.server) for each in catalog.run(feed.target).reads if each.access.server}
    subjects = ((each.intent or each.stored).record.subject for each in catalog.run(feed.source).changes)
    return next((each for each in subjects if each.server and server_tag(each.server) in read), Access())
