"""Takes queries through stages, a batch at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from more_itertools import chunked

from square.errors import SquareError
from square.pipeline.outcome import Outcome

# Gives one outcome for each of the batch, in order. A query that it cannot serve gets an `error`.
Stage = Callable[[list[Outcome]], Iterable[Outcome]]

# How many queries are encoded and scanned together.
BATCH = 1024


def run_stages(outcomes: Iterable[Outcome], stages: Sequence[Stage]) -> Iterator[Outcome]:
    """Each outcome, in order, as soon as the last stage is done with it."""
    for batch in chunked(outcomes, BATCH):
        latest: Iterable[Outcome] = batch
        for stage in stages:
            latest = _run_stage(stage, list(latest))
        yield from latest


def _run_stage(stage: Stage, batch: list[Outcome]) -> Iterator[Outcome]:
    without_error = [outcome for outcome in batch if not outcome.error]
    results = iter(stage(without_error) if without_error else ())
    for outcome in batch:
        yield outcome if outcome.error else next(results)


def for_each(step: Callable[[Outcome], Outcome], batch: Iterable[Outcome]) -> Iterator[Outcome]:
    """Applies a step to each query alone, so that one query's error stays its own."""
    for outcome in batch:
        try:
            yield step(outcome)
        except SquareError as error:
            yield replace(outcome, error=error)
