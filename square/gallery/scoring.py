"""The contract between a fusion and a gallery."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from square.data import Vectors
from square.errors import SquareError


@dataclass(frozen=True)
class Scorer:
    """Probe vectors, and a function of one item's dot products with them.

    An item's score depends on no other candidate, so blocks, filters and approximate search agree.
    """

    probes: Vectors
    # Takes the dot products, shape (probes, items), and gives named terms that add up to the scores.
    # Without it, the score is their sum.
    terms: Callable[[Vectors], Mapping[str, Vectors]] | None = None
    # The same score in more terms, where `terms` merges some to need fewer probes.
    detail: "Scorer | None" = None

    def __post_init__(self) -> None:
        if np.ndim(self.probes) != 2 or not len(self.probes):
            raise SquareError("a Scorer's probes are a matrix, with one row for each probe")

    def combine(self, dots: Vectors) -> Vectors:
        if self.terms is None:
            return dots[0] if len(self.probes) == 1 else dots.sum(axis=0)
        first, *rest = self.terms(dots).values()
        return sum(rest, first)

    def explain(self, vectors: Vectors) -> Mapping[str, Vectors]:
        """Each term's part in the scores of these vectors."""
        if self.detail:
            return self.detail.explain(vectors)
        dots = self.probes @ vectors.T
        return self.terms(dots) if self.terms else {"cosine": self.combine(dots)}


class Sample:
    """A fixed sample of a gallery: the only source of a fusion's statistics."""

    SIZE = 2048
    # Whitening leaves alone the axes whose variance is well below this many times the mean.
    RIDGE = 4

    def __init__(self, vectors: Vectors) -> None:
        self.vectors = vectors
        # For whatever a fusion derives from the sample once, and reuses for every query.
        self.derived: dict[str, Any] = {}

    def __len__(self) -> int:
        return len(self.vectors)

    @cached_property
    def mean(self) -> Vectors:
        return self.vectors.mean(axis=0, dtype=np.float64).astype(np.float32)

    def whitened(self, probe: Vectors, power: float) -> Vectors:
        """Shrinks a probe along the directions in which the gallery varies most, so that details count."""
        if not power or len(self) < 2:
            return probe
        variances, axes = self._axes
        return axes @ ((variances + self.RIDGE) ** -power * (probe @ axes))

    @cached_property
    def _axes(self) -> tuple[Vectors, Vectors]:
        """The principal axes as columns, and their variances in units of the mean variance."""
        centred = self.vectors - self.mean
        variances, axes = np.linalg.eigh(centred.T @ centred)
        # A small sample spans only as many axes as it has images.
        mean = max(float(variances.sum()) / min(centred.shape), 1e-12)
        return variances.clip(0) / np.float32(mean), axes
