"""PAB: people and what they are doing, found from a text alone."""

from collections import defaultdict
from pathlib import Path

from square.datasets.base import Label, Part, Protocol, Source
from square.datasets.benchmark import Annotations, Benchmark
from square.datasets.reading import WHOLE_BODY, find_file, read_records, unique_ids
from square.errors import SquareError
from square.item import Item
from square.query import Query
from square.system.files import read_jsonl, read_text

FILES = {"test": ("attr.json", "pair.json"), "ucc": ("ucc.json",)}


def load(root: Path, source: Source) -> Annotations:
    path = find_file(root, *(f"annotation/test/{name}" for name in FILES[str(source.split)]))
    # JSON Lines, despite the name, unless someone has converted it.
    is_array = read_text(path).lstrip().startswith("[")
    gallery = read_records(path) if is_array else [record for _, record in read_jsonl(path)]
    ids = unique_ids([record["image"] for record in gallery])
    items, matches = [], defaultdict(list)
    for key, record in zip(ids, gallery, strict=True):
        items.append(Item(key, root / record["image"], WHOLE_BODY))
        matches[str(record["image_id"])].append(key)
    queries: list[Query] = []
    labels = {}
    for record in gallery:
        captions = [record["caption"]] if isinstance(record["caption"], str) else record["caption"]
        for caption in captions:
            if not caption.strip():
                raise SquareError(f"{path}: a caption of {record['image']} is empty")
            queries.append(Query(str(len(queries)), (), caption, "person_text"))
            labels[queries[-1].id] = Label(tuple(matches[str(record["image_id"])]))
    return Annotations([Part("all", items, queries)], labels)


PAB = Benchmark(
    load,
    Protocol(("R@1", "R@5", "R@10", "mAP", "mINP", "mAP@10"), headline="mAP", reference="none: texts only"),
    splits=tuple(FILES),
    official={("test", "all"): (1978, 1978), ("ucc", "all"): (5320, None)},
)
