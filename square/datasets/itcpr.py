"""ITCPR: the same person in other clothes."""

from collections import defaultdict
from pathlib import Path

from square.datasets.base import Label, Part, Protocol, Source
from square.datasets.benchmark import Annotations, Benchmark
from square.datasets.reading import WHOLE_BODY, find_file, read_records, unique_ids
from square.errors import SquareError
from square.item import Item
from square.query import Query

SOURCES = ("Celeb-reID", "PRCC", "LAST")


def load(root: Path, source: Source) -> Annotations:
    listing = find_file(root, "query.json", "datasets/query.json")
    gallery = read_records(find_file(listing.parent, "gallery.json"))
    places = (listing.parent, root / "datasets", root)
    images = next((place for place in places if any((place / name).is_dir() for name in SOURCES)), places[0])
    # Some paths are listed twice, and every record counts.
    ids = unique_ids([record["file_path"] for record in gallery])
    items, matches = [], defaultdict(list)
    for key, record in zip(ids, gallery, strict=True):
        items.append(Item(key, images / record["file_path"], WHOLE_BODY))
        matches[int(record["instance_id"])].append(key)
    queries, labels = [], {}
    for position, record in enumerate(read_records(listing)):
        key, instance = str(position), int(record["instance_id"])
        if instance < 0 or instance not in matches:
            raise SquareError(f"{listing}, query {key}: no gallery image has instance_id {instance}")
        reference = Item(record["file_path"], images / record["file_path"], WHOLE_BODY)
        queries.append(Query(key, (reference,), record["caption"], "person"))
        labels[key] = Label(tuple(matches[instance]))
    return Annotations([Part("all", items, queries)], labels)


ITCPR = Benchmark(
    load,
    Protocol(
        ("R@1", "R@5", "R@10", "mAP", "mINP"), headline="mAP", reference="kept where it is in the gallery"
    ),
    splits=("test",),
    official={("test", "all"): (2202, 20_510)},
)
