"""A search or a recall: its query and titles are erasable, and its hits are reads."""

from urllib.parse import quote

from flight_recorder_processor.ingest.dialects.steps import Search
from flight_recorder_processor.privacy.policy import Privacy
from flight_recorder_proto.record_pb2 import ORIGIN_INFERRED, Access, Erasable, Gap, Record, Retrieval
from flight_recorder_proto.resources import is_url
from flight_recorder_proto.tools.answers import answer_digest
from flight_recorder_proto.tools.rules import ToolRule
from flight_recorder_proto.tools.search_results import SearchHit, read_hits
from flight_recorder_proto.vocabulary.sensitivity import sensitivity_named

_TOP_HITS = 20
_MAX_HIT_READS = 1000


def store_uri(scheme: str, store: str, item: str = "") -> str:
    """Names a document or a memory that has an id but no path or URL. The parts must be masked already."""
    parts = [quote(part, safe="/:@") for part in (store, item) if part]
    return "/".join([store.rstrip("/"), *parts[1:]]) if is_url(store) else f"{scheme}://{'/'.join(parts)}"


def record_search(
    record: Record,
    search: Search,
    privacy: Privacy,
    rule: ToolRule,
    *,
    failed: bool = False,
    of_files: bool = False,
) -> bytes:
    """`search.query` is text or None. Returns a serialised Erasable."""
    retrieval, erasable = record.retrieval, Erasable()
    retrieval.operation, retrieval.source = search.operation, privacy.identifier(search.source)
    if search.query:
        erasable.query = privacy.prose(search.query)
    if failed:
        return erasable.SerializeToString()
    hits = read_hits(search.documents, of_files=of_files)
    if hits is not None or search.count is not None:
        retrieval.result_count = len(hits or ()) if search.count is None else search.count
    for hit in (hits or [])[:_TOP_HITS]:
        retrieval.hits.add(
            id=privacy.identifier(hit.location) or privacy.item_id(hit.id),
            score=hit.score,
            class_name=privacy.name(hit.class_name),
        )
        erasable.hit_titles.append(privacy.prose(hit.title))
    if not any(erasable.hit_titles):
        del erasable.hit_titles[:]
    if hits != [] and search.count != 0:
        _record_reads(record, search, hits, privacy, rule)
    return erasable.SerializeToString()


def _record_reads(
    record: Record, search: Search, hits: list[SearchHit] | None, privacy: Privacy, rule: ToolRule
) -> None:
    scheme = "memory" if search.operation == Retrieval.OPERATION_RECALL else "retrieval"
    source = record.retrieval.source

    def add(name: str) -> Access:
        read = record.reads.add(origin=ORIGIN_INFERRED, sensitivity=sensitivity_named(rule.sensitivity))
        privacy.name_resource(read, name)
        trusted = privacy.is_trusted(read.path) or privacy.is_trusted(source)
        read.external = not trusted if rule.external is None else rule.external
        return read

    named = [hit for hit in hits or () if hit.location or hit.id]
    for hit in named[:_MAX_HIT_READS]:
        add(hit.location or store_uri(scheme, source, privacy.item_id(hit.id)))
    if len(named) > _MAX_HIT_READS:
        record.gaps.add(reason=Gap.REASON_TRUNCATED, detail=source)
    if hits is None or len(named) < len(hits):
        # Something came back that has no name, so the read is of the source as a whole.
        whole = add(store_uri(scheme, source or "unnamed"))
        if search.documents is None:
            record.gaps.add(
                reason=Gap.REASON_UNOBSERVED if search.query else Gap.REASON_NO_ARGUMENTS, detail=source
            )
        else:
            whole.result_digest.CopyFrom(privacy.key.keyed(answer_digest(search.documents)))
            if hits is None and search.operation == Retrieval.OPERATION_SEARCH:
                record.gaps.add(reason=Gap.REASON_UNOBSERVED, detail=source)
