"""Feedback, and the merging of copies: python bench/library.py

Their thresholds were chosen on the even queries and other pictures. This reports the odd ones.
"""

import random
from collections.abc import Iterator, Set
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import documents
import numpy as np
from harness import SETS
from labelled import LabelledSet, embedder
from more_itertools import map_reduce
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageEnhance

from square.datasets import Part
from square.folder.copies import LEAST_COSINE
from square.item import Item
from square.pipeline import FuseStage, Outcome, SearchStage, run_stages
from square.query import Query
from square.runs.collection import PartCollection
from square.sqaf.default import Default

MARKED = 5


def search(collection: PartCollection, query: Query, top: int = 10) -> list[str]:
    stages = [FuseStage(collection, Default()), SearchStage(collection, top)]
    (outcome,) = run_stages([Outcome(query)], stages)
    if outcome.error:
        raise outcome.error
    return outcome.order


def average_precision(ranking: list[str], targets: Set[str]) -> float:
    """AP@10, in percent."""
    ranks = [rank for rank, name in enumerate(ranking, 1) if name in targets]
    return 100 * sum(found / rank for found, rank in enumerate(ranks, 1)) / min(10, len(targets))


def feedback(name: str) -> str:
    """The top five are marked by the labels, and the rest are scored."""
    labelled = LabelledSet(name)
    collection = PartCollection(labelled.dataset.parts[0], labelled.embedder)
    scores = []
    for query in labelled.queries[1::2]:
        marked = search(collection, query, MARKED)
        targets = set(labelled.dataset.labels[query.id].targets)
        unmarked_targets = targets - set(marked)
        if not unmarked_targets:
            continue
        plain = replace(query, exclude=query.exclude.union(marked))
        liked = tuple(collection.item(result) for result in marked if result in targets)
        unliked = tuple(collection.item(result) for result in marked if result not in targets)
        rankings = search(collection, plain), search(collection, replace(plain, liked=liked, unliked=unliked))
        scores.append([average_precision(ranking, unmarked_targets) for ranking in rankings])
    before, after = np.mean(scores, axis=0)
    return f"| `{name}` | {before:.1f} | **{after:.1f}** |"


def varied(image: Image.Image, kind: str, rng: random.Random) -> Image.Image:
    if kind == "A smaller copy":
        return image.resize((image.width * 2 // 3, image.height * 2 // 3))
    if kind == "The same photo in another hue":
        hue, *others = image.convert("HSV").split()
        return Image.merge("HSV", (hue.point(lambda value: (value + 60) % 256), *others)).convert("RGB")
    left, top = rng.uniform(0, 0.06), rng.uniform(0, 0.06)
    box = np.multiply((left, top, left + 0.94, top + 0.94), image.size * 2)
    frame = image.rotate(rng.uniform(-1.5, 1.5), Image.Resampling.BICUBIC).crop(tuple(box))
    return ImageEnhance.Brightness(frame).enhance(rng.uniform(0.93, 1.07))


def merged(paths: list[Path]) -> NDArray[np.int64]:
    """How many of these pictures repeat an earlier one, by `--distinct` and by their vectors alone."""
    collection = PartCollection(Part("", [Item(str(path), path) for path in paths], []), embedder())
    leaders, vectors = collection.leaders(np.arange(len(paths))), collection.gallery.vectors()
    is_near = np.tril(vectors @ vectors.T >= LEAST_COSINE, -1).any(axis=1)
    return np.array([len(paths) - len(set(leaders)), is_near.sum()])


def saved(image: Image.Image, folder: Path, second: int | None = None) -> Path:
    """With `second`, it was taken so long after noon."""
    path, tags = folder / f"{len(list(folder.iterdir()))}.jpg", Image.Exif()
    if second is not None:
        tags[ExifTags.Base.DateTimeOriginal] = f"2024:06:30 12:{second // 60:02}:{second % 60:02}"
    image.save(path, exif=tags)
    return path


def with_passer_by(photo: Path, person: Path, across: float) -> Image.Image:
    image = Image.open(photo).convert("RGB")
    figure = Image.open(person).resize((image.width // 14, image.height // 5))
    image.paste(figure, (round(across * image.width), image.height // 2))
    return image


def pairs(folder: Path) -> Iterator[tuple[str, list[Path]]]:
    """Each pair's kind, and its two files."""
    kinds = {
        "A smaller copy": "scenes",
        "A shifted frame": "scenes",
        "The same photo in another hue": "recolour",
    }
    for kind, name in kinds.items():
        rng = random.Random(1)
        for photo in photos_of(name)[3::7][:30]:
            yield kind, [photo, saved(varied(Image.open(photo).convert("RGB"), kind, rng), folder)]
    for photo, person in zip(photos_of("scenes")[301::2][:30], photos_of("walkers"), strict=False):
        empty, here = Image.open(photo).convert("RGB"), with_passer_by(photo, person, 0.4)
        moved = saved(with_passer_by(photo, person, 0.45), folder, 1)
        yield "A second later, a passer-by has moved", [saved(here, folder, 0), moved]
        yield "A second later, a passer-by has appeared", [saved(empty, folder, 0), saved(here, folder, 1)]
        yield "With no dates, a passer-by has appeared", [saved(empty, folder), saved(here, folder)]
    for draw in (documents.letter, documents.receipt, documents.screenshot):
        for seed in range(10):
            page = saved(draw(seed), folder, 0)
            yield (
                "A document and a smaller copy",
                [page, saved(varied(draw(seed), "A smaller copy", rng), folder)],
            )
            yield "Two documents of one layout, a second apart", [page, saved(draw(seed + 10), folder, 1)]


def photos_of(name: str) -> list[Path]:
    return sorted((SETS / name / "images").iterdir())


def copies() -> None:
    print("\n| Merged | By `--distinct` | By vectors alone | Of |\n|---|---:|---:|---:|")
    with TemporaryDirectory() as folder:
        counts = map_reduce(pairs(Path(folder)), lambda pair: pair[0], lambda pair: merged(pair[1]))
    for kind, results in counts.items():
        print("| {} | {} | {} | {} |".format(kind, *sum(results), len(results)), flush=True)
    for name in ("streets", "recolour", "shoes", "scenes", "clothing", "grocery"):
        photos = photos_of(name)
        print("| All of `{}` | {:,} | {:,} | {:,} |".format(name, *merged(photos), len(photos)), flush=True)


if __name__ == "__main__":
    print("| mAP@10 below the top five | No marks | With marks |\n|---|---:|---:|")
    print(*map(feedback, ("clothing", "grocery", "walkers composed")), sep="\n", flush=True)
    copies()
