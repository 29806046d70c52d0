"""Cuts a text that is too long for an encoder into pieces that fit."""

import re
from collections.abc import Callable

# Sentences first, then clauses, words and characters.
_BREAKS = [re.compile(p) for p in (r"(?<=[.!?])(?=\s)|(?<=[。！？\n])", r"(?<=[,;:，；、])", r"(?=\s)", r"")]


def chunks(text: str, fits: Callable[[str], bool], level: int = 0) -> list[str]:
    """Consecutive pieces that together hold every word, cut at the largest break that works."""
    if level == len(_BREAKS) or fits(text):
        return [text.strip()]
    packed = [""]
    for piece in _BREAKS[level].split(text):
        if packed[-1].strip() and not fits(packed[-1] + piece):
            packed.append("")
        packed[-1] += piece
    return [chunk for piece in packed if piece.strip() for chunk in chunks(piece, fits, level + 1)]
