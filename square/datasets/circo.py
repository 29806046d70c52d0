"""CIRCO: queries with several right answers, over COCO's unlabeled images."""

import json
from pathlib import Path

from square.data import Ranking
from square.datasets.base import Dataset, Label, Part, Protocol, Source
from square.datasets.benchmark import Annotations, Benchmark, Rankings, Submission
from square.datasets.reading import find_file, id_list, missing_message, read_records
from square.errors import SquareError
from square.item import Item
from square.query import Query
from square.system.files import read_json

INFO = "COCO2017_unlabeled/annotations/image_info_unlabeled2017.json"


def load(root: Path, source: Source) -> Annotations:
    annotations = read_records(find_file(root, f"annotations/{source.split}.json"))
    images = root / "COCO2017_unlabeled/unlabeled2017"
    listing = read_json(root / INFO)["images"] if (root / INFO).exists() else []
    items = [Item(str(image["id"]), images / image["file_name"]) for image in listing]
    queries, labels = [], {}
    for record in annotations:
        key, number = str(record["id"]), int(record["reference_img_id"])
        reference = Item(str(number), images / f"{number:012}.jpg")
        text = record["relative_caption"]
        if "shared-concept" in source.variants:
            text = f"{record['shared_concept']}, but {text}"
        exclude = frozenset({reference.id} if "remove-reference" in source.variants else ())
        queries.append(Query(key, (reference,), text, exclude=exclude))
        if "gt_img_ids" in record:
            # Recall counts only the one target that the text was written for.
            gains = {str(record["target_img_id"]): 1.0}
            aspects = tuple(record.get("semantic_aspects", ()))
            labels[key] = Label(tuple(map(str, record["gt_img_ids"])), aspects, gains)
    return Annotations([Part("all", items, queries)], labels, "" if items else missing_message(root, INFO))


def write(dataset: Dataset, rankings: Rankings) -> dict[str, bytes]:
    lists = {key: list(map(int, ranking.ranking)) for key, ranking in rankings.items()}
    return {f"submission_{dataset.source.split}.json": json.dumps(lists).encode()}


def read(dataset: Dataset, path: Path) -> list[Ranking]:
    found = read_json(path)
    if not isinstance(found, dict):
        raise SquareError(f"{path}: a CIRCO submission is one JSON object, from query id to image ids")
    rankings = []
    for key, value in found.items():
        ids = id_list(path, key, value)
        if wrong := [image for image in ids if not image.isdecimal()]:
            raise SquareError(f"{path}, query {key}: {wrong[0]!r} is not a COCO image number")
        rankings.append(Ranking(key, [image.lstrip("0") or "0" for image in ids]))
    return rankings


CIRCO = Benchmark(
    load,
    Protocol(
        ("mAP@5", "mAP@10", "mAP@25", "mAP@50", "R@5", "R@10", "R@25", "R@50"),
        headline="mAP@5",
        reference="kept in the gallery",
    ),
    splits=("val", "test"),
    official={("val", "all"): (220, 123_403), ("test", "all"): (800, 123_403)},
    variants={
        "remove-reference": "the reference is removed from its ranking, where CIRCO's authors keep it",
        "shared-concept": "the text includes shared_concept, which most papers do not use",
    },
    submission=Submission(
        write, read, depth=50, upload="Upload the file at https://circo.micc.unifi.it/evaluation"
    ),
)
