"""The stages that may ask an MLLM: the caption, and EBR."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from square.data import AnswerStatus
from square.ebr.base import VectorsOf, no_vectors
from square.ebr.stage import Reranked, Reranking
from square.errors import SquareError
from square.item import Item
from square.mllms.base import Failure, Job, done
from square.mllms.client import Client
from square.pipeline.outcome import Outcome
from square.query import Caption, Query
from square.sqaf.captioning import Captioner


@dataclass(frozen=True)
class MllmStage(ABC):
    """Each query becomes a job, and the client has several jobs' calls under way at once."""

    # None if no call to an MLLM is needed.
    client: Client | None

    @abstractmethod
    def job(self, outcome: Outcome) -> Job[Any]:
        """A query's requests. A run may count or export them in place of sending them."""

    @abstractmethod
    def apply(self, outcome: Outcome, reply: Any) -> Outcome:
        """Adds a job's result to the outcome. After a `Failure`, the query goes on without it."""

    def __call__(self, batch: list[Outcome]) -> Iterator[Outcome]:
        attempts = (_catching_errors(partial(self.job, outcome)) for outcome in batch)
        jobs = (attempt if isinstance(attempt, Job) else done(attempt) for attempt in attempts)
        for outcome, reply in zip(batch, run_jobs(jobs, self.client), strict=True):
            if isinstance(reply, SquareError):
                yield replace(outcome, error=reply)
            else:
                yield self.apply(replace(outcome, reply=reply), reply)


@dataclass(frozen=True)
class CaptionStage(MllmStage):
    """Describes each query's wanted image, unless the query brings its own caption."""

    captioner: Captioner

    def job(self, outcome: Outcome) -> Job[Caption | Failure]:
        query = outcome.query
        return done(query.caption) if query.caption else self.captioner.job(query)

    def apply(self, outcome: Outcome, reply: Caption | Failure) -> Outcome:
        if isinstance(reply, Failure):
            return outcome.with_note(f"Searching without a caption: {reply.reason}")
        return outcome.with_caption(reply)


@dataclass(frozen=True)
class RerankStage(MllmStage):
    """Puts the top K of each query's first pass in a new order."""

    reranking: Reranking
    # Gives the item for one of a query's results.
    item: Callable[[Query, str], Item]
    # Whether each outcome keeps the grids that were drawn for it.
    keep_grids: bool = False
    vectors: VectorsOf = no_vectors

    def job(self, outcome: Outcome) -> Job[Reranked]:
        reranking = self.reranking
        if self.keep_grids:
            reranking = replace(reranking, on_grid=lambda query, suffix, grid: outcome.grids.append(grid))
        item = partial(self._candidate, outcome)
        return reranking.job(outcome.query, outcome.caption, outcome.first, item, self.vectors)

    def _candidate(self, outcome: Outcome, name: str) -> Item:
        item = outcome.first.as_matched(self.item(outcome.query, name))
        is_person = item.view.box and outcome.query.traits.person
        return item.with_view(pad=True) if is_person else item

    def apply(self, outcome: Outcome, reply: Reranked | Failure) -> Outcome:
        if isinstance(reply, Failure):
            return outcome.with_note(f"Keeping the first pass: {reply.reason}")
        if reply.status == AnswerStatus.UNUSABLE:
            outcome = outcome.with_note("Keeping the first pass: the model's answer held no ranking")
        order, confirmed = reply.ranking.ranking, reply.ranking.fits
        outcome = replace(outcome, order=order)
        if confirmed is None:
            return outcome
        # The MLLM judges the top K. Below them, the encoder's rejections stay, but not its lenient approvals.
        fits = {name: False for name, fit in outcome.fits.items() if not fit}
        for name in order[: self.reranking.topk]:
            fits[name] = name in confirmed
        return replace(outcome.with_fits(fits), judged=True)


def run_jobs(jobs: Iterable[Job[Any]], client: Client | None) -> Iterator[Any]:
    """Each job's result or `Failure`, in order."""
    if client:
        yield from client.run(jobs)
        return
    for job in jobs:
        if job.requests:
            raise SquareError("this stage asks an MLLM, and none was given")
        yield job.finish([])


def _catching_errors(step: Callable[[], Any]) -> Any:
    """The step's result, or its error as a value. Where it gives a job, that job's steps do likewise."""
    try:
        result = step()
    except SquareError as error:
        return error
    if isinstance(result, Job):
        return replace(result, finish=lambda answers: _catching_errors(partial(result.finish, answers)))
    return result
