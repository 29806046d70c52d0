"""The released verdict on results, whose bar depended only on the number of words."""

import numpy as np

from square.data import Vectors
from square.query import Caption, Query
from square.sqaf.edits import read_query
from square.sqaf.small_model import is_described

# The least log-odds of a match, by the number of words: for a whole picture, and for a part of one.
WHOLE = ((1, 4), (-7.0, -5.0))
PART = ((8, 20), (-9.5, -5.0))


def standard(query: Query, written: Caption | None) -> tuple[str, float] | None:
    """The text that a result must match, and how well. None where nothing is asked for in words."""
    if not query.text.strip():
        return None
    if written and not is_described(written):
        text, bar = written.caption, WHOLE
    else:
        text, bar = read_query(query).wanted, PART if query.references else WHOLE
    return (text, float(np.interp(len(text.split()), *bar))) if text.strip() else None


def fitting(cosines: Vectors, calibration: tuple[float, float], bar: float) -> list[bool]:
    scale, bias = calibration
    return list((scale * cosines + bias >= bar).tolist())
