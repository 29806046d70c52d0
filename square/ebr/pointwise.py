"""Asks a model about each candidate alone, and blends its yes or no with the first pass."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from square.asking import REFERENCE_SIDE
from square.data import Caption, Item, Query
from square.images import thumbnail
from square.mllms.base import Answer, Job, Request
from square.prompts import Prompts
from square.sqaf.default import Default

PROMPTS = ("pointwise",)
# A new picture costs seconds on a CPU, and a cautious blend seldom lifts one from further down.
MAX_ASKED = 14
# The model's say, where the first pass has a say of 1. Both are in standard deviations.
WEIGHT = 0.35
# The first pass's deviation is that of so many scores.
SCALE_DEPTH = 20
# Below a gap this wide in the first pass, the model's say would seldom lift a candidate over it.
BREAK = 1.0
# A small model loses the question in a long description.
MAX_WORDS = 40


def pointwise_job(
    query: Query,
    written: Caption | None,
    candidates: Sequence[Item],
    scores: Sequence[float],
    prompts: Prompts,
    weight: float = WEIGHT,
) -> Job[list[int]]:
    """`scores` are the first pass's, best first, on any scale."""
    caption = written.caption.strip() if written else ""
    wanted = " ".join((caption or Default().edit(query).wanted).split()[:MAX_WORDS]).rstrip(".")[:400]
    # Ranks stand in where a ranking came without scores.
    top = (scores if len(scores) == len(candidates) else range(0, -len(candidates), -1))[:SCALE_DEPTH]
    # A short list's own spread overstates its gaps: any two scores are two deviations apart.
    first = _standard(top) * (len(top) / SCALE_DEPTH) ** 0.5
    breaks = np.flatnonzero(-np.diff(first) > BREAK)
    count = min(len(candidates), MAX_ASKED, *(breaks[:1] + 1))
    if count < 2 or not wanted:
        return Job([], lambda _: list(range(len(candidates))))

    def finish(answers: Sequence[Answer]) -> list[int]:
        # Log-odds that barely differ are no opinion, and must not be stretched into one.
        opinion = _standard([answer.score for answer in answers], least=1.0)
        order = np.argsort(-(first[:count] + weight * opinion), kind="stable")
        return [*order.tolist(), *range(count, len(candidates))]

    images = [thumbnail(item.path, item.view, REFERENCE_SIDE) for item in candidates[:count]]
    return Job(
        [Request(prompts.render("pointwise", image=[one], wanted=wanted), "score") for one in images], finish
    )


def _standard(values: Sequence[float], least: float = 1e-12) -> NDArray[np.float64]:
    array = np.asarray(values, dtype=np.float64)
    return (array - array.mean()) / max(array.std(), least)
