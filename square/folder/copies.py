"""Finds the copies and burst frames among some results. Vectors propose, and small thumbnails decide."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from square.data import Vectors
from square.errors import ImageError
from square.gallery.exact import Gallery, Positions
from square.item import WHOLE
from square.pictures.images import thumbnail

# Saving a JPEG again can lower its cosine to 0.89, and another colour of a product can stay above 0.95.
LEAST_COSINE = 0.87
SIDE, SHIFT = 32, 3
# How far two thumbnails may differ: as a share of their contrast, and in colour as a share of their own.
COPY, FRAME, TIMED_FRAME = (0.05, 0.25), (0.33, 0.5), (0.7, 0.6)
BURST_SECONDS = 10

# Each picture's file and the time at which it was taken, by its position.
Describe = Callable[[int], tuple[Path, np.datetime64]]


def leaders(gallery: Gallery, positions: Positions, describe: Describe) -> list[int]:
    """For each place in a ranking, the place of the best result that it repeats, or its own."""
    vectors, rows = gallery.vectors(positions), gallery.rows[positions]
    found = list(range(len(positions)))

    def repeats(one: int, other: int) -> bool:
        (path, time), (other_path, other_time) = describe(positions[one]), describe(positions[other])
        timed = bool(abs(time - other_time) <= np.timedelta64(BURST_SECONDS, "s"))
        keys = gallery.keys[positions[[one, other]]]
        return rows[one] == rows[other] or _alike((path, keys[0]), (other_path, keys[1]), timed)

    near = np.tril(vectors @ vectors.T >= LEAST_COSINE, -1)
    for place in np.flatnonzero(near.any(axis=1)).tolist():
        # Any earlier frame will do, since a long burst drifts away from its best one.
        earlier = (other for other in np.flatnonzero(near[place]).tolist() if repeats(place, other))
        found[place] = found[next(earlier, place)]
    return found


@lru_cache(1 << 16)
def _alike(one: tuple[Path, bytes], other: tuple[Path, bytes], timed: bool) -> bool:
    first, second = _small(*one), _small(*other)
    if first is None or second is None:
        return False
    # On a studio's blank ground, different products lie in the same pose.
    if not timed and (_is_on_blank(first) or _is_on_blank(second)):
        return _within(first.astype(np.float32), second[None].astype(np.float32), COPY, 99.5)
    middle = first[SHIFT:-SHIFT, SHIFT:-SHIFT].astype(np.float32)
    shifted = sliding_window_view(second, middle.shape).reshape(-1, *middle.shape).astype(np.float32)
    return _within(middle, shifted, TIMED_FRAME if timed else FRAME, 95)


def _within(picture: Vectors, others: Vectors, limits: tuple[float, float], percentile: float) -> bool:
    """Compares it with the nearest of the others, at the same exposure."""
    gains = np.clip(picture.mean() / (others.mean(axis=(1, 2, 3), keepdims=True) + 1), 0.85, 1.18)
    differences = others * gains - picture
    sizes = np.abs(differences).mean(axis=(1, 2, 3))
    if sizes.min() > limits[0] * picture.std(axis=(0, 1)).mean() + 1:
        return False
    changed, own = (np.percentile(_chroma(one), percentile) for one in (differences[sizes.argmin()], picture))
    return bool(changed <= limits[1] * (own + 5))


def _chroma(pixels: Vectors) -> Vectors:
    return np.abs(pixels - pixels.mean(axis=2, keepdims=True)).max(axis=2)


def _is_on_blank(pixels: NDArray[np.uint8]) -> bool:
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]]).astype(np.int16)
    return bool((np.abs(border - border[0]).max(axis=1) < 6).mean() > 0.7)


@lru_cache(4096)
def _small(path: Path, key: bytes) -> NDArray[np.uint8] | None:
    """`key` tells a file's contents apart."""
    try:
        image = thumbnail(path, WHOLE, 8 * SIDE)
    except ImageError:  # The drive may be away.
        return None
    return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BOX).filter(ImageFilter.BoxBlur(0.5)))
