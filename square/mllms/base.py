"""What a multimodal LLM is asked, what it answers, and what it can do."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, Generic, TypeVar

from more_itertools import split_into
from PIL.Image import Image

from square.errors import SquareError

T = TypeVar("T")


class Operation(StrEnum):
    GENERATE = "generate"  # Write an answer.
    SCORE = "score"  # Give the log-odds that the answer starts with yes, not no.


class Severity(StrEnum):
    """What a failed call means for the calls after it."""

    QUERY = "query"  # Nothing: the fault lies with this query.
    STREAK = "streak"  # They may fail too, so many such failures in a row stop the run.
    FATAL = "fatal"  # They will fail too, so the run stops at once.


@dataclass(frozen=True)
class Request:
    """One user turn, as ordered text and image parts."""

    parts: tuple[str | Image, ...]
    operation: Operation = Operation.GENERATE
    max_tokens: int = 256
    # Words that the answer is made to start with. Only local models obey.
    prefill: str = ""
    # Other requests whose cached answers would do as well. They are never sent.
    equivalents: tuple["Request", ...] = ()
    # Checks an answer's text. If it is given, an answer that fails it or was cut off is never cached.
    usable: Callable[[str], bool] | None = field(default=None, compare=False)
    # The further tokens that a local model may spend on reasoning.
    thinking: int = 2048
    # Whether a local model that can answer with or without reasoning is to reason first.
    enable_thinking: bool = False
    # The JSON schema of the answer, for a server that takes one. It only enforces what the prompt asks
    # for, so it is no part of the cache key.
    schema: Mapping[str, Any] | None = field(default=None, compare=False)

    @property
    def images(self) -> list[Image]:
        return [part for part in self.parts if not isinstance(part, str)]

    @property
    def is_brief(self) -> bool:
        """Whether it wants a few words at once, with no reasoning first."""
        if self.operation == Operation.SCORE or self.prefill:
            return True
        return self.usable is None and self.max_tokens < 32


@dataclass(frozen=True)
class Answer:
    text: str = ""
    score: float = 0.0
    # Why there is no answer. A failure is never cached.
    error: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    severity: Severity = Severity.STREAK


CANNOT_SCORE = "pointwise scoring needs a local model's logits; use --method grid with a server"
EMPTY = "the answer was empty"
CUT_OFF = "the answer was cut off at the token limit; raise --max-tokens"
# What a model that is reached only through batch files answers.
NOT_ASKED = Answer(
    error="no answer has been imported; --export-batch writes the request", severity=Severity.QUERY
)


@dataclass(frozen=True)
class Failure:
    """Stands in for the result of a job that lacks a usable answer."""

    reason: str
    # Whether nothing was asked, because the answer is to come from a batch file.
    awaits_batch: bool = False
    # How many rounds of the job were answered before that, as a grid's heats are before its final.
    rounds_answered: int = 0


@dataclass(frozen=True)
class Job(Generic[T]):
    """A query's requests, and how to read their answers. They can be counted or exported beforehand."""

    requests: Sequence[Request]
    # Called only if every request was answered. It returns the result, or the next job if more must be asked.
    finish: Callable[[Sequence[Answer]], "T | Job[T]"]
    # How many requests the jobs that follow will make.
    later: int = 0


def together(jobs: Sequence[Job[Any]], combine: Callable[[list[Any]], Any]) -> Job[Any]:
    """Several jobs as one. `combine` gets their results once the last of them has ended."""

    def finish(answers: Sequence[Answer]) -> Any:
        by_job = split_into(answers, [len(job.requests) for job in jobs])
        results = [job.finish(its_answers) for job, its_answers in zip(jobs, by_job, strict=True)]
        if not any(isinstance(result, Job) for result in results):
            return combine(results)
        return together([result if isinstance(result, Job) else done(result) for result in results], combine)

    return Job([request for job in jobs for request in job.requests], finish, sum(job.later for job in jobs))


def done(result: T) -> Job[T]:
    """A job that asks nothing and has this result."""
    return Job([], lambda _: result)


class MLLM:
    """A subclass sets `identity` and writes `generate`. Weights load, and connections open, on first use."""

    # Whether it runs in this process, and so has `score` and costs nothing.
    local: bool = False
    # How many requests it is given at once.
    batch_size: int = 1
    # If above 0, it gets one request a call instead of batches, from this many threads at once.
    concurrency: int = 0
    # Whether it is too small to follow more than a simple question.
    small: bool = False
    # Whether it scales every picture to one size, so that enlarging one first would only blur it.
    resizes: bool = False
    # Whether a person waits for each answer, so that a failed call is better reported than tried again.
    interactive: bool = False

    @cached_property
    def identity(self) -> Mapping[str, Any]:
        """`model`, and all else that decides its answers: `revision`, `server`, decoding settings."""
        raise NotImplementedError

    def generate(self, requests: Sequence[Request]) -> list[Answer]:
        """For each request, an answer with its `text` or its `error`."""
        raise NotImplementedError

    def score(self, requests: Sequence[Request]) -> list[Answer]:
        """For each request, an answer whose `score` is the log-odds of yes against no."""
        raise SquareError(CANNOT_SCORE)
