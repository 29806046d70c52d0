"""Finds the copies and burst frames among some results. Vectors propose, and small thumbnails decide."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from square.data import Vectors
from square.errors import ImageError
from square.gallery.exact import Gallery, Positions
from square.item import WHOLE, View
from square.pictures.images import thumbnail

# Saving a JPEG again can lower its cosine to 0.89, and another colour of a product can stay above 0.95.
LEAST_COSINE = 0.87
# A thumbnail's side, and how far it may be shifted to match another, in pixels.
SIDE, SHIFT = 32, 3


class Tolerance(NamedTuple):
    """How far two thumbnails may differ."""

    # On average, as a share of their contrast.
    shape: float
    # In all but their most changed pixels, as a share of their own colourfulness.
    colour: float
    percentile: float


COPY, FRAME, TIMED_FRAME = Tolerance(0.05, 0.25, 99.5), Tolerance(0.33, 0.5, 95), Tolerance(0.7, 0.6, 95)
# Grey levels that noise alone changes, in a picture with no contrast and in one with no colour.
SHAPE_NOISE, COLOUR_NOISE = 1, 5
# Frames that were taken this close together count as timed.
BURST_SECONDS = 10

# Each picture's file and the time at which it was taken, by its position.
Describe = Callable[[int], tuple[Path, np.datetime64]]


def leaders(
    gallery: Gallery,
    positions: Positions,
    describe: Describe,
    view_of: Callable[[int], View] = lambda _: WHOLE,
) -> list[int]:
    """For each place in a ranking, the place of the best result that it is a copy of, or its own."""
    vectors, rows, keys = gallery.vectors(positions), gallery.rows[positions], gallery.keys[positions]

    def is_copy(place: int, earlier: int) -> bool:
        if rows[place] == rows[earlier]:
            return True
        path, taken = describe(positions[place])
        earlier_path, earlier_taken = describe(positions[earlier])
        view, earlier_view = view_of(positions[place]), view_of(positions[earlier])
        if not _same_moment(view.time, earlier_view.time):
            return False
        timed = bool(abs(taken - earlier_taken) <= np.timedelta64(BURST_SECONDS, "s"))
        return _look_alike((path, view, keys[place]), (earlier_path, earlier_view, keys[earlier]), timed)

    found = list(range(len(positions)))
    near = np.tril(vectors @ vectors.T >= LEAST_COSINE, -1)
    for place in np.flatnonzero(near.any(axis=1)).tolist():
        # Any earlier frame will do, since a long burst drifts away from its best one.
        for earlier in np.flatnonzero(near[place]).tolist():
            if is_copy(place, earlier):
                found[place] = found[earlier]
                break
    return found


def _same_moment(time: float | None, other: float | None) -> bool:
    """All frames of a fixed camera look alike, so only those at about the same second can be copies."""
    if time is None or other is None:
        return time == other
    return abs(time - other) <= BURST_SECONDS


@lru_cache(1 << 16)
def _look_alike(
    first_file: tuple[Path, View, bytes], second_file: tuple[Path, View, bytes], timed: bool
) -> bool:
    first, second = _small(*first_file), _small(*second_file)
    if first is None or second is None:
        return False
    # On a studio's blank ground, different products lie in the same pose, so only a true copy counts.
    if not timed and (_is_on_blank(first) or _is_on_blank(second)):
        return _matches_any(first.astype(np.float32), second[None].astype(np.float32), COPY)
    middle = first[SHIFT:-SHIFT, SHIFT:-SHIFT].astype(np.float32)
    shifted = sliding_window_view(second, middle.shape).reshape(-1, *middle.shape).astype(np.float32)
    return _matches_any(middle, shifted, TIMED_FRAME if timed else FRAME)


def _matches_any(picture: Vectors, others: Vectors, tolerance: Tolerance) -> bool:
    """Compares it with the nearest of the others, once they have its exposure."""
    gains = np.clip(picture.mean() / (others.mean(axis=(1, 2, 3), keepdims=True) + 1), 0.85, 1.18)
    differences = others * gains - picture
    distances, contrast = np.abs(differences).mean(axis=(1, 2, 3)), picture.std(axis=(0, 1)).mean()
    if distances.min() > tolerance.shape * contrast + SHAPE_NOISE:
        return False
    colour_change = np.percentile(_chroma(differences[distances.argmin()]), tolerance.percentile)
    colourfulness = np.percentile(_chroma(picture), tolerance.percentile)
    return bool(colour_change <= tolerance.colour * (colourfulness + COLOUR_NOISE))


def _chroma(pixels: Vectors) -> Vectors:
    return np.abs(pixels - pixels.mean(axis=2, keepdims=True)).max(axis=2)


def _is_on_blank(pixels: NDArray[np.uint8]) -> bool:
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]]).astype(np.int16)
    return bool((np.abs(border - border[0]).max(axis=1) < 6).mean() > 0.7)


@lru_cache(4096)
def _small(path: Path, view: View, key: bytes) -> NDArray[np.uint8] | None:
    """A blurred thumbnail. `key` is the content's hash, so that a changed file is read again."""
    try:
        image = thumbnail(path, view, 8 * SIDE)
    except ImageError:  # The drive may be away.
        return None
    return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BOX).filter(ImageFilter.BoxBlur(0.5)))
