"""Asks a model about each candidate alone, and blends its yes or no with the first pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from square.ebr.base import Options, Shortlist
from square.ebr.parsing import Order
from square.item import Item
from square.mllms.base import Answer, Job, Operation, Request, done, together
from square.mllms.prompts import Prompts
from square.mllms.query_prompt import picture
from square.query import Caption, Query
from square.sqaf.edits import read_query
from square.sqaf.small_model import quotes_reference

PROMPTS = ("pointwise",)
# A new picture costs seconds on a CPU.
MAX_ASKED = 12
# What a sure yes has over a sure no, in standard deviations of the first pass.
WEIGHT = 1.0
# It counts up to four times as much for a longer description, and twice for a person's small details.
BY_WORDS, FOR_PERSONS = ((2, 12), (1, 4)), 2
# The first pass's deviation is that of so many scores.
SCALE_DEPTH = 20
# A gap this wide is the first pass's own verdict on all that lies below it, and saves asking.
BREAK = 1.0
# A small model loses the question in a long description.
MAX_WORDS = 40


@dataclass(frozen=True)
class Pointwise:
    options: Options
    needs_mllm: ClassVar[bool] = True

    @property
    def label(self) -> str:
        return f"pointwise@{self.options.topk}"

    def settings(self, queries: Sequence[Query]) -> dict[str, Any]:
        return {"prompts": self.options.prompts.hashes(list(PROMPTS))}

    def job(self, shortlist: Shortlist) -> Job[Order]:
        job = pointwise_job(
            shortlist.query, shortlist.written, shortlist.items, shortlist.scores, self.options.prompts
        )
        return together([job], lambda orders: Order(*orders))


def pointwise_job(
    query: Query,
    written: Caption | None,
    candidates: Sequence[Item],
    scores: Sequence[float],
    prompts: Prompts,
    weight: float = WEIGHT,
) -> Job[list[int]]:
    """`scores` are the first pass's, best first, on any scale."""
    wanted = _wanted(query, written)
    # Ranks stand in where a ranking came without scores.
    if len(scores) != len(candidates):
        scores = range(0, -len(candidates), -1)
    first = _standardised(scores[:SCALE_DEPTH])
    count = min(len(candidates), MAX_ASKED)
    breaks = np.flatnonzero(-np.diff(first) > BREAK)
    if len(breaks):
        count = min(count, breaks[0] + 1)
    if count < 2 or not wanted:
        return done(list(range(len(candidates))))

    factor = float(np.interp(len(read_query(query).wanted.split()), *BY_WORDS))
    weight *= min(factor, FOR_PERSONS) if query.traits.person else factor

    def finish(answers: Sequence[Answer]) -> list[int]:
        # Chances, not log-odds: between two sure yeses, only the first pass knows the reference.
        chances = (1 + np.tanh([answer.score / 2 for answer in answers])) / 2
        order = np.argsort(-(first[:count] + weight * chances), kind="stable")
        return [*order.tolist(), *range(count, len(candidates))]

    asked = [prompts.render("pointwise", image=[picture(item)], wanted=wanted) for item in candidates[:count]]
    return Job([Request(parts, Operation.SCORE) for parts in asked], finish)


def _wanted(query: Query, written: Caption | None) -> str:
    """What each candidate should show. It is blank where words cannot say."""
    text = written.caption.strip() if written and not quotes_reference(written) else ""
    # The text of a query that borrows leaves out what is borrowed, so a yes to it would mislead.
    if not text and not query.borrowed:
        text = read_query(query).wanted
    return " ".join(text.split()[:MAX_WORDS]).rstrip(".")[:400]


def _standardised(scores: Sequence[float]) -> NDArray[np.float64]:
    array = np.asarray(scores, dtype=np.float64)
    z_scores = (array - array.mean()) / max(array.std(), 1e-12)
    # A short list's own spread overstates its gaps: any two scores are two deviations apart.
    return z_scores * (len(array) / SCALE_DEPTH) ** 0.5
