"""EBR: shows an MLLM the candidates as one marked grid, and reads back their order."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from PIL.Image import Image

from square import aliases
from square.data import Query
from square.ebr.base import Options, Shortlist
from square.ebr.parsing import Order, consensus, parse_order
from square.mllms.base import Answer, Job, Request
from square.mllms.prompts import Prompts
from square.mllms.query_prompt import query_fields, task_prompt
from square.pictures.images import thumbnail
from square.pictures.tiling import MAX_TILE, draw_grid

__getattr__ = aliases.moved_from(__name__)


@dataclass(frozen=True)
class Grid:
    options: Options
    needs_mllm: ClassVar[bool] = True

    @property
    def label(self) -> str:
        return f"grid@{self.options.topk}" + (f" x{self.options.passes}" if self.options.passes > 1 else "")

    def settings(self, queries: Sequence[Query]) -> dict[str, Any]:
        return {"prompts": self.options.prompts.hashes(["rerank", *map(task_prompt, queries)])}

    def job(self, shortlist: Shortlist) -> Job[Order]:
        prompts, count = self.options.prompts, len(shortlist.items)
        tiles = [thumbnail(item.path, item.view, MAX_TILE) for item in shortlist.items]
        fields = query_fields(shortlist.query, prompts)
        # The first grid keeps the first pass's order. The others are shuffled, the same way every time.
        layouts = [list(range(count))]
        layouts += [random.Random(n).sample(layouts[0], count) for n in range(1, self.options.passes)]
        requests = []
        for number, layout in enumerate(layouts, 1):
            grid = draw_grid([tiles[position] for position in layout], shortlist.query.traits.person)
            shortlist.show(f"-pass{number}" if number > 1 else "", grid)
            requests.append(grid_request(prompts, fields, grid, count))

        def read(answer: Answer, layout: list[int]) -> Order:
            order = parse_order(answer.text, count)
            listed = [layout[position] for position in order.positions[: order.listed]]
            return replace(order, positions=listed + sorted(set(layout) - set(listed)))

        return Job(requests, lambda answers: consensus(list(map(read, answers, layouts))))


def grid_request(
    prompts: Prompts, fields: Mapping[str, str | list[Image]], grid: Image, count: int
) -> Request:
    parts = prompts.render("rerank", **fields, grid=[grid], count=str(count))
    return Request(parts, max_tokens=100 + 4 * count)
