"""Lets a researcher's own function stand where a fusion's name would."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import numpy as np

from square.data import Vectors, as_array, check_arguments, own_name, own_settings, unit
from square.errors import SquareError
from square.gallery.scoring import Scorer
from square.query import Caption, Query
from square.sqaf.evidence import Evidence, Fusion
from square.sqaf.fusions import FUSIONS, make_fusion

# A name, or a function that gives a query vector or a `Scorer`. None is the best that square has.
FusionLike = str | Fusion | Callable[[Evidence], Vectors | Scorer] | None


@dataclass(frozen=True)
class Custom:
    function: Callable[[Evidence], Vectors | Scorer]

    def __post_init__(self) -> None:
        check_arguments(self.function, "fusion", "evidence")

    def texts(self, query: Query, written: Caption | None) -> Sequence[str]:
        return []

    def __call__(self, evidence: Evidence) -> Scorer:
        result, width = self.function(evidence), len(evidence.sample.mean)
        if isinstance(result, Scorer):
            return self._checked_scorer(result, width)
        vector = as_array(result)
        if vector is None or vector.shape not in ((width,), (1, width)):
            given = type(result).__name__ if vector is None or not vector.ndim else f"shape {vector.shape}"
            raise self._mistake(f"must return a Scorer or {width} numbers, not {given}")
        if not np.isfinite(vector).all():
            raise self._mistake("returned a number that is not finite")
        return Scorer(unit(vector).reshape(1, width))

    def _checked_scorer(self, scorer: Scorer, width: int) -> Scorer:
        probes, terms = as_array(scorer.probes), scorer.terms
        if probes is None or probes.shape[1] != width or not np.isfinite(probes).all():
            raise self._mistake(f"must give its Scorer probes of {width} finite numbers each")
        if terms is None:
            return replace(scorer, probes=probes)

        def checked_terms(dots: Vectors) -> Mapping[str, Vectors]:
            given = terms(dots)
            named = given if isinstance(given, Mapping) else {"score": given}
            scores = as_array(sum(named.values()))
            if scores is None or scores.shape != dots.shape[1:]:
                raise self._mistake("must give one score for each picture, which is a column of `dots`")
            # Minus infinity has a place in an order, and rules a picture out.
            if np.isnan(scores).any() or np.isposinf(scores).any():
                raise self._mistake("gave a picture a score that is not finite")
            return named

        return replace(scorer, probes=probes, terms=checked_terms)

    def _mistake(self, problem: str) -> SquareError:
        return SquareError(f"the fusion {own_name(self.function)} {problem}")


def as_fusion(fusion: FusionLike, alpha: float | None = None, beta: float | None = None) -> Fusion:
    if fusion is None or isinstance(fusion, str):
        return make_fusion(fusion, alpha, beta)
    if alpha is not None or beta is not None:
        raise SquareError("alpha and beta go with the fusions sum, slerp and sqaf")
    return fusion if hasattr(fusion, "texts") else Custom(fusion)  # type: ignore[return-value]


def fusion_for(
    fusion: FusionLike, whole_queries: bool, alpha: float | None = None, beta: float | None = None
) -> Fusion | None:
    """None where the encoder embeds queries whole, unless the user asked for a fusion."""
    chosen = as_fusion(fusion, alpha, beta)
    return None if fusion is None and whole_queries else chosen


def fusion_settings(fusion: Any) -> dict[str, Any]:
    """What a run records of a fusion. Without a `fusion_version`, its results are never reused."""
    if fusion is None:
        return {"fusion": "no", "fusion_version": 1}
    if type(fusion) in FUSIONS.values():
        return {"fusion": fusion.name, "fusion_version": fusion.version, **asdict(fusion)}
    own = fusion.function if isinstance(fusion, Custom) else fusion
    # A subclass of ours inherits a name that is not its own.
    name = type(own).__name__ if isinstance(own, tuple(FUSIONS.values())) else own_name(own)
    settings = own_settings(own)
    return {"fusion": name} | ({"fusion_version": "own", **settings} if settings else {})


def fusion_label(fusion: Any) -> str:
    """Its name, its published weights, and whatever else is not as it comes."""
    settings = fusion_settings(fusion)
    shown = settings.get("settings") if isinstance(settings.get("settings"), dict) else {}
    if type(fusion) in FUSIONS.values():
        usual = {field.name: field.default for field in fields(fusion) if field.name not in ("alpha", "beta")}
        shown = {name: value for name, value in asdict(fusion).items() if value != usual.get(name)}
    return f"{settings['fusion']} fusion{described_weights(shown)}"


def described_weights(weights: Any) -> str:
    return "".join(
        f" {name}={value:g}" if isinstance(value, float) else f" {name}={value}"
        for name, value in weights.items()
        if value is not None
    )
