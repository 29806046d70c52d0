"""Feedback, and the merging of copies: python bench/library.py

Their thresholds were chosen on the even queries and other pictures. This reports the odd ones.
"""

import random
from collections.abc import Set
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from harness import SETS
from labelled import LabelledSet, embedder
from PIL import Image, ImageEnhance

from square.datasets import Part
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


def merged(paths: list[Path]) -> int:
    """How many of these pictures repeat an earlier one."""
    part = Part("", [Item(str(path), path) for path in paths], [])
    leaders = PartCollection(part, embedder()).leaders(np.arange(len(paths)))
    return len(paths) - len(set(leaders))


def copies() -> None:
    print("\n| Merged by `--distinct` | Share |\n|---|---:|")
    kinds = {
        "A smaller copy": "scenes",
        "A shifted frame": "scenes",
        "The same photo in another hue": "recolour",
    }
    with TemporaryDirectory() as folder:
        for kind, name in kinds.items():
            photos = sorted((SETS / name / "images").iterdir())[3::7][:30]
            rng, found = random.Random(1), 0
            for photo in photos:
                other = Path(folder, f"{kind} {photo.name}")
                varied(Image.open(photo).convert("RGB"), kind, rng).save(other)
                found += merged([photo, other])
            print(f"| {kind} | {found} of {len(photos)} |", flush=True)
    for name in ("recolour", "shoes", "scenes", "clothing", "grocery"):
        photos = sorted((SETS / name / "images").iterdir())
        print(f"| All of `{name}` | {merged(photos)} of {len(photos):,} |", flush=True)


if __name__ == "__main__":
    print("| mAP@10 below the top five | No marks | With marks |\n|---|---:|---:|")
    print(*map(feedback, ("clothing", "grocery", "walkers composed")), sep="\n", flush=True)
    copies()
