"""What evaluation reads of a run."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from square.data import Ranking
from square.datasets import Dataset
from square.evaluation.metrics import Scores
from square.query import Caption


@dataclass(frozen=True)
class Result:
    """The metrics of one stage of a run."""

    # The fusion and the reranker, in words.
    method: str
    scores: Scores
    # How many queries lack a usable MLLM answer in this stage, and how many answers had to be repaired.
    unanswered: int
    repaired: int


class Evaluated(Protocol):
    """`square.Run`, as the report sees it."""

    @property
    def path(self) -> Path: ...

    @property
    def dataset(self) -> Dataset: ...

    def require_data(self) -> None: ...

    def given_label(self, stage: str) -> str: ...

    def evaluate(self) -> dict[str, Result]: ...

    def status(self, stage: str) -> str: ...

    def rankings(self, stage: str) -> dict[str, Ranking]: ...

    def captions(self, used: bool) -> Mapping[str, Caption | None]: ...

    def unanswered(self, stage: str) -> list[str]: ...

    def models(self, stage: str) -> dict[str, str]: ...
