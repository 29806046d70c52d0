"""Asks a model about each candidate alone, and blends its yes or no with the first pass."""

from collections.abc import Sequence

import numpy as np

from square.data import Caption, Item, Query
from square.images import thumbnail
from square.mllms.base import Answer, Job, Request
from square.prompts import Prompts

PROMPTS = ("pointwise",)


def pointwise_job(
    query: Query,
    written: Caption | None,
    candidates: Sequence[Item],
    scores: Sequence[float],
    prompts: Prompts,
) -> Job[list[int]]:
    wanted = written.caption if written else query.text
    asked = candidates[:10] if wanted.strip() else []
    images = [thumbnail(item.path, item.view, 512) for item in asked]

    def finish(answers: Sequence[Answer]) -> list[int]:
        blended = np.array([answer.score for answer in answers]) - 0.3 * np.arange(len(asked))
        return [*np.argsort(-blended, kind="stable").tolist(), *range(len(asked), len(candidates))]

    parts = [prompts.render("pointwise", image=[image], wanted=wanted) for image in images]
    return Job([Request(one, "score") for one in parts], finish)
