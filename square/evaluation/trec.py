"""TREC run and qrels files, for trec_eval and the tools that read its formats."""

from collections import defaultdict
from pathlib import Path
from urllib.parse import quote

from square.data import Ranking
from square.datasets.base import Dataset
from square.datasets.benchmark import Rankings
from square.errors import SquareError
from square.system.files import read_text


def safe(key: str) -> str:
    """Percent-encodes an id, since TREC's columns are split at white space."""
    return quote(key, safe="/@,", errors="backslashreplace")


def write(dataset: Dataset, rankings: Rankings) -> dict[str, bytes]:
    # trec_eval orders by score and ignores rank. Real scores can tie, and a rerank does not follow them.
    run = (
        f"{safe(key)} Q0 {safe(image)} {rank} {len(found.ranking) + 1 - rank} square\n"
        for key, found in rankings.items()
        for rank, image in enumerate(found.ranking, 1)
    )
    qrels = (f"{safe(key)} 0 {safe(t)} 1\n" for key, label in dataset.labels.items() for t in label.targets)
    files = {"run.trec": "".join(run), "qrels.trec": "".join(qrels)}
    return {name: text.encode() for name, text in files.items() if text}


def read(dataset: Dataset, path: Path) -> list[Ranking]:
    queries = {safe(query.id): query.id for query in dataset.queries}
    images = {safe(item.id): item.id for part in dataset.parts for item in part.items}
    rows = defaultdict(list)
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            try:
                key, _, image, rank, score, _ = line.split()
                rows[queries.get(key, key)].append((-float(score), int(rank), images.get(image, image)))
            except ValueError:
                raise SquareError(
                    f"{path}, line {number}: expected `query Q0 image rank score tag`"
                ) from None
    return [Ranking(key, [image for *_, image in sorted(found)]) for key, found in rows.items()]
