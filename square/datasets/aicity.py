"""AI City 2026, track 4: PAB's test set with masked names, distractors and hidden labels."""

import json
from pathlib import Path
from typing import Any

from square.data import Ranking
from square.datasets.base import Dataset, Part, Source
from square.datasets.benchmark import Annotations, Benchmark, Rankings, Submission
from square.datasets.pab import PAB
from square.datasets.reading import WHOLE_BODY, find_file, first_existing, missing_message
from square.errors import SquareError
from square.folder.scan import scan
from square.item import Item
from square.query import Query
from square.system.files import read_jsonl, read_text

# The file of the queries' texts. The 2025 challenge used the second name.
TEXTS = ("query_text.json", "query.json")


def load(root: Path, source: Source) -> Annotations:
    index = find_file(root, "name-masked_test-set/query_index.txt", "query_index.txt")
    # Many ids are all digits and some begin with 0, so they stay text.
    ids, base = read_text(index).split(), index.parent
    listing, images = first_existing(base, *TEXTS), base / "gallery"
    found = scan(images) if images.is_dir() else None
    names = [*found.names, *found.unreadable] if found else []
    items = [Item(Path(name).stem, images / name, WHOLE_BODY) for name in names]
    # An answer file can be checked from the ids alone.
    texts = _read_texts(listing) if listing else dict.fromkeys(ids, "unknown")
    queries = []
    for key in ids:
        # A file that went through a data frame has numbers for ids.
        text = texts.get(key) or (texts.get(key.lstrip("0")) if key.isdecimal() else None)
        if not isinstance(text, str) or not text.strip():
            raise SquareError(f"{listing} has no caption for query {key} of {index.name}")
        queries.append(Query(key, (), text, "person_text"))
    lacks = ""
    if not listing or not items:
        lacks = missing_message(base, "images in gallery/" if listing else TEXTS[0])
    return Annotations([Part("all", items, queries)], {}, lacks)


def _read_texts(path: Path) -> dict[str, Any]:
    """Reads JSON Lines, an array of the same records, or an object from id to text."""
    try:
        found = json.loads(read_text(path))
    except json.JSONDecodeError:
        found = [record for _, record in read_jsonl(path)]
    if isinstance(found, dict) and "query_index" not in found:
        return {key: value["caption"] if isinstance(value, dict) else value for key, value in found.items()}
    records = found if isinstance(found, list) else [found]
    return {str(record["query_index"]): record["caption"] for record in records}


def write(dataset: Dataset, rankings: Rankings) -> dict[str, bytes]:
    lines = [rankings[query.id].ranking for query in dataset.queries]
    if spaced := [name for line in lines for name in line if len(name.split()) != 1]:
        raise SquareError(
            f"the image name {spaced[0]!r} has a space; the gallery is not as it was downloaded"
        )
    return {"answer.txt": "".join(" ".join(line) + "\n" for line in lines).encode(errors="surrogateescape")}


def read(dataset: Dataset, path: Path) -> list[Ranking]:
    lines, queries = read_text(path).rstrip("\n").split("\n"), dataset.queries
    if len(lines) != len(queries):
        raise SquareError(
            f"{path} has {len(lines):,} lines; it needs one for each of {len(queries):,} queries"
        )
    for number, line in enumerate(lines, 1):
        if "." in line or "," in line or " ".join(line.split()) != line:
            raise SquareError(
                f"{path}, line {number}: expected names without extension, between single spaces"
            )
    return [Ranking(query.id, line.split()) for query, line in zip(queries, lines, strict=True)]


AICITY = Benchmark(
    load,
    PAB.protocol,
    splits=("test",),
    official={("test", "all"): (1978, 36_773)},
    submission=Submission(
        write, read, depth=10, upload="Submit it to track 4 through https://www.aicitychallenge.org/"
    ),
)
