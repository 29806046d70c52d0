"""Threads for one kind of work, so that slow work never holds up quick work."""

import math
from collections.abc import Callable
from typing import TypeVar

import anyio
from starlette.exceptions import HTTPException
from starlette.requests import Request

T = TypeVar("T")


class WorkQueue:
    def __init__(self, name: str, workers: int, waiting: int, abandon: bool = False) -> None:
        """`waiting` jobs may wait for a worker. With `abandon`, a client that leaves frees its worker."""
        self.name, self.abandon = name, abandon
        self._workers = anyio.CapacityLimiter(workers)
        self._places = anyio.CapacityLimiter(workers + waiting)
        # anyio counts an abandoned thread against its limiter until it ends, so that limiter sets no limit.
        self._threads = anyio.CapacityLimiter(math.inf)

    async def run(self, request: Request, work: Callable[[], T]) -> T:
        """Runs `work` in a thread. If the client leaves before it has begun, it is dropped."""
        if not self._places.available_tokens:
            raise HTTPException(503, f"too many requests are waiting for {self.name}; try again shortly")
        async with self._places:
            try:
                async with anyio.create_task_group() as group:
                    group.start_soon(_cancel_when_gone, request, group.cancel_scope)
                    async with self._workers:
                        result = await anyio.to_thread.run_sync(
                            work, limiter=self._threads, abandon_on_cancel=self.abandon
                        )
                    group.cancel_scope.cancel()
                    return result
            except ExceptionGroup as failed:
                raise failed.exceptions[0] from None
        raise HTTPException(499, "the client has gone")


async def _cancel_when_gone(request: Request, scope: anyio.CancelScope) -> None:
    while not await request.is_disconnected():
        await anyio.sleep(0.1)
    scope.cancel()
