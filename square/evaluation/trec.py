"""TREC run and qrels files, for trec_eval and the tools that read its formats."""

from collections import defaultdict
from pathlib import Path
from urllib.parse import quote

from square.data import Ranking
from square.datasets.base import Dataset
from square.datasets.benchmark import Rankings
from square.errors import SquareError
from square.system.files import read_text

TAG = "square"
# The one line of a query without results. No id is written like this, since brackets are encoded.
NO_RESULTS = "(none)"


def encode_id(key: str) -> str:
    """Percent-encodes an id, since TREC's columns are split at white space."""
    return quote(key, safe="/@,", errors="backslashreplace")


def write(dataset: Dataset, rankings: Rankings) -> dict[str, bytes]:
    # trec_eval orders by score and ignores rank. Real scores can tie, and a rerank does not follow them.
    run = "".join(
        f"{encode_id(key)} Q0 {image} {rank} {len(found.ranking) + 1 - rank} {TAG}\n"
        for key, found in rankings.items()
        for rank, image in enumerate([*map(encode_id, found.ranking)] or [NO_RESULTS], 1)
    )
    qrels = "".join(
        f"{encode_id(key)} 0 {encode_id(target)} 1\n"
        for key, label in dataset.labels.items()
        for target in label.targets
    )
    return {"run.trec": run.encode(), "qrels.trec": qrels.encode()} if qrels else {"run.trec": run.encode()}


def read(dataset: Dataset, path: Path) -> list[Ranking]:
    queries = {encode_id(query.id): query.id for query in dataset.queries}
    images = {encode_id(item.id): item.id for part in dataset.parts for item in part.items}
    rows, tags = defaultdict(list), set()
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            try:
                key, _, image, rank, score, tag = line.split()
                tags.add(tag)
                rows[queries.get(key, key)].append((-float(score), int(rank), images.get(image, image)))
            except ValueError:
                expected = "expected `query Q0 image rank score tag`"
                raise SquareError(f"{path}, line {number}: {expected}") from None
    lists = {
        key: [image for *_, image in sorted(found) if image != NO_RESULTS] for key, found in rows.items()
    }
    longest = max(map(len, lists.values()), default=0)
    rankings = []
    for key, ids in lists.items():
        # square cuts all its lists at one depth, so a shorter one is whole: no target ranks below it.
        is_whole = not ids or (tags == {TAG} and len(ids) < longest)
        rankings.append(Ranking(key, ids, target_ranks={} if is_whole else None))
    return rankings
