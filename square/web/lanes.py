"""Threads for one kind of work, so that slow work never holds up quick work."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import BoundedSemaphore
from typing import TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import Request

T = TypeVar("T")


class Lane:
    def __init__(self, name: str, workers: int, waiting: int) -> None:
        self.name = name
        self._pool = ThreadPoolExecutor(workers)
        self._places = BoundedSemaphore(workers + waiting)

    async def run(self, request: Request, work: Callable[[], T]) -> T:
        """Work that has not begun is dropped once its client has gone."""
        if not self._places.acquire(blocking=False):
            raise HTTPException(503, f"too many requests are waiting for {self.name}; try again shortly")
        future = self._pool.submit(work)
        future.add_done_callback(lambda _: self._places.release())
        result = asyncio.wrap_future(future)
        while not (await asyncio.wait([result], timeout=0.1))[0]:
            if await request.is_disconnected() and future.cancel():
                raise HTTPException(499, "the client has gone")
        return result.result()

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
