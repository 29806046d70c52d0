"""Runs an encoder over files, decoding the next batch while it computes this one."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from more_itertools import chunked
from numpy.typing import NDArray

from square.data import Vectors
from square.encoders.base import Encoder
from square.errors import ImageError
from square.item import Item
from square.pictures import images

# Ends a reason that says nothing against the file's content.
PASSING = " (it will be tried again)"

# For each item's id, its vector or the reason that it has none.
Batch = dict[str, Vectors | str]
# `encode_files`, or a stand-in that does the same work elsewhere. Batches may come in any order.
Compute = Callable[[Encoder, Iterable[Item]], Iterator[Batch]]


def encode_files(encoder: Encoder, items: Iterable[Item]) -> Iterator[Batch]:
    def decode(item: Item, side: int | None) -> NDArray[Any] | str:
        try:
            with images.loaded(item.path, item.view, side) as image:
                return encoder.prepare(image)
        except ImageError as error:
            return error.reason + PASSING * error.passing
        except MemoryError:
            return "not enough memory" + PASSING

    def encode(futures: dict[str, Future[NDArray[Any] | str]]) -> Batch:
        batch: Batch = {key: future.result() for key, future in futures.items()}
        if good := {key: pixels for key, pixels in batch.items() if not isinstance(pixels, str)}:
            batch.update(zip(good, encoder.encode_images(list(good.values())), strict=True))
        return batch

    pool = ThreadPoolExecutor(min(16, os.cpu_count() or 1))
    try:
        ahead: deque[dict[str, Future[NDArray[Any] | str]]] = deque()
        for group in chunked(items, encoder.batch_size):
            ahead.append({item.id: pool.submit(decode, item, encoder.decode_side) for item in group})
            if len(ahead) > 1:
                yield encode(ahead.popleft())
        yield from map(encode, ahead)
    finally:
        pool.shutdown(cancel_futures=True)
