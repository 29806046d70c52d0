"""The published fusions: one weighted sum of unit vectors, ranked by cosine."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from square.data import Vectors, unit
from square.errors import SquareError
from square.gallery.scoring import Scorer
from square.query import Caption, Query
from square.sqaf.evidence import Evidence


@dataclass(frozen=True)
class Sum:
    """(1 - alpha) * image + alpha * text."""

    name: ClassVar[str] = "sum"
    version: ClassVar[int] = 1
    alpha: float = 0.8

    def __post_init__(self) -> None:
        _check_weight("alpha", self.alpha)

    def texts(self, query: Query, written: Caption | None) -> Sequence[str]:
        _refuse_steering(self.name, query)
        return [query.text] if query.text.strip() else []

    def __call__(self, evidence: Evidence) -> Scorer:
        _refuse_steering(self.name, evidence.query)
        return _cosine(_pair(evidence, self.alpha))


@dataclass(frozen=True)
class Sqaf:
    """(1 - beta) * ((1 - alpha) * image + alpha * text) + beta * caption."""

    name: ClassVar[str] = "sqaf"
    version: ClassVar[int] = 1
    alpha: float = 0.7
    beta: float = 0.6

    def __post_init__(self) -> None:
        _check_weight("alpha", self.alpha)
        _check_weight("beta", self.beta)

    def texts(self, query: Query, written: Caption | None) -> Sequence[str]:
        _refuse_steering(self.name, query)
        return [text for text in (query.text, written.caption if written else "") if text.strip()]

    def __call__(self, evidence: Evidence) -> Scorer:
        _refuse_steering(self.name, evidence.query)
        parts = _pair(evidence, self.alpha)
        if (caption := evidence.caption) is not None:
            parts = {name: (1 - self.beta) * part for name, part in parts.items()}
            parts["caption"] = self.beta * caption
        return _cosine(parts)


def _pair(evidence: Evidence, alpha: float) -> dict[str, Vectors]:
    parts = {"image": (1 - alpha, evidence.image), "text": (alpha, evidence.text)}
    present = {name: (weight, vector) for name, (weight, vector) in parts.items() if vector is not None}
    # A lone part counts even at weight 0, which would otherwise rank at random.
    if not any(weight for weight, _ in present.values()):
        return {name: vector for name, (_, vector) in present.items()}
    return {name: weight * vector for name, (weight, vector) in present.items()}


def _cosine(parts: dict[str, Vectors]) -> Scorer:
    stacked = np.stack(list(parts.values())).astype(np.float32)
    total = stacked.sum(axis=0)
    length = max(float(np.linalg.norm(total)), 1e-12)
    detail = Scorer(stacked / length, lambda dots: dict(zip(parts, dots, strict=True)))
    return Scorer(unit(total)[None], detail=detail)


def _check_weight(name: str, value: float) -> None:
    if not 0 <= value <= 1:
        raise SquareError(f"{name} must be between 0 and 1, not {value}")


def _refuse_steering(name: str, query: Query) -> None:
    if query.avoid or query.keep is not None or query.borrowed:
        raise SquareError(
            f"the {name} fusion has no avoid, keep or borrow; leave them out or use the default fusion"
        )
