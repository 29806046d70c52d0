"""The protocol that every multimodal LLM follows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

from more_itertools import split_into
from PIL.Image import Image

T = TypeVar("T")


@dataclass(frozen=True)
class Request:
    """One user turn, as ordered text and image parts."""

    parts: tuple[str | Image, ...]
    # `generate` writes an answer. `score` gives the log-odds that the answer starts with yes, not no.
    operation: str = "generate"
    max_tokens: int = 256
    # Words that the answer is made to start with. Only local models obey.
    prefill: str = ""
    # Other requests whose cached answers would do as well. They are never sent.
    equivalents: tuple["Request", ...] = ()
    # Whether a text answers it. With this, an answer that does not, or that was cut off, is never cached.
    usable: Callable[[str], bool] | None = field(default=None, compare=False)
    # The further tokens that a local model may spend on reasoning.
    thinking: int = 2048

    @property
    def is_brief(self) -> bool:
        """Whether it wants a few words at once, with no reasoning first."""
        return (
            self.operation == "score" or bool(self.prefill) or (self.usable is None and self.max_tokens < 32)
        )


@dataclass(frozen=True)
class Answer:
    text: str = ""
    score: float = 0.0
    # Why there is no answer. A failure is never cached.
    error: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    # What a failure says of the next call: `query` nothing, `streak` that it may fail, `fatal` that it will.
    severity: str = "streak"


CUT_OFF = "the answer was cut off at the token limit; raise --max-tokens"
# What a model that is reached only through batch files answers.
NOT_ASKED = Answer(error="no answer has been imported; --export-batch writes the request", severity="query")


@dataclass(frozen=True)
class Failure:
    """Stands in for the result of a job that lacks a usable answer."""

    reason: str
    # Whether nothing was asked, because the answer is to come from a batch file.
    awaits_batch: bool = False


@dataclass(frozen=True)
class Job(Generic[T]):
    """A query's requests, and how to read their answers. They can be counted or exported beforehand."""

    requests: Sequence[Request]
    # Called only if every request was answered. Where more must be asked, it gives the next job.
    finish: Callable[[Sequence[Answer]], "T | Job[T]"]
    # How many requests the jobs that follow will make.
    later: int = 0


def together(jobs: Sequence[Job[Any]], combine: Callable[[list[Any]], Any]) -> Job[Any]:
    """Several jobs as one. `combine` gets their results once the last of them has ended."""

    def finish(answers: Sequence[Answer]) -> Any:
        shares = split_into(answers, [len(job.requests) for job in jobs])
        results = [job.finish(share) for job, share in zip(jobs, shares, strict=True)]
        if not any(isinstance(result, Job) for result in results):
            return combine(results)
        return together([result if isinstance(result, Job) else done(result) for result in results], combine)

    return Job([request for job in jobs for request in job.requests], finish, sum(job.later for job in jobs))


def done(result: T) -> Job[T]:
    return Job([], lambda _: result)


class MLLM(Protocol):
    """Weights load, and connections open, on first use."""

    @property
    def identity(self) -> Mapping[str, Any]:
        """`model`, and all else that decides its answers: `revision`, `server`, decoding settings."""

    @property
    def local(self) -> bool:
        """Whether it runs in this process, and so can `score` and costs nothing."""

    @property
    def batch_size(self) -> int:
        """How many requests it would like at once."""

    def generate(self, requests: Sequence[Request]) -> list[Answer]: ...

    def score(self, requests: Sequence[Request]) -> list[Answer]: ...
