"""The distinct sources behind a change, in the order in which an investigator should look at them."""

from collections import Counter

from flight_recorder_processor.provenance.answers import Source
from flight_recorder_processor.provenance.influence.index import RunIndex
from flight_recorder_processor.provenance.influence.labels import suspects_held
from flight_recorder_processor.provenance.influence.summaries import suspect_of
from flight_recorder_processor.provenance.influence.upstream import UpstreamWalk
from flight_recorder_proto.resources import is_url


def sources_behind(index: RunIndex, walk: UpstreamWalk) -> list[Source]:
    """Suspect, then direct, then inherited; within each by host, with the rarest host first."""
    sources, held = [], _suspects_behind(index, walk)
    for read, path in walk.sources.values():
        is_suspect = any(mark in held for mark in read.suspects)
        sources.append(
            Source(
                path=read.path,
                repo=read.repo or None,
                external=read.external,
                suspect=is_suspect,
                reviewed=bool(read.suspects) and not is_suspect,
                depth=path.depth,
                via=path.names_at_ends(),
            )
        )
    # No run that the caller sees has read these: they came by another owner's, or in an append's text.
    for mark in sorted(held.keys() - {mark for read, _ in walk.sources.values() for mark in read.suspects}):
        target = index.catalog.responses.target_of(suspect_of(mark))
        sources.append(Source(path=target, external=is_url(target), suspect=True, depth=1, via=[held[mark]]))
    hosts = {source.path: host_of(source.path) for source in sources}
    sizes = Counter(hosts.values())
    return sorted(
        sources,
        key=lambda each: (standing(each), sizes[hosts[each.path]], hosts[each.path], each.depth, each.path),
    )


def _suspects_behind(index: RunIndex, walk: UpstreamWalk) -> dict[str, str]:
    """The mark of each that had reached a run behind the change, with such a run."""
    if not index.catalog.responses.ever_marked:
        return {}
    nearest = ((index.summary(each.key), each.cutoff) for each in walk.reached.values() if not each.depth)
    return {mark: run.name for run, cutoff in nearest if run for mark in suspects_held(run, cutoff)}


def standing(source: Source) -> int:
    """An index into STANDINGS."""
    return (
        0 if source.suspect else 3 if not (source.external or source.reviewed) else 2 if source.depth else 1
    )


STANDINGS = ("suspect", "direct", "inherited", "unclassified")


def host_of(path: str) -> str:
    """Of a web page its host, of another URI its scheme too, and of a file its first folder."""
    if not is_url(path):
        return path[: path.find("/", 1) + 1] or path
    scheme, _, rest = path.partition("://")
    host = rest.partition("/")[0].partition("?")[0]
    return host if scheme in ("http", "https") else f"{scheme}://{host}"


def by_host(sources: list[Source]) -> dict[tuple[str, str], list[Source]]:
    """Under its standing and its host, in the order given."""
    groups: dict[tuple[str, str], list[Source]] = {}
    for source in sources:
        groups.setdefault((STANDINGS[standing(source)], host_of(source.path)), []).append(source)
    return groups
