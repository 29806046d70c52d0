"""GeneCIS: four tasks, in which each query picks among a few candidates of its own."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from square.datasets.base import Label, Part, Protocol, Source
from square.datasets.benchmark import Annotations, Benchmark
from square.datasets.reading import (
    find_file,
    find_folder,
    first_existing,
    missing_message,
    read_records,
    unique_ids,
)
from square.errors import SquareError
from square.item import WHOLE, Item, View
from square.query import Query

COCO = ("val2017", "coco2017/val2017", "coco/val2017")
# Visual Genome comes as two zips, which may be merged or left apart.
GENOME = tuple(
    f"{parent}{name}"
    for parent in ("", "Visual_Genome/")
    for name in ("VG_100K_all", "VG_All", "VG_100K", "VG_100K_2", "images/VG_100K", "images2/VG_100K_2")
)


def load(root: Path, source: Source) -> Annotations:
    coco = find_folder(root, *COCO)
    genome = [root / name for name in GENOME if (root / name).is_dir()] or [root / GENOME[0]]

    @cache
    def photo(number: int) -> Item:
        return Item(str(number), coco / f"{number:012}.jpg", WHOLE)

    @cache
    def crop(number: int, *box: float) -> Item:
        paths = [images / f"{number}.jpg" for images in genome]
        path = next((path for path in paths if path.exists()), paths[0])
        return Item(f"{number}@{','.join(f'{edge:.12g}' for edge in box)}", path, crop_view(*box))

    def item(entry: dict[str, Any]) -> Item:
        if "val_image_id" in entry:
            return photo(int(entry["val_image_id"]))
        return crop(int(entry["image_id"]), *map(float, entry["instance_bbox"]))

    tasks = source.parts or [task for task in GENECIS.parts if first_existing(root, *_annotation_files(task))]
    if not tasks:
        raise SquareError(missing_message(root, *_annotation_files(GENECIS.parts[0])))
    parts, labels = [], {}
    for task in tasks:
        items, queries = {}, []
        for position, record in enumerate(read_records(find_file(root, *_annotation_files(task)))):
            key = f"{task}-{position}"
            slots = [item(entry) for entry in (record["target"], *record["gallery"])]
            # Only slot 0 is right, even where the same image fills another slot.
            ids = unique_ids([slot.id for slot in slots], key)
            for name, slot in zip(ids, slots, strict=True):
                items[name] = slot if name == slot.id else replace(slot, id=name)
            reference = item(record["reference"])
            queries.append(Query(key, (reference,), record["condition"], task, candidates=tuple(ids)))
            labels[key] = Label((ids[0],))
        parts.append(Part(task, list(items.values()), queries))
    return Annotations(parts, labels)


def _annotation_files(task: str) -> tuple[str, str]:
    return f"genecis/{task}.json", f"{task}.json"


def crop_view(x: float, y: float, width: float, height: float) -> View:
    """The authors' crop. It grows the box only left and up, and published scores depend on that."""
    left, top = max(0.0, x - 0.7 * width), max(0.0, y - 0.7 * height)
    return View((left, top, left + 1.7 * width, top + 1.7 * height), pad=True, raw=True)


GENECIS = Benchmark(
    load,
    Protocol(("R@1", "R@2", "R@3"), headline="R@1", reference="not added to the candidates"),
    splits=("test",),
    official={("test", "focus_object"): (1960, None), ("test", "change_object"): (1960, None)},
    parts=("focus_attribute", "change_attribute", "focus_object", "change_object"),
)
