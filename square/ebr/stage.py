"""The reranking stage: picks a reranker, and applies it to the top of a ranking."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from PIL.Image import Image

from square import defaults
from square.data import AnswerStatus, Ranking, own_name
from square.ebr.base import Options, Reranker, Shortlist, VectorsOf, no_vectors
from square.ebr.grid import Grid
from square.ebr.parsing import Order, worst_status
from square.ebr.pointwise import Pointwise
from square.ebr.scored import Score, Scored
from square.errors import SquareError
from square.item import Item
from square.mllms.base import Answer, Job, done, together
from square.mllms.prompts import Prompts
from square.query import Caption, Query

RERANKERS: dict[str, Callable[[Options], Reranker]] = {"grid": Grid, "pointwise": Pointwise}
# `probe.choose` turns `auto` into one of the others, or into `none`, which keeps the first pass.
METHODS = ("auto", *RERANKERS)
MAX_PASSES = 10

Method = str | Score


@dataclass(frozen=True)
class Reranked:
    ranking: Ranking
    status: AnswerStatus
    answers: list[str]


@dataclass(frozen=True)
class Reranking:
    prompts: Prompts
    method: Method = "auto"
    topk: int = defaults.TOPK
    passes: int = 1
    # Is called for every grid, with the query and a suffix that tells its grids apart.
    on_grid: Callable[[Query, str, Image], None] | None = None
    cache: Path | None = None

    def __post_init__(self) -> None:
        if not callable(self.method) and self.method not in ("auto", "none", *RERANKERS):
            raise SquareError(
                f"unknown method {self.method}; choose from {', '.join(METHODS)}, "
                "or give your own: FILE.py:NAME in a command, or the function itself in Python"
            )
        if not 2 <= self.topk <= defaults.MAX_TOPK:
            raise SquareError(f"--topk must be from 2 to {defaults.MAX_TOPK}, not {self.topk}")
        if not 1 <= self.passes <= MAX_PASSES:
            raise SquareError(f"--passes must be from 1 to {MAX_PASSES}, not {self.passes}")

    @cached_property
    def reranker(self) -> Reranker | None:
        options = Options(self.prompts, self.topk, self.passes, self.cache)
        if callable(self.method):
            return Scored(self.method, options)
        return RERANKERS[self.method](options) if self.method in RERANKERS else None

    @property
    def name(self) -> str:
        return own_name(self.method) if callable(self.method) else self.method

    @property
    def label(self) -> str:
        return self.reranker.label if self.reranker else "not reranked"

    @property
    def needs_mllm(self) -> bool:
        return self.reranker is None or self.reranker.needs_mllm

    def settings(self, queries: Sequence[Query]) -> dict[str, Any] | None:
        return self.reranker.settings(queries) if self.reranker else {"prompts": {}}

    def job(
        self,
        query: Query,
        written: Caption | None,
        first: Ranking,
        item: Callable[[str], Item],
        vectors: VectorsOf = no_vectors,
    ) -> Job[Reranked]:
        """The top K in a new order, then the untouched tail. A subset is reranked on its own."""

        def job_for(ids: list[str], scores: list[float] | None, suffix: str) -> Job[Order]:
            def show(grid_suffix: str, grid: Image) -> None:
                if self.on_grid:
                    self.on_grid(query, suffix + grid_suffix, grid)

            if len(ids) < 2 or self.reranker is None:
                return done(Order(list(range(len(ids)))))
            items = [item(name) for name in ids]
            scores = (scores or [])[: len(ids)]
            return self.reranker.job(Shortlist(query, written, items, scores, show, vectors))

        top = job_for(first.ranking[: self.topk], first.scores, "")
        subset = job_for((first.subset_ranking or [])[: defaults.ONE_GRID], first.subset_scores, "-subset")
        texts: list[str] = []

        def combine(orders: list[Order]) -> Reranked:
            top_order, subset_order = orders
            ids = _permuted(first.ranking, top_order)
            subset_ids = first.subset_ranking and _permuted(first.subset_ranking, subset_order)
            fits = None
            if top_order.fits is not None:
                fits = [first.ranking[n] for n in top_order.positions if n in top_order.fits]
            ranking = Ranking(first.id, ids, subset_ranking=subset_ids, fits=fits)
            return Reranked(ranking, worst_status(orders), texts)

        return _collecting_texts(together([top, subset], combine), texts)


def _collecting_texts(job: Job[Reranked], texts: list[str]) -> Job[Reranked]:
    """The same job, which also appends the model's answers in each round to `texts`."""

    def finish(answers: Sequence[Answer]) -> Reranked | Job[Reranked]:
        texts.extend(answer.text for answer in answers if answer.text)
        result = job.finish(answers)
        return _collecting_texts(result, texts) if isinstance(result, Job) else result

    return replace(job, finish=finish)


def _permuted(ids: list[str], order: Order) -> list[str]:
    return [ids[position] for position in order.positions] + ids[len(order.positions) :]
