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


class Published:
    """A fusion from the literature. It refuses the fields that only the default fusion obeys."""

    name: ClassVar[str]
    version: ClassVar[int] = 1
    reads_captions: ClassVar[bool] = False

    def texts(self, query: Query, written: Caption | None) -> Sequence[str]:
        self._refuse_steering(query)
        caption = written.caption if written and self.reads_captions else ""
        return [text for text in (query.text, caption) if text.strip()]

    def __call__(self, evidence: Evidence) -> Scorer:
        self._refuse_steering(evidence.query)
        return self.scorer(evidence)

    def scorer(self, evidence: Evidence) -> Scorer:
        raise NotImplementedError

    def _refuse_steering(self, query: Query) -> None:
        if query.avoid or query.keep is not None or query.borrowed:
            raise SquareError(
                f"the {self.name} fusion has no avoid, keep or borrow; "
                "leave them out or use the default fusion"
            )


@dataclass(frozen=True)
class Sum(Published):
    """(1 - alpha) * image + alpha * text."""

    name: ClassVar[str] = "sum"
    alpha: float = 0.8

    def __post_init__(self) -> None:
        check_weight("alpha", self.alpha)

    def scorer(self, evidence: Evidence) -> Scorer:
        return cosine_to_sum(weighted_pair(evidence, self.alpha))


@dataclass(frozen=True)
class Sqaf(Published):
    """(1 - beta) * ((1 - alpha) * image + alpha * text) + beta * caption."""

    name: ClassVar[str] = "sqaf"
    reads_captions: ClassVar[bool] = True
    alpha: float = 0.7
    beta: float = 0.6

    def __post_init__(self) -> None:
        check_weight("alpha", self.alpha)
        check_weight("beta", self.beta)

    def scorer(self, evidence: Evidence) -> Scorer:
        parts = weighted_pair(evidence, self.alpha)
        if (caption := evidence.caption) is not None:
            parts = {name: (1 - self.beta) * part for name, part in parts.items()}
            parts["caption"] = self.beta * caption
        return cosine_to_sum(parts)


def weighted_pair(evidence: Evidence, alpha: float) -> dict[str, Vectors]:
    parts = {"image": (1 - alpha, evidence.image), "text": (alpha, evidence.text)}
    present = {name: (weight, vector) for name, (weight, vector) in parts.items() if vector is not None}
    # A lone part counts even at weight 0, which would otherwise rank at random.
    if not any(weight for weight, _ in present.values()):
        return {name: vector for name, (_, vector) in present.items()}
    return {name: weight * vector for name, (weight, vector) in present.items()}


def cosine_to_sum(parts: dict[str, Vectors]) -> Scorer:
    stacked = np.stack(list(parts.values())).astype(np.float32)
    total = stacked.sum(axis=0)
    length = max(float(np.linalg.norm(total)), 1e-12)
    detail = Scorer(stacked / length, lambda dots: dict(zip(parts, dots, strict=True)))
    return Scorer(unit(total)[None], detail=detail)


def check_weight(name: str, value: float) -> None:
    if not 0 <= value <= 1:
        raise SquareError(f"{name} must be between 0 and 1, not {value}")
