"""How sure a difference between two systems is."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from square.errors import SquareError

Values = Mapping[str, float] | Sequence[float]


def paired_interval(a: Values, b: Values) -> tuple[float, float, float]:
    """The mean of a - b over the same queries, and its 95% bootstrap interval (NaN for one query)."""
    from scipy.stats import bootstrap

    if isinstance(a, Mapping) and isinstance(b, Mapping) and a.keys() == b.keys():
        a, b = [a[key] for key in sorted(a)], [b[key] for key in sorted(b)]
    if isinstance(a, Mapping) or isinstance(b, Mapping) or len(a) != len(b) or not len(a):
        raise SquareError("a paired comparison needs scores for the same queries on both sides")
    differences = np.subtract(a, b, dtype=np.float64)
    mean = float(differences.mean())
    if len(differences) < 2:
        return mean, math.nan, math.nan
    if not np.ptp(differences):
        return mean, mean, mean
    result = bootstrap((differences,), np.mean, n_resamples=2000, batch=250, method="percentile", rng=0)
    return mean, float(result.confidence_interval.low), float(result.confidence_interval.high)
