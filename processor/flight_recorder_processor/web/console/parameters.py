"""What a page's address says."""

from starlette.requests import Request

from flight_recorder_processor.status_events.feed import FIELD_FILTERS

_RUNS = ("search", "user", "principal", "owner", "taint", "flag", "since", "until", "cursor")
# Any other is ignored, such as those that a chat or a mail program adds to a link.
_KNOWN = {
    "/": _RUNS,
    "/runs": _RUNS,
    "/findings": ("run", "all", "cursor"),
    "/run": ("id", "owner", "path", "only", "rows"),
    "/explain": ("target", "repo", "log", "rows"),
    "/impact": ("target", "match", "repo", "since", "depth", "cursor"),
    "/blame": ("target", "repo", "rev"),
    "/audit": ("tool", "agent", "operation", "since", "until", "rows", "cursor"),
    "/feed": ("q", *FIELD_FILTERS, "since", "until", "cursor"),
    "/sign-in": ("next",),
}


def known_parameters(request: Request) -> dict[str, str]:
    """Those that the page takes, and that are not blank."""
    given = request.query_params
    return {name: given[name] for name in _KNOWN.get(request.scope["path"], ()) if parameter(request, name)}


def parameter(request: Request, name: str) -> str:
    return request.query_params.get(name, "").strip()


def parameters(request: Request, *names: str) -> dict[str, object]:
    return {name: parameter(request, name) for name in names}


def rows_wanted(request: Request, least: int) -> int:
    rows = parameter(request, "rows")
    return max(least, int(rows[:7])) if rows.isdecimal() else least
