"""Runs an encoder over files, decoding the next batch while it computes this one."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, Protocol

from more_itertools import chunked
from PIL.Image import Image

from square.data import Vectors
from square.encoders.base import Encoder
from square.errors import ImageError
from square.item import Item, View, is_video
from square.pictures import images
from square.pictures.video import VideoReader


class TransientFailure(str):
    """A reason for having no vector that is no fault of the file's content, so the file is tried again."""


# For each item's id, its vector or the reason that it has none. A plain `str` means a damaged file.
Batch = dict[str, Vectors | str]
# `encode_files`, or a stand-in that does the same work elsewhere. Batches may come in any order.
Compute = Callable[[Encoder, Iterable[Item]], Iterator[Batch]]


class ImageModel(Protocol):
    """What `encode_files` needs of an encoder. A detector has the same."""

    @property
    def batch_size(self) -> int: ...

    @property
    def decode_side(self) -> int | None: ...

    def prepare(self, image: Image) -> Any: ...

    def encode_images(self, prepared: Sequence[Any]) -> Iterable[Vectors]: ...


def successes(batch: Batch) -> dict[str, Vectors]:
    return {key: value for key, value in batch.items() if not isinstance(value, str)}


def encode_files(encoder: ImageModel, items: Iterable[Item]) -> Iterator[Batch]:
    def encode(futures: dict[str, Future[Batch]]) -> Batch:
        batch: Batch = {key: future.result()[key] for key, future in futures.items()}
        if prepared := successes(batch):
            batch.update(zip(prepared, encoder.encode_images(list(prepared.values())), strict=True))
        return batch

    with ExitStack() as stack:
        decoding: deque[dict[str, Future[Batch]]] = deque()
        for group in chunked(_start_decoding(encoder, items, stack), encoder.batch_size):
            decoding.append(dict(group))
            if len(decoding) > 1:
                yield encode(decoding.popleft())
        yield from map(encode, decoding)


def _start_decoding(
    encoder: ImageModel, items: Iterable[Item], stack: ExitStack
) -> Iterator[tuple[str, Future[Batch]]]:
    """Each item's id, and the task that decodes it. Regions of one picture share a task."""
    videos = stack.enter_context(closing(VideoReader()))
    # One thread reads all videos, so that their frames are asked for in order.
    photo_pool, video_pool = ThreadPoolExecutor(min(16, os.cpu_count() or 1)), ThreadPoolExecutor(1)
    for pool in (photo_pool, video_pool):
        stack.callback(pool.shutdown, cancel_futures=True)
    for (path, *_), group in groupby(items, _picture_of):
        regions = list(group)
        pool = video_pool if is_video(path) else photo_pool
        task = pool.submit(_decode, encoder, regions, encoder.decode_side, videos)
        yield from ((item.id, task) for item in regions)


def _picture_of(item: Item) -> tuple[Path, View, bool]:
    # The whole picture is decoded apart, so that its vector does not depend on whether it has regions.
    return item.path, replace(item.view, box=None, pad=False), item.view.box is None


def _decode(encoder: ImageModel, items: Sequence[Item], side: int | None, videos: VideoReader) -> Batch:
    """What the encoder takes for each of these views of one picture, or the reason that there is nothing."""
    ids = [item.id for item in items]
    try:
        with images.loaded_views(items[0].path, [item.view for item in items], side, videos) as views:
            return dict(zip(ids, map(encoder.prepare, views), strict=True))
    except ImageError as error:
        return dict.fromkeys(ids, TransientFailure(error.reason) if error.passing else error.reason)
    except MemoryError:
        return dict.fromkeys(ids, TransientFailure("not enough memory"))
