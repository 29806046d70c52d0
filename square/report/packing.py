"""Packs as many cases as fit into the report, with their pictures."""

import base64
import io
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from more_itertools import chunked, roundrobin

from square.data import tie_key
from square.errors import ImageError
from square.item import Item
from square.pictures.boxes import in_its_picture
from square.pictures.images import thumbnail
from square.report.cases import Case, Matched
from square.system.progress import bar, readable

SIDE = 160


def pack(cases: Sequence[Case], budget: int) -> dict[str, Any]:
    """The cases that fit in `budget` bytes, in the data set's order. Each picture is held once."""
    numbers: dict[Item, int] = {}
    pictures: list[list[str]] = []
    records = {}

    def numbered(items: Sequence[Item]) -> list[int]:
        return [numbers[item] for item in items]

    with bar("drawing", len(cases), "query") as progress:
        for case, new_items in _with_thumbnails(_in_turns(cases)):
            for item in new_items:
                numbers[item] = len(numbers)
            record = {
                **case.facts,
                "groups": case.groups,
                "outcomes": case.outcomes,
                "references": numbered(case.query.references),
                "targets": numbered([case.items[name] for name in case.targets]),
                "rows": list(map(numbered, case.results)),
            }
            added = [[readable(item.id), data] for item, data in new_items.items()]
            budget -= len(script_json([record, added]))
            if budget < 0:
                break
            pictures += added
            records[case.query.id] = record
            progress.update()
    in_order = [records[case.query.id] for case in cases if case.query.id in records]
    return {"cases": in_order, "pictures": pictures}


def _in_turns(cases: Sequence[Case]) -> Iterator[Case]:
    """Each kind of case takes turns, so that a sample holds the rare kinds too."""
    kinds = defaultdict(list)
    for case in sorted(cases, key=lambda case: tie_key(case.query.id)):
        kinds[(*case.groups[:1], *case.outcomes)].append(case)
    return roundrobin(*kinds.values())


def _with_thumbnails(cases: Iterator[Case]) -> Iterator[tuple[Case, dict[Item, str]]]:
    """Each case, with thumbnails of those of its pictures that no earlier case had."""
    seen: set[Item] = set()
    with ThreadPoolExecutor(4) as pool:
        for group in chunked(cases, 8):
            waiting = []
            for case in group:
                new_items = [item for item in dict.fromkeys(case.pictures) if item not in seen]
                seen.update(new_items)
                waiting.append((case, zip(new_items, pool.map(_webp_base64, new_items), strict=True)))
            yield from ((case, dict(drawn)) for case, drawn in waiting)


def _webp_base64(item: Item) -> str:
    buffer, draw = io.BytesIO(), in_its_picture if isinstance(item, Matched) else thumbnail
    try:
        draw(item.path, item.view, SIDE).save(buffer, "WEBP", quality=60, method=2)
    except ImageError:
        return ""
    return base64.b64encode(buffer.getvalue()).decode()


def script_json(value: Any) -> str:
    """JSON in which no text can end the script element that holds it."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")
