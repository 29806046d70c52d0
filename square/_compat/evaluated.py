"""The protocol through which the report used to read a run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from square.data import Ranking
from square.datasets import Dataset
from square.evaluation.results import Result
from square.query import Caption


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
