"""Runs an encoder over files, decoding the next batch while it computes this one."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from more_itertools import chunked

from square.data import Vectors
from square.encoders.base import Encoder
from square.errors import ImageError
from square.item import Item
from square.pictures import images


class TransientFailure(str):
    """A reason for having no vector that is no fault of the file's content, so the file is tried again."""


# For each item's id, its vector or the reason that it has none. A plain `str` means a damaged file.
Batch = dict[str, Vectors | str]
# `encode_files`, or a stand-in that does the same work elsewhere. Batches may come in any order.
Compute = Callable[[Encoder, Iterable[Item]], Iterator[Batch]]


def successes(batch: Batch) -> dict[str, Vectors]:
    return {key: value for key, value in batch.items() if not isinstance(value, str)}


def encode_files(encoder: Encoder, items: Iterable[Item]) -> Iterator[Batch]:
    def decode(item: Item, side: int | None) -> Any:
        try:
            with images.loaded(item.path, item.view, side) as image:
                return encoder.prepare(image)
        except ImageError as error:
            return TransientFailure(error.reason) if error.passing else error.reason
        except MemoryError:
            return TransientFailure("not enough memory")

    def encode(futures: dict[str, Future[Any]]) -> Batch:
        batch: Batch = {key: future.result() for key, future in futures.items()}
        if prepared := successes(batch):
            batch.update(zip(prepared, encoder.encode_images(list(prepared.values())), strict=True))
        return batch

    pool = ThreadPoolExecutor(min(16, os.cpu_count() or 1))
    try:
        decoding: deque[dict[str, Future[Any]]] = deque()
        for group in chunked(items, encoder.batch_size):
            decoding.append({item.id: pool.submit(decode, item, encoder.decode_side) for item in group})
            if len(decoding) > 1:
                yield encode(decoding.popleft())
        yield from map(encode, decoding)
    finally:
        pool.shutdown(cancel_futures=True)
