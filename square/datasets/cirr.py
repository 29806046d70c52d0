"""CIRR: pairs of everyday photos, each within a set of six look-alikes."""

import json
from pathlib import Path

from square.data import Ranking
from square.datasets.base import Dataset, Label, Part, Protocol, Source
from square.datasets.benchmark import Annotations, Benchmark, Rankings, Submission
from square.datasets.reading import find_file, find_folder, id_list, read_records
from square.errors import SquareError
from square.item import Item
from square.query import Query
from square.system.files import read_json

VERSION = "rc2"


def load(root: Path, source: Source) -> Annotations:
    name = f"captions/cap.{VERSION}.{source.split}.json"
    return read_pairs(find_file(root, name, f"cirr/{name}"), root, source)


def read_pairs(captions: Path, root: Path, source: Source) -> Annotations:
    name = f"image_splits/split.{VERSION}.{source.split}.json"
    listing = read_json(find_file(root, name, f"cirr/{name}", f"CIRR/{name}", f"CIRR/cirr/{name}"))
    # The gallery is every image in the split file, including those that are no query's reference.
    items = _items(root, listing, "dev" if source.split == "val" else str(source.split))
    queries, labels = [], {}
    for pair in read_records(captions):
        key, reference = str(pair["pairid"]), pair["reference"]
        subset = tuple(member for member in pair["img_set"]["members"] if member != reference)
        text = pair["caption"].strip()
        queries.append(Query(key, (items[reference],), text, exclude=frozenset({reference}), subset=subset))
        if "target_hard" in pair and "soft-targets" in source.variants:
            gains = {image: gain for image, gain in pair["target_soft"].items() if gain > 0}
            labels[key] = Label(tuple(gains) or (pair["target_hard"],), gains=gains)
        elif "target_hard" in pair:
            labels[key] = Label((pair["target_hard"],))
    return Annotations([Part("all", list(items.values()), queries)], labels)


def _items(root: Path, listing: dict[str, str], split_folder: str) -> dict[str, Item]:
    places = ("img_raw", ".", "images", "images/img_raw", "cirr/img_raw", "cirr", "CIRR/img_raw", "CIRR")
    # In the common layout the images lie beside cirr/, which --root may name.
    above = ("..",) if root.name == "cirr" else ()
    images = find_folder(root, *(f"{place}/{split_folder}" for place in places + above))
    if not images.exists() and (root / "images").is_dir():
        return {key: Item(key, root / "images" / Path(path).name) for key, path in listing.items()}
    return {key: Item(key, images.parent / path) for key, path in listing.items()}


def write(dataset: Dataset, rankings: Rankings) -> dict[str, bytes]:
    recall = {key: found.ranking for key, found in rankings.items()}
    subset = {key: found.subset_ranking for key, found in rankings.items()}
    files = {}
    for metric, lists in (("recall", recall), ("recall_subset", subset)):
        # Never indented: that alone takes the recall file past the server's limit.
        content = json.dumps({"version": VERSION, "metric": metric, **lists}, separators=(",", ":"))
        files[f"{dataset.source.split}_pred_ranks_{metric}.json"] = content.encode()
    return files


def read(dataset: Dataset, path: Path) -> list[Ranking]:
    found = read_json(path)
    if not isinstance(found, dict) or found.pop("version", None) != VERSION:
        raise SquareError(f'{path}: a CIRR submission is one JSON object with "version": "{VERSION}"')
    metric = found.pop("metric", None)
    if metric not in ("recall", "recall_subset"):
        raise SquareError(f'{path}: "metric" must be "recall" or "recall_subset"')
    lists = {key: id_list(path, key, ids) for key, ids in found.items()}
    if metric == "recall":
        return [Ranking(key, ids) for key, ids in lists.items()]
    return [Ranking(key, [], subset_ranking=ids) for key, ids in lists.items()]


CIRR = Benchmark(
    load,
    Protocol(
        ("R@1", "R@2", "R@5", "R@10", "R@50", "Rsubset@1", "Rsubset@2", "Rsubset@3"),
        headline="R@1",
        summary=("R@5", "Rsubset@1"),
    ),
    splits=("val", "test1", "train"),
    official={("val", "all"): (4181, 2297), ("test1", "all"): (4148, 2315)},
    variants={"soft-targets": "scored with soft targets, where most papers use the hard target"},
    submission=Submission(
        write,
        read,
        depth=50,
        subset_depth=3,
        max_bytes=5_000_000,
        upload="Upload each file at https://cirr.cecs.anu.edu.au/test_process/",
    ),
)
