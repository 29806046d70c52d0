"""A warm search of 100,000 pictures with `--distinct`, against encoding its query."""

from collections.abc import Iterator
from functools import cache
from itertools import count, cycle
from pathlib import Path

import synthetic
from harness import SETS, Row, interleave
from labelled import CACHE

from square import Index
from square.folder.manifest import Manifest
from square.folder.scan import Scan
from square.pictures import images
from square.system.cache import cache_dir

PICTURES = 100_000


def photos() -> list[Path]:
    return sorted(SETS.glob("*/images/*.jpg"))


@cache
def library(work: Path) -> Index:
    """Synthetic vectors, under names that link to real photos."""
    made = synthetic.gallery(PICTURES, work, CACHE)
    (folder := work / "library").mkdir()
    for name, photo in zip(made.ids, cycle(photos()), strict=False):
        (folder / name).symlink_to(photo)
    own = cache_dir(work / "library-cache")
    (own / "models").symlink_to(CACHE / "models")
    index = Index(folder, cache=own)
    manifest = Manifest.of(Scan(list(made.ids), [0] * PICTURES, [0] * PICTURES))
    manifest.keys, store = made.keys, index.embedder.store
    manifest.rows = store.add([key.decode() for key in made.keys], made.matrix)
    manifest.align(store)
    manifest.write(index.storage.manifest_path)
    return index


def rows(work: Path) -> Iterator[Row]:
    index = library(work)
    encoder, numbers, unseen = index.embedder.encoder, count(), iter(photos()[::37])

    def encode(photo: Path | None) -> None:
        if photo:
            encoder.encode_images([encoder.prepare(images.load(photo, side=encoder.decode_side))])
        encoder.encode_texts([f"in blue, number {next(numbers)}"])

    def search(photo: Path | None) -> None:
        index.search(photo, f"in blue, number {next(numbers)}", top=20, distinct=True, remember=False)

    times = interleave(lambda: encode(next(unseen)), lambda: search(next(unseen)), rounds=20)
    yield Row("`--distinct` on 100,000 pictures: a new picture and a text", "encoding both", *times)
    times = interleave(lambda: encode(None), lambda: search(None), rounds=20)
    yield Row("The same with a text alone", "encoding the text", *times)
