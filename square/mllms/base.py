"""The protocol that every multimodal LLM follows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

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


# What a model that is reached only through batch files answers.
NOT_ASKED = Answer(error="no answer has been imported; --export-batch writes the request", severity="query")


@dataclass(frozen=True)
class Failure:
    """Stands in for the result of a job that lacks a usable answer."""

    reason: str


@dataclass(frozen=True)
class Job(Generic[T]):
    """A query's requests, and how to read their answers. No request may depend on another's answer,
    so that a stage's calls can be counted or exported before any is made."""

    requests: Sequence[Request]
    # Called only if every request was answered.
    finish: Callable[[Sequence[Answer]], T]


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
