"""Whether results fit a text at all, by the encoder's own calibrated match. See docs/search.md."""

import numpy as np

from square.data import Vectors
from square.query import Caption, Query
from square.sqaf.edits import read_query
from square.sqaf.evidence import Evidence
from square.sqaf.small_model import is_described

# The least log-odds of a match, by the number of words. A bare noun never matches as well as a sentence.
WHOLE = ((1, 4), (-7.0, -5.0))
# Beside a reference, a short text describes only a part of the picture.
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


def verdict_texts(query: Query, written: Caption | None) -> list[str]:
    """Texts that `verdicts` will embed, so that many queries' can be encoded in one batch."""
    asked = standard(query, written)
    return [asked[0]] if asked else []


def verdicts(evidence: Evidence, vectors: Vectors, calibration: tuple[float, float]) -> list[bool | None]:
    """Whether each of these results fits. None where the encoder cannot tell."""
    if not (asked := standard(evidence.query, evidence.written)):
        return [None] * len(vectors)
    text, bar = asked
    return [*fitting(vectors @ evidence.embed([text])[0], calibration, bar)]
