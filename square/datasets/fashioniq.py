"""FashionIQ: dresses, shirts and tops, each category with a gallery of its own."""

import json
from pathlib import Path
from typing import Any

from square.data import Ranking
from square.datasets.base import Dataset, Label, Part, Protocol, Source
from square.datasets.benchmark import Annotations, Benchmark, Rankings, Submission
from square.datasets.reading import find_file, id_list, read_records
from square.errors import SquareError
from square.folder.scan import scan
from square.item import Item
from square.query import Query
from square.system.files import read_json


def load(root: Path, source: Source) -> Annotations:
    if "val-gallery" in source.variants and source.split == "test":
        raise SquareError("the variant val-gallery needs the targets, which the test split hides")
    shared = _images_by_id(root / "images")
    parts, labels = [], {}
    for category in source.parts or FASHIONIQ.parts:
        pairs = _read_pairs(root, category, source.split)
        ids = read_json(find_file(root, f"image_splits/split.{category}.{source.split}.json"))
        if "val-gallery" in source.variants:
            ids = {pair[role] for pair in pairs for role in ("candidate", "target")}
        files = _images_by_id(root / "resized_images" / category) | shared
        items = {key: Item(key, files.get(key) or root / f"images/{key}.png") for key in ids}
        queries = []
        for position, pair in enumerate(pairs):
            key = f"{category}-{position}"
            text = join_captions(pair["captions"])
            queries.append(Query(key, (items[pair["candidate"]],), text, "fashion"))
            if "target" in pair:
                labels[key] = Label((pair["target"],))
        parts.append(Part(category, list(items.values()), queries))
    return Annotations(parts, labels)


def join_captions(captions: list[str]) -> str:
    """Joins a pair's two captions exactly as WeiMoCIR and CLIP4Cir do, even where one is empty."""
    first, second = (caption.strip(".?, ") for caption in captions)
    return f"{first.capitalize()} and {second}"


def _read_pairs(root: Path, category: str, split: str | None) -> list[dict[str, Any]]:
    return read_records(find_file(root, f"captions/cap.{category}.{split}.json"))


def _images_by_id(images: Path) -> dict[str, Path]:
    """Whatever each file's extension. An empty file from a failed download gives way to a real one."""
    if not images.is_dir():
        return {}
    found = scan(images)
    ordered = sorted(zip(map(bool, found.sizes), found.names, strict=True))
    return {name.rpartition("/")[2].rpartition(".")[0]: images / name for _, name in ordered}


def write(dataset: Dataset, rankings: Rankings) -> dict[str, bytes]:
    files, split = {}, dataset.source.split
    for part in dataset.parts:
        pairs = _read_pairs(Path(str(dataset.source.root)), part.name, split)
        for pair, query in zip(pairs, part.queries, strict=True):
            pair["ranking"] = rankings[query.id].ranking
        files[f"{part.name}.{split}.pred.json"] = json.dumps(pairs).encode()
    return files


def read(dataset: Dataset, path: Path) -> list[Ranking]:
    pairs = read_records(path)
    # Records have no id, so the references and their order tell the category.
    for part in dataset.parts:
        if [pair.get("candidate") for pair in pairs] == [query.references[0].id for query in part.queries]:
            return [
                Ranking(query.id, id_list(path, query.id, pair.get("ranking")))
                for pair, query in zip(pairs, part.queries, strict=True)
            ]
    sizes = ", ".join(f"{part.name} has {len(part.queries):,}" for part in dataset.parts)
    raise SquareError(
        f"{path}: its {len(pairs):,} records are not those of a {dataset.source.split} caption file,"
        f" in the same order ({sizes}); check --split"
    )


FASHIONIQ = Benchmark(
    load,
    Protocol(("R@10", "R@50"), headline="R@10", reference="kept in the gallery", summary=("R@10", "R@50")),
    splits=("val", "test", "train"),
    official={
        ("val", "dress"): (2017, 3817),
        ("val", "shirt"): (2038, 6346),
        ("val", "toptee"): (1961, 5373),
        ("test", "dress"): (2024, 3818),
        ("test", "shirt"): (2038, 6346),
        ("test", "toptee"): (2056, 5374),
    },
    parts=("dress", "shirt", "toptee"),
    variants={"val-gallery": "the smaller VAL gallery of references and targets, which gives higher scores"},
    submission=Submission(
        write, read, depth=50, upload="The 2019 challenge's server may be closed; papers report val"
    ),
)
