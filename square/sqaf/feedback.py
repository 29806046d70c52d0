"""More like this, not like that: one more term for any fusion's score."""

from collections.abc import Mapping

import numpy as np

from square.data import Vectors
from square.gallery.scoring import Sample, Scorer
from square.sqaf.terms import Axis

# In standard deviations of the fusion's own scores. Much more, and the marked pictures drown the text.
WEIGHT = 0.22
# A wrong result is wrong in only some respect. With nothing liked, it is also the best hint of what is right.
UNLIKED, UNLIKED_ALONE = 0.5, 0.3
WHITEN = 0.5


def with_feedback(scorer: Scorer, liked: Vectors, unliked: Vectors, sample: Sample) -> Scorer:
    if not len(liked) and not len(unliked):
        return scorer
    direction = np.zeros_like(sample.mean)
    for weight, marked in ((1, liked), (-UNLIKED, unliked)):
        if len(marked):
            direction += weight * (marked.mean(axis=0) - sample.mean)
    spread = float(scorer.combine(scorer.probes @ sample.vectors.T).std())
    weight = WEIGHT * spread * (1 if len(liked) else UNLIKED_ALONE)
    probe = weight * Axis.over(sample, {"feedback": sample.whitened(direction, WHITEN)}).probe
    return _extended(scorer, probe, float(probe @ sample.mean))


def _extended(scorer: Scorer, probe: Vectors, mean: float) -> Scorer:
    def terms(dots: Vectors) -> Mapping[str, Vectors]:
        own = scorer.terms(dots[:-1]) if scorer.terms else {"cosine": scorer.combine(dots[:-1])}
        return {**own, "feedback": dots[-1] - mean}

    detail = _extended(scorer.detail, probe, mean) if scorer.detail else None
    return Scorer(np.vstack([scorer.probes, probe]), terms, detail)
