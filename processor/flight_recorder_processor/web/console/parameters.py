"""What a page's address says."""

from starlette.requests import Request


def parameter(request: Request, name: str) -> str:
    return request.query_params.get(name, "").strip()


def parameters(request: Request, *names: str) -> dict[str, object]:
    return {name: parameter(request, name) for name in names}


def rows_wanted(request: Request, least: int) -> int:
    rows = parameter(request, "rows")
    return max(least, int(rows[:7])) if rows.isdecimal() else least
