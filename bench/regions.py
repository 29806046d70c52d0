"""Prints the accuracy tables of docs/regions.md: python bench/regions.py [--default-size]"""

import json
import shutil
from pathlib import Path
from unittest.mock import patch

import footage
import numpy as np
import typer
from accuracy import heading
from harness import SETS
from labelled import CACHE, LabelledSet

from square import Hit, Index
from square.item import Box
from square.regions.options import RegionOptions
from square.sqaf.default import Default
from square.sqaf.linear import Sum

SLIDES = 100
# A result's box is right from this intersection over union on.
OVERLAP = 0.4


def in_regions(name: str, kind: str) -> LabelledSet:
    return LabelledSet(name, regions=RegionOptions((kind,)))


def precisions(labelled: LabelledSet, fusion: object) -> str:
    scores = labelled.precisions(fusion)
    return f"{scores.mean():.1f} ({scores[labelled.is_odd].mean():.1f})"


def regions_table() -> None:
    print(heading("mAP@10: all queries (odd ones)", "Whole pictures", "Regions, vector sum", "Regions"))
    for folder, kind, groups in (("streets", "people", "composed text"), ("things", "tiles", "text pointed")):
        for name in (f"{folder} {group}" for group in groups.split()):
            whole, parts = LabelledSet(name), in_regions(name, kind)
            cells = precisions(whole, Default()), precisions(parts, Sum()), precisions(parts, Default())
            print(f"| `{name}`, with {kind} | {' | '.join(cells)} |", flush=True)


def overlap(box: Box, other: Box) -> float:
    both = np.prod(np.clip(np.minimum(box[2:], other[2:]) - np.maximum(box[:2], other[:2]), 0, None))
    areas = [np.prod(np.subtract(each[2:], each[:2])) for each in (box, other)]
    return both / (sum(areas) - both)


def right_boxes() -> None:
    streets, targets = in_regions("streets", "people"), json.loads((SETS / "streets/boxes.json").read_text())
    is_right = []
    for query, ranking in streets.rankings(Default(), streets.queries).items():
        first = ranking.ranking[0]
        if first in targets[query]:
            is_right.append(overlap(ranking.boxes[first], targets[query][first]) >= OVERLAP)
    print(f"\nOf {len(is_right)} first results in a right frame, {np.mean(is_right):.1%} have the right box.")


def at_default_size() -> None:
    """Detections at another size are kept apart by their recipe."""
    with patch.multiple("square.regions.detector", SHORT_SIDE=800, LONG_SIDE=1333, RECIPE="default size"):
        for name in ("streets composed", "streets text"):
            print(f"`{name}` at DETR's own size: {precisions(in_regions(name, 'people'), Default())}")


def slides() -> None:
    """The targets of `scenes` as files, and as the shots of a video. References are never among them."""
    scenes, work = LabelledSet("scenes"), CACHE / "slides"
    targets = {query.id: scenes.dataset.labels[query.id].targets[0] for query in scenes.queries}
    photos = list(dict.fromkeys(targets.values()))[:SLIDES]
    queries = [q for q in scenes.queries if targets[q.id] in photos and q.references[0].id not in photos]
    if not work.exists():
        footage.slideshow(work / "video/slides.mp4", [SETS / "scenes/images" / photo for photo in photos])
        (work / "files").mkdir()
        for photo in photos:
            shutil.copy(SETS / "scenes/images" / photo, work / "files")

    def shown(hit: Hit) -> str:
        return hit.id if hit.time is None else photos[int(hit.time // footage.SHOT_SECONDS)]

    print(heading(f"{len(queries)} queries of {SLIDES} photos", "mAP@10", "Top fives with a shot twice"))
    for form in ("files", "video"):
        index = indexed(work / form)
        rankings = [list(map(shown, index.search(q.references[0].path, q.text))) for q in queries]
        pairs = [(targets[query.id], ranking) for query, ranking in zip(queries, rankings, strict=True)]
        scores = [1 / (ranking.index(target) + 1) if target in ranking else 0 for target, ranking in pairs]
        repeats = sum(len(set(ranking[:5])) < 5 for ranking in rankings)
        print(f"| As {form} | {100 * np.mean(scores):.1f} | {repeats} |", flush=True)


def indexed(folder: Path) -> Index:
    index = Index(folder, videos=True, precision="fast", cache=CACHE)
    index.update()
    return index


def main(default_size: bool = False) -> None:
    regions_table()
    right_boxes()
    slides()
    if default_size:
        at_default_size()


if __name__ == "__main__":
    typer.run(main)
