"""Every address that a page links to. Recorded text only fills a query value, or a configured template."""

import re
from urllib.parse import quote, urlencode

from flight_recorder_processor.config.console import ConsoleSettings
from flight_recorder_processor.provenance.answers import Hit, Lookup, RecordId


def url(page: str, /, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{page}?{given}" if given else page


def run_url(run: str, owner: str | None = None) -> str:
    # Not a path segment, because a sender may name a run `..` or `a/b`.
    return url("/run", id=run, owner=owner)


def explain_url(target: str, repo: str | None = None) -> str:
    return url("/explain", target=target, repo=repo)


def record_url(record: RecordId) -> str:
    return url("/explain", target=f"seq:{record.seq}", log=record.log)


def impact_url(target: str, repo: str | None = None) -> str:
    return url("/impact", target=target, repo=repo)


def trace_url(settings: ConsoleSettings, trace_id: str) -> str | None:
    return _fill(settings.trace_url, trace_id=trace_id) if settings.trace_url else None


def hit_url(settings: ConsoleSettings, lookup: Lookup, hit: Hit) -> str:
    if not settings.note_url:
        return impact_url(hit.path)
    return _fill(settings.note_url, id=hit.id, path=hit.path, source=lookup.source, scope=lookup.scope)


def _fill(template: str, **values: str | None) -> str:
    # Not str.format: Grafana's addresses hold JSON, braces and all.
    return re.sub(rf"\{{({'|'.join(values)})\}}", lambda field: quote(values[field[1]] or ""), template)
