"""Runs a query for a request: a few at a time, each within a budget, and no longer than its client waits."""

import asyncio
from collections.abc import Awaitable, Callable

import anyio
from anyio.lowlevel import RunVar
from starlette.requests import Request
from starlette.responses import Response

from flight_recorder_processor.base.budgets import Budget
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.store import Store

QUERY_SECONDS = 120
QUERY_MEGABYTES = 300
# Each holds a connection to the store, and none takes a thread from the pool that gives receipts.
_AT_ONCE = 4
_turns: RunVar[anyio.CapacityLimiter] = RunVar("query turns")

View = Callable[[Request], Response]


def snapshot_for(request: Request, store: Store) -> Snapshot:
    return Snapshot(store, request.state.caller, request.state.budget)


def bounded(view: View) -> Callable[[Request], Awaitable[Response]]:
    """The request's body must have been read, if the view needs it."""

    async def endpoint(request: Request) -> Response:
        if (turns := _turns.get(None)) is None:
            _turns.set(turns := anyio.CapacityLimiter(_AT_ONCE))
        budget = request.state.budget = Budget(QUERY_SECONDS, QUERY_MEGABYTES)
        watching = asyncio.create_task(_abandon_when_gone(request, budget))
        try:
            return await anyio.to_thread.run_sync(view, request, limiter=turns)
        finally:
            watching.cancel()

    return endpoint


async def _abandon_when_gone(request: Request, budget: Budget) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    budget.abandon()
