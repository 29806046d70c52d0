"""Warm searches with `--distinct`: of 100,000 pictures, and of pages of text."""

import statistics
import time
from collections.abc import Iterator
from functools import cache
from itertools import count, cycle
from pathlib import Path

import documents
import synthetic
from harness import SETS, Row, interleave, own_cache
from labelled import CACHE

from square import Index
from square.folder import copies
from square.folder.manifest import Manifest
from square.folder.scan import Scan
from square.pictures import images

PICTURES, PAGES = 100_000, 300


def photos() -> list[Path]:
    return sorted(SETS.glob("*/images/*.jpg"))


@cache
def library(work: Path) -> Index:
    """Synthetic vectors, under names that link to real photos."""
    made = synthetic.gallery(PICTURES, work, CACHE)
    (folder := work / "library").mkdir()
    for name, photo in zip(made.ids, cycle(photos()), strict=False):
        (folder / name).symlink_to(photo)
    index = Index(folder, cache=own_cache(work / "library-cache"))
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
    yield from pages(work)


def pages(work: Path) -> Iterator[Row]:
    """Nearly all their vectors are near each other, so pixels have to tell every one apart."""
    (folder := work / "pages").mkdir()
    for number in range(PAGES):
        documents.letter(number).save(folder / f"{number}.jpg")
    index = Index(folder, cache=own_cache(work / "pages-cache"))
    index.update()
    cpu_seconds = []

    def search(top: int) -> None:
        for remembered in (copies._look_alike, copies._thumbprint, copies._close_up):
            remembered.cache_clear()
        start = time.process_time()
        assert len(index.search(text="a letter", top=top, distinct=True)) == top
        cpu_seconds.append(time.process_time() - start)

    times = interleave(lambda: search(20), lambda: search(200))
    note = f"{statistics.median(cpu_seconds[1::2]):.1f} CPU seconds, with nothing decoded beforehand"
    yield Row(f"200 `--distinct` results among {PAGES} A4 pages of text", "20 results", *times, note)
