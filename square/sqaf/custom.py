"""Lets a researcher's own function stand where a fusion's name would."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from square.data import Caption, Query, Vectors, unit
from square.errors import SquareError
from square.scoring import Scorer
from square.sqaf.evidence import Evidence, Fusion
from square.sqaf.fusions import FUSIONS, make_fusion

# A name, or a function that gives a query vector or a `Scorer`. None is the best that square has.
FusionLike = str | Callable[[Evidence], Vectors | Scorer] | None


@dataclass(frozen=True)
class Custom:
    function: Callable[[Evidence], Vectors | Scorer]

    def texts(self, query: Query, written: Caption | None) -> Sequence[str]:
        return []

    def __call__(self, evidence: Evidence) -> Scorer:
        result = self.function(evidence)
        if isinstance(result, Scorer):
            return result
        if np.shape(result) != evidence.sample.mean.shape or not np.isfinite(result).all():
            raise SquareError(f"a fusion must return a Scorer or {len(evidence.sample.mean)} finite numbers")
        return Scorer(unit(result)[None])


def as_fusion(fusion: FusionLike, alpha: float | None = None, beta: float | None = None) -> Fusion:
    if fusion is None or isinstance(fusion, str):
        return make_fusion(fusion, alpha, beta)
    if alpha is not None or beta is not None:
        raise SquareError("alpha and beta go with the fusions sum and sqaf")
    return fusion if hasattr(fusion, "texts") else Custom(fusion)  # type: ignore[return-value]


def fusion_settings(fusion: Any) -> dict[str, Any]:
    """What a run records of a fusion. Only a built-in one has a version, and can be trusted not to change."""
    if type(fusion) in FUSIONS.values():
        return {"fusion": fusion.name, "fusion_version": fusion.version, **asdict(fusion)}
    function = fusion.function if isinstance(fusion, Custom) else fusion
    return {"fusion": function.__name__ if inspect.isfunction(function) else type(function).__name__}
