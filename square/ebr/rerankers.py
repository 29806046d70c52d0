"""Reorders a query's top candidates with an MLLM."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from PIL.Image import Image

from square import defaults
from square.asking import query_fields, task_prompt
from square.data import Caption, Item, Query, Ranking
from square.ebr import pointwise
from square.ebr.grid import MAX_TILE, draw_grid
from square.ebr.parsing import Order, consensus, parse_order
from square.errors import SquareError
from square.images import thumbnail
from square.mllms.base import Answer, Job, Request
from square.prompts import Prompts

METHODS = ("auto", "grid", "pointwise")
MAX_PASSES = 10


@dataclass(frozen=True)
class Reranked:
    ranking: Ranking
    status: str
    answers: list[str]


@dataclass(frozen=True)
class Reranker:
    prompts: Prompts
    # `grid`, `pointwise`, or `none` to keep the first pass. `probe.choose` resolves `auto`.
    method: str = "auto"
    topk: int = defaults.TOPK
    passes: int = 1
    # Is shown every grid, with the query and a suffix that tells its grids apart.
    on_grid: Callable[[Query, str, Image], None] | None = None

    def __post_init__(self) -> None:
        if self.method not in (*METHODS, "none"):
            raise SquareError(f"unknown method {self.method}; choose from {', '.join(METHODS)}")
        if not 2 <= self.topk <= defaults.MAX_TOPK:
            raise SquareError(f"--topk must be from 2 to {defaults.MAX_TOPK}, not {self.topk}")
        if not 1 <= self.passes <= MAX_PASSES:
            raise SquareError(f"--passes must be from 1 to {MAX_PASSES}, not {self.passes}")

    def prompt_names(self, queries: Sequence[Query]) -> list[str]:
        if self.method == "grid":
            return ["rerank", *map(task_prompt, queries)]
        return list(pointwise.PROMPTS) if self.method == "pointwise" else []

    def job(
        self, query: Query, written: Caption | None, first: Ranking, item: Callable[[str], Item]
    ) -> Job[Reranked]:
        """The top K in a new order, then the untouched tail. A subset is reranked on its own."""

        def order(ids: list[str], scores: list[float] | None, suffix: str) -> Job[Order]:
            if len(ids) < 2 or self.method == "none":
                return Job([], lambda _: Order(list(range(len(ids)))))
            items = [item(name) for name in ids]
            if self.method == "grid":
                return self._grid_job(query, items, suffix)
            job = pointwise.pointwise_job(query, written, items, (scores or [])[: len(ids)], self.prompts)
            return Job(job.requests, lambda answers: Order(job.finish(answers)))

        top = order(first.ranking[: self.topk], first.scores, "")
        subset = order((first.subset_ranking or [])[: defaults.MAX_TOPK], first.subset_scores, "-subset")

        def finish(answers: Sequence[Answer]) -> Reranked:
            cut = len(top.requests)
            main, inner = top.finish(answers[:cut]), subset.finish(answers[cut:])
            ranking = Ranking(
                first.id,
                _permuted(first.ranking, main),
                subset_ranking=first.subset_ranking and _permuted(first.subset_ranking, inner),
            )
            status = max(main.status, inner.status, key=["clean", "repaired", "unusable"].index)
            return Reranked(ranking, status, [answer.text for answer in answers if answer.text])

        return Job([*top.requests, *subset.requests], finish)

    def _grid_job(self, query: Query, items: list[Item], suffix: str) -> Job[Order]:
        tiles = [thumbnail(item.path, item.view, MAX_TILE) for item in items]
        fields = query_fields(query, self.prompts)
        # The first grid keeps the first pass's order. The others are shuffled, the same way every time.
        layouts = [list(range(len(items)))]
        layouts += [random.Random(n).sample(layouts[0], len(items)) for n in range(1, self.passes)]
        requests = []
        for number, layout in enumerate(layouts, 1):
            grid = draw_grid([tiles[position] for position in layout], query.task.startswith("person"))
            if self.on_grid:
                self.on_grid(query, suffix + (f"-pass{number}" if number > 1 else ""), grid)
            requests.append(grid_request(self.prompts, fields, grid, len(items)))

        def read(answer: Answer, layout: list[int]) -> Order:
            order = parse_order(answer.text, len(items))
            listed = [layout[position] for position in order.positions[: order.listed]]
            return replace(order, positions=listed + sorted(set(layout) - set(listed)))

        return Job(requests, lambda answers: consensus(list(map(read, answers, layouts))))


def grid_request(
    prompts: Prompts, fields: Mapping[str, str | list[Image]], grid: Image, count: int
) -> Request:
    parts = prompts.render("rerank", **fields, grid=[grid], count=str(count))
    return Request(parts, max_tokens=100 + 4 * count)


def _permuted(ids: list[str], order: Order) -> list[str]:
    return [ids[position] for position in order.positions] + ids[len(order.positions) :]
