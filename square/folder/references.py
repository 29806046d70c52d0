"""Turns what a user gives as a reference into a file, which is what the stages and the cache work with."""

import io
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL.Image import Image

from square.data import boxed
from square.errors import ImageError, SquareError
from square.folder.collection import FolderCollection
from square.folder.hits import Hit
from square.gallery.scoring import Scorer
from square.item import Item
from square.pictures import images
from square.query import Query
from square.store.file_cache import uploads
from square.system.files import clean_text

Files = str | Path | Sequence[str | Path] | None
Picture = str | Path | bytes | Image | Hit
Pictures = Picture | Sequence[Picture] | None

# A picture in memory is compared, pixel by pixel, with up to so many indexed ones that are this near.
TWINS, TWIN_COSINE = 4, 0.95


def make_query(
    image: Files = None,
    text: str | None = None,
    avoid: str | Sequence[str] = (),
    keep: float | None = None,
    box: Any = None,
    like: Files = None,
    unlike: Files = None,
) -> Query:
    query = Query("query", boxed(_items(image), box), clean_text(text or ""), keep=keep)
    return replace(query, liked=_items(like), unliked=_items(unlike)).avoiding(avoid)


def _items(files: Files) -> tuple[Item, ...]:
    paths = [files] if isinstance(files, str | Path) else files or []
    return tuple(Item(str(path), Path(path).expanduser()) for path in paths)


def as_files(pictures: Pictures, collection: FolderCollection) -> list[Path]:
    if pictures is None:
        return []
    several = isinstance(pictures, Sequence) and not isinstance(pictures, str | bytes | bytearray)
    return [_file(picture, collection) for picture in (pictures if several else [pictures])]  # type: ignore[union-attr]


def _file(picture: object, collection: FolderCollection) -> Path:
    if isinstance(picture, str | Path):
        return Path(picture)
    if isinstance(picture, Hit):
        return picture.path
    if isinstance(picture, bytes | bytearray):
        images.load(io.BytesIO(picture), side=64)  # What is no picture is refused, and not kept.
        return uploads(collection.embedder.cache).add(bytes(picture))
    if isinstance(picture, Image):
        pixels = images.normalised(picture)
        pixels.save(buffer := io.BytesIO(), "PNG", compress_level=1)
        path = uploads(collection.embedder.cache).add(buffer.getvalue())
        return _indexed_twin(pixels, path, collection) or path
    raise SquareError(f"a reference is a path, a PIL image, bytes or a Hit, not {type(picture).__name__}")


def _indexed_twin(pixels: Image, path: Path, collection: FolderCollection) -> Path | None:
    """The indexed file that a picture was opened from, so that it is not its own result."""
    if not len(gallery := collection.gallery):
        return None
    positions, cosines = next(gallery.search([Scorer(collection.embedder.images([Item("", path)]))], TWINS))
    for name in gallery.names(positions[cosines > TWIN_COSINE]):
        try:
            if np.array_equal(np.asarray(images.load(collection.folder / name)), np.asarray(pixels)):
                return collection.folder / name
        except ImageError:
            continue
    return None
