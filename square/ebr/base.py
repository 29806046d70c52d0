"""What a reranker is given, and what it must provide."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from PIL.Image import Image

from square.data import Vectors
from square.ebr.parsing import Order
from square.errors import SquareError
from square.item import Item
from square.mllms.base import Job
from square.mllms.prompts import Prompts
from square.query import Caption, Query

# Gives the first pass's vector of each item.
VectorsOf = Callable[[Sequence[Item]], Vectors]


def no_vectors(items: Sequence[Item]) -> Vectors:
    raise SquareError("this ranking came without its vectors")


@dataclass(frozen=True)
class Shortlist:
    """One query's candidates, best first. There are at least two."""

    query: Query
    written: Caption | None
    items: Sequence[Item]
    # The first pass's scores. Empty where a ranking came without them.
    scores: Sequence[float]
    # Call it with each picture that a model is shown, and a suffix that tells the pictures apart.
    show: Callable[[str, Image], None]
    vectors: VectorsOf = no_vectors


@dataclass(frozen=True)
class Options:
    """What the user chose. A reranker reads those that apply to it."""

    prompts: Prompts
    topk: int
    passes: int
    cache: Path | None = None


class Reranker(Protocol):
    @property
    def needs_mllm(self) -> bool: ...

    @property
    def label(self) -> str:
        """Its name in tables. It mentions only the options that took effect."""

    def settings(self, queries: Sequence[Query]) -> dict[str, Any] | None:
        """The settings that a run records. With None, a run never reuses this reranker's results."""

    def job(self, shortlist: Shortlist) -> Job[Order]:
        """Its requests to the MLLM, if it has any, and how their answers make an order."""
