"""What a stage would cost, from the annotations alone. A blank photo stands in for every picture."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from PIL import Image

from square.item import Item
from square.mllms.base import Job
from square.mllms.cost import Cost
from square.mllms.enlarging import enlarge_small_images
from square.query import Query

SIZE = (640, 480)


def forecast(
    queries: Sequence[Query],
    job: Callable[[Query, Item], Job[Any]],
    identity: Mapping[str, Any] | None = None,
) -> Cost:
    """Queries of one shape cost alike, so only the one with the middle length of text is built."""
    shapes = defaultdict(list)
    for query in sorted(queries, key=lambda query: len(query.text)):
        sizes = [len(ids or ()) for ids in (query.references, query.candidates, query.subset, query.borrowed)]
        shapes[query.task, bool(query.text.strip()), bool(query.caption), *sizes].append(query)
    total = Cost()
    with TemporaryDirectory() as folder:
        blank = Item("", Path(folder, "blank.jpg"))
        Image.new("RGB", SIZE).save(blank.path)
        for alike in shapes.values():
            typical = alike[len(alike) // 2]
            built = job(typical.with_pictures(lambda _: blank), blank)
            total += job_cost(map(enlarge_small_images, built.requests), built.later, identity) * len(alike)
    return total


def job_cost(requests: Iterable[Any], later: int, identity: Mapping[str, Any] | None = None) -> Cost:
    """Each of the `later` requests, which wait for these, is taken to cost as much as the first."""
    costs = [Cost.of(request, identity) for request in requests]
    typical = costs[0] if costs else Cost(1)
    return sum(costs, typical * later)
