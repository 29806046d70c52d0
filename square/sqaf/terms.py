"""The terms of a score: a probe, standardised over the gallery's sample and passed through a curve."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from square.data import Vectors, unit
from square.gallery.scoring import Sample, Scorer

# The prior on a probe's spread counts for this many images.
PRIOR_IMAGES = 4
# A picture with this share of the best z-score is as good a match as any.
GOOD_MATCH = 0.6


@dataclass(frozen=True)
class Axis:
    """A probe whose dot products, less `mean`, are z-scores over the gallery."""

    # The named vectors that add up to the probe. The first names the term.
    parts: Mapping[str, Vectors]
    # The sample's mean vector, which scores 0.
    origin: Vectors
    # The z-score of a good match in the sample.
    best: float
    # And of a poor one.
    worst: float = 0.0

    @staticmethod
    def over(sample: Sample, parts: Mapping[str, Vectors], prior: float = 1.0) -> "Axis":
        """`prior` is the spread expected of a unit probe, in units of 1 / sqrt(dimension)."""
        probe: Vectors = np.asarray(list(parts.values()), np.float32).sum(axis=0)
        count = len(sample)
        origin = sample.mean if count else np.zeros_like(probe)
        seen = sample.vectors @ probe - origin @ probe if count else np.zeros(1, np.float32)
        expected = prior**2 * float(probe @ probe) / len(probe)
        variance = (float(seen @ seen) + PRIOR_IMAGES * expected) / (count + PRIOR_IMAGES)
        scale = 1 / max(variance**0.5, 1e-6)
        # The third best where there are enough, so that one stray image does not set the standard.
        rank = -1 - min(2, count // 40)
        worst, best = (scale * np.sort(seen)[[-1 - rank, rank]]).tolist()
        return Axis(
            {name: (scale * part).astype(np.float32) for name, part in parts.items()}, origin, best, worst
        )

    @property
    def probe(self) -> Vectors:
        return np.sum(list(self.parts.values()), axis=0)

    def typical_match(self, sample: Sample) -> Vectors:
        """The direction from the sample's mean to the mean of its good matches."""
        # The cap lets all good matches count alike, so that what they do not share cancels out.
        scores = np.minimum(sample.vectors @ self.probe - self.origin @ self.probe, GOOD_MATCH * self.best)
        return unit(softmax(3 * scores) @ sample.vectors - self.origin)

    def z(self, vector: Vectors) -> float:
        return float(self.probe @ (vector - self.origin))


@dataclass(frozen=True)
class Term:
    """slope * z + gate * g(sharpness * (z - bar)), shifted so that the average image scores 0.

    g(x) = (x - sqrt(x * x + 2)) / 2 is a cheap log-sigmoid: falling short of the bar costs in proportion,
    and passing it earns next to nothing. A sum of such gates is a soft AND. Negative sharpness makes a NOT.
    """

    axis: Axis
    slope: float
    gate: float = 0.0
    bar: float = 0.0
    sharpness: float = 3.0

    def curve(self, z: Vectors) -> Vectors:
        if not self.gate:
            return self.slope * z
        # The gate, rearranged for the fewest passes over the items.
        knee, height = 2 / self.sharpness**2, self.gate * abs(self.sharpness) / 2
        bend = np.sqrt(np.square(z - self.bar) + knee)
        bend -= (self.bar**2 + knee) ** 0.5
        bend *= -height
        bend += (self.slope + self.gate * self.sharpness / 2) * z
        return bend


def scorer(terms: Sequence[Term]) -> Scorer:
    """One probe a term. In the detail, each further part is credited with the change that it makes."""
    whole = [(next(iter(term.axis.parts)), term, term.axis.probe, False) for term in terms]
    split = [
        (name, term, probe, index > 0)
        for term in terms
        for index, (name, probe) in enumerate(
            zip(term.axis.parts, accumulate(term.axis.parts.values()), strict=True)
        )
    ]
    return _scorer(whole, _scorer(split, None) if len(split) > len(whole) else None)


def _scorer(rows: Sequence[tuple[str, Term, Vectors, bool]], detail: Scorer | None) -> Scorer:
    """A row is a name, its term, a probe, and whether it refines the row before it."""
    means = [float(probe @ term.axis.origin) for _, term, probe, _ in rows]

    def named(dots: Vectors) -> dict[str, Vectors]:
        values = [row[1].curve(dot - mean) for row, dot, mean in zip(rows, dots, means, strict=True)]
        return {
            name: values[index] - values[index - 1] if refines else values[index]
            for index, (name, _, _, refines) in enumerate(rows)
        }

    return Scorer(np.stack([probe for _, _, probe, _ in rows]), named, detail)


def softmax(logits: Vectors) -> Vectors:
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)
