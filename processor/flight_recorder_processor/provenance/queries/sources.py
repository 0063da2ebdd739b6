"""The distinct sources behind a change, in the order in which an investigator should look at them."""

from collections import Counter

from flight_recorder_processor.provenance.answers import Source
from flight_recorder_processor.provenance.influence.upstream import UpstreamWalk
from flight_recorder_proto.resources import is_url

# Of a longer path, both ends are kept.
_LONGEST_PATH = 20


def sources_behind(walk: UpstreamWalk) -> list[Source]:
    """Suspect, then direct, then inherited; within each by host, with the rarest host first."""
    sources = []
    for read, path in walk.sources.values():
        via = list(path.names())
        del via[_LONGEST_PATH // 2 : -_LONGEST_PATH // 2]
        sources.append(
            Source(path=read.path, repo=read.repo or None, external=read.external, depth=path.depth, via=via)
        )
    hosts = {source.path: host_of(source.path) for source in sources}
    sizes = Counter(hosts.values())
    return sorted(
        sources,
        key=lambda each: (standing(each), sizes[hosts[each.path]], hosts[each.path], each.depth, each.path),
    )


def standing(source: Source) -> int:
    """An index into STANDINGS."""
    return 0 if source.suspect else 3 if not source.external else 2 if source.depth else 1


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
