"""Cuts a text that is too long for an encoder into pieces that fit, and pools their vectors."""

import re
from collections.abc import Callable

import numpy as np

from square.data import Vectors, unit

# Sentences first, then clauses, words and characters.
_BREAKS = [re.compile(p) for p in (r"(?<=[.!?])(?=\s)|(?<=[。！？\n])", r"(?<=[,;:，；、])", r"(?=\s)", r"")]
# Up to this many sentences are encoded one by one. More share pieces, which bounds the cost.
MAX_SENTENCES = 32
# How sharply pooling favours the pieces that tell images apart.
FOCUS = 4


def chunks(text: str, fits: Callable[[str], bool], level: int = 0) -> list[str]:
    """Consecutive pieces that together hold every word, cut at the largest break that works."""
    if level == len(_BREAKS) or fits(text):
        return [text.strip()]
    pieces = _BREAKS[level].split(text)
    if level > 0 or len(pieces) > MAX_SENTENCES:
        packed = [""]
        for piece in pieces:
            if packed[-1].strip() and not fits(packed[-1] + piece):
                packed.append("")
            packed[-1] += piece
        pieces = packed
    return [chunk for piece in pieces if piece.strip() for chunk in chunks(piece, fits, level + 1)]


def pooled(pieces: Vectors, images: Vectors | None) -> Vectors:
    """One vector for a text's pieces. In a plain mean, sentences that describe nothing drown the rest.

    So a piece's weight grows with how far its best matches among `images` stand above its mean score.
    """
    if len(pieces) == 1:
        return pieces[0]
    if images is None:
        return unit(pieces.mean(axis=0))
    scores = pieces @ images.T
    outliers = min(2, len(images) // 40)  # Among many images, the very best matches are skipped.
    peaks = np.maximum(np.sort(scores)[:, -1 - outliers] - scores.mean(axis=1), 1e-6)
    return unit((peaks / peaks.max()) ** FOCUS @ pieces)
