"""Asks a model about each candidate alone, and blends its yes or no with the first pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from square.ebr.base import Options, Shortlist
from square.ebr.parsing import Order
from square.item import Item
from square.mllms.base import Answer, Job, Request, together
from square.mllms.prompts import Prompts
from square.mllms.query_prompt import REFERENCE_SIDE
from square.pictures.images import thumbnail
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
    caption = written.caption.strip() if written and not quotes_reference(written) else ""
    wanted = " ".join((caption or read_query(query).wanted).split()[:MAX_WORDS]).rstrip(".")[:400]
    # Ranks stand in where a ranking came without scores.
    top = (scores if len(scores) == len(candidates) else range(0, -len(candidates), -1))[:SCALE_DEPTH]
    # A short list's own spread overstates its gaps: any two scores are two deviations apart.
    first = _standard(top) * (len(top) / SCALE_DEPTH) ** 0.5
    breaks = np.flatnonzero(-np.diff(first) > BREAK)
    count = min(len(candidates), MAX_ASKED, *(breaks[:1] + 1))
    if count < 2 or not wanted:
        return Job([], lambda _: list(range(len(candidates))))

    times = float(np.interp(len(read_query(query).wanted.split()), *BY_WORDS))
    weight *= min(times, FOR_PERSONS) if query.traits.person else times

    def finish(answers: Sequence[Answer]) -> list[int]:
        # Chances, not log-odds: between two sure yeses, only the first pass knows the reference.
        chances = (1 + np.tanh([answer.score / 2 for answer in answers])) / 2
        order = np.argsort(-(first[:count] + weight * chances), kind="stable")
        return [*order.tolist(), *range(count, len(candidates))]

    images = [thumbnail(item.path, item.view, REFERENCE_SIDE) for item in candidates[:count]]
    return Job(
        [Request(prompts.render("pointwise", image=[one], wanted=wanted), "score") for one in images], finish
    )


def _standard(values: Sequence[float]) -> NDArray[np.float64]:
    array = np.asarray(values, dtype=np.float64)
    return (array - array.mean()) / max(array.std(), 1e-12)
