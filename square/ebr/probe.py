"""Finds out whether a model can read a grid, by trying it on drawn ones with known answers."""

import random
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from square.ebr.grid import ranking_request
from square.ebr.parsing import parse_order
from square.ebr.stage import Reranking
from square.errors import SquareError
from square.mllms.base import CANNOT_SCORE, Answer, Failure, Job, Request
from square.mllms.client import Client
from square.mllms.prompts import Prompts, quoted
from square.pictures.drawing import COLOURS, SHAPES, draw_shape
from square.system.progress import log

COUNT = 20
# Where the right tile goes: never first or last, where a model that only counts would find it.
TARGETS = (12, 6, 15, 8, 3)
# This many right answers pass, and this many wrong ones fail. Guessing passes less than once in 100.
DECISIVE = 2


def reads_grids(client: Client, prompts: Prompts, cached_only: bool = False) -> bool | None:
    """Whether the model solves the test grids. None if `cached_only` is set and too few are cached."""
    solved: list[bool] = []
    reason = None
    for seed, target in enumerate(TARGETS):
        job = _job(prompts, seed, target)
        if cached_only and any(client.unanswered([job])):
            continue
        (result,) = client.run([job])
        if isinstance(result, Failure):
            reason = result.reason
            if client.mllm.interactive:
                break
            continue
        solved.append(result)
        if solved.count(result) == DECISIVE:
            return result
    if cached_only:
        return None
    raise SquareError(f"cannot try the model on the test grids ({reason}); --method grid skips them")


def choose(reranker: Reranking, client: Client, cached_only: bool = False) -> Reranking:
    """Resolves `auto` to a method that does no harm with this model, and says why."""
    if reranker.method == "pointwise" and not client.mllm.local:
        raise SquareError(CANNOT_SCORE)
    if reranker.method != "auto":
        return reranker
    name = client.mllm.identity["model"]
    verdict = reads_grids(client, reranker.prompts, cached_only)
    if verdict is None:
        log.info(f"{name} has not taken the test grids. The count includes them, and assumes that it passes.")
        client.skipped_probe_calls = DECISIVE
        return replace(reranker, method="grid")
    if verdict:
        log.info(f"{name} solved the test grids, so it reranks by grid.")
        return replace(reranker, method="grid")
    if client.mllm.local:
        log.info(f"{name} did not solve the test grids, so it scores candidates one by one (pointwise).")
        return replace(reranker, method="pointwise")
    log.warning(
        f"{name} did not solve the test grids, so the first pass is kept: scoring one by one would "
        "multiply the server's calls. --method grid reranks anyway."
    )
    return replace(reranker, method="none")


def sample_request() -> Request:
    """One of the test grids, by which a dry run estimates what they cost."""
    return _job(Prompts(), 0, TARGETS[0]).requests[0]


def _job(prompts: Prompts, seed: int, target: int) -> Job[bool]:
    """One test grid, with the right tile at `target`. Its result is whether the model put that first."""
    rng = random.Random(seed)
    shape = SHAPES[seed % len(SHAPES)]
    old, new = rng.sample(sorted(COLOURS), 2)
    others = [tile for tile in product(SHAPES, sorted(COLOURS)) if tile != (shape, new)]
    tiles = rng.sample(others, COUNT - 1)
    tiles.insert(target, (shape, new))
    fields = {
        "references": [draw_shape(shape, old)],
        "task": prompts.text("tasks/general"),
        "text": quoted(f"the same shape, but {new}"),
    }

    def finish(answers: Sequence[Answer]) -> bool:
        return parse_order(answers[0].text, COUNT).positions[0] == target

    request, _ = ranking_request(prompts, fields, [draw_shape(*tile) for tile in tiles])
    return Job([request], finish)
