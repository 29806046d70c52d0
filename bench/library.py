"""Feedback, the verdict that nothing fits, and the merging of copies: python bench/library.py

Their thresholds were chosen on the even queries and other pictures. This reports the odd ones.
"""

import random
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from harness import SETS
from labelled import LabelledSet, embedder
from PIL import Image, ImageEnhance

from square import pipeline
from square.datasets import Part
from square.folder.collection import FolderCollection
from square.item import Item
from square.query import Query
from square.runs.retrieving import part_gallery
from square.sqaf.default import Default

MARKED = 5
DESCRIBED = ("shoes", "scenes", "walkers text", "clothing", "grocery")
# Both show people outdoors, so a description of one may well fit the other.
RELATED = {"scenes", "walkers text"}


def collection(one: LabelledSet, without: tuple[str, ...] = ()) -> FolderCollection:
    mask = ~np.isin(one.gallery.ids, without) if without else None
    return FolderCollection(Path(one.dataset.source.dataset, "images"), one.embedder, one.gallery, mask)


def ranked(one: LabelledSet, query: Query, without: tuple[str, ...] = (), top: int = 10):
    return pipeline.search(query, collection(one, (*query.exclude, *without)), top, Default())


def feedback(name: str) -> str:
    """The top five are marked by the labels, and the rest are scored."""
    one, scores = LabelledSet(name), []
    for query in one.queries[1::2]:
        marked, targets = (
            tuple(ranked(one, query, top=MARKED).order),
            set(one.dataset.labels[query.id].targets),
        )
        if not (left := targets - set(marked)):
            continue
        items = list(map(collection(one).item, marked))
        liked = tuple(item for item in items if item.id in targets)
        steered = replace(query, liked=liked, unliked=tuple(item for item in items if item not in liked))
        hits = [np.isin(ranked(one, asked, marked).order, list(left)) for asked in (query, steered)]
        scores.append(
            [100 * (hit.cumsum() / np.arange(1, 11))[hit].sum() / min(10, len(left)) for hit in hits]
        )
    before, after = np.mean(scores, axis=0)
    return f"| `{name}` | {before:.1f} | **{after:.1f}** |"


def descriptions(one: LabelledSet) -> list[Query]:
    texts = {query.id: (one.captions.get(query.id) or query) for query in one.queries[1::2]}
    return [Query(key, text=getattr(said, "caption", None) or said.text) for key, said in texts.items()]


def told_nothing(sets: dict[str, LabelledSet]) -> None:
    def share(outcomes) -> str:
        return f"{100 * np.mean([outcome.nothing_fits for outcome in outcomes]):.0f}%"

    asked_as = "Its queries | Its descriptions | Descriptions without their targets"
    print(f"\n| Set | {asked_as} | Descriptions in unrelated sets |")
    print("|---|---:|---:|---:|---:|")
    for name, one in sets.items():
        asked, labels = descriptions(one), one.dataset.labels
        others = [sets[b] for a, b in permutations(DESCRIBED, 2) if a == name and {a, b} != RELATED]
        cells = [
            share(ranked(one, query) for query in one.queries[1::2]),
            share(ranked(one, query) for query in asked),
            share(ranked(one, query, labels[query.id].targets) for query in asked),
            share(ranked(other, query) for other in others for query in asked) if others else "",
        ]
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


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
    gallery = part_gallery(Part("", [Item(str(path), path) for path in paths], []), embedder())
    leaders = FolderCollection(Path(), embedder(), gallery).leaders(np.arange(len(paths)))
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
            photos, rng, found = sorted((SETS / name / "images").iterdir())[3::7][:30], random.Random(1), 0
            for photo in photos:
                varied(Image.open(photo).convert("RGB"), kind, rng).save(
                    other := Path(folder, f"{kind} {photo.name}")
                )
                found += merged([photo, other])
            print(f"| {kind} | {found} of {len(photos)} |", flush=True)
    for name in ("recolour", "shoes", "scenes", "clothing", "grocery"):
        photos = sorted((SETS / name / "images").iterdir())
        print(f"| All of `{name}` | {merged(photos)} of {len(photos):,} |", flush=True)


if __name__ == "__main__":
    print("| mAP@10 below the top five | No marks | With marks |\n|---|---:|---:|")
    print(*map(feedback, ("clothing", "grocery", "walkers composed")), sep="\n", flush=True)
    told_nothing({name: LabelledSet(name) for name in (*DESCRIBED, "walkers composed")})
    copies()
