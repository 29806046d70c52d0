"""Lays one small picture over another that was taken from nearly the same place."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Pixels = NDArray[np.float32]

MAX_STEPS = 8
# A step that moves no pixel further than this is the last.
SETTLED = 0.3
# The map is fitted on every other row and column.
STRIDE = 2


class Aligned(NamedTuple):
    pixels: Pixels
    # Where it lies over the other picture at all.
    covered: NDArray[np.bool_]
    # How far it had to be moved, in pixels, where that is furthest.
    distance: float


def aligned(moving: Image.Image, fixed: Image.Image, shift: tuple[float, float]) -> Aligned:
    """`moving` as it lies over `fixed`. Both are squares of one size.

    It starts from a rough `shift`, and fits an affine map by the method of Lucas and Kanade.
    """
    side, source, target = fixed.width, moving.convert("F"), np.asarray(fixed.convert("F"))
    rows, columns = np.mgrid[:side, :side].astype(np.float32) + 0.5
    points = np.stack([columns, rows, np.ones_like(rows)]).reshape(3, -1)
    sample = np.arange(side**2).reshape(side, side)[::STRIDE, ::STRIDE].ravel()
    down, across, levels = (values.ravel()[sample] for values in (*np.gradient(target), target))
    at = points[:, sample]
    # How each grey level answers to the map's six numbers, to a change of exposure, and to an offset.
    slopes = np.vstack([across * at, down * at, levels, np.ones_like(levels)])

    transform = np.array([[1, 0, shift[0]], [0, 1, shift[1]]], np.float32)
    for _ in range(MAX_STEPS):
        error = levels - _warped(source, transform).ravel()[sample]
        # What has moved by itself must not pull the background along.
        usual_error = 1 + 3 * np.median(np.abs(error))
        weighted = slopes * (_is_inside(transform @ at, side) / (1 + (error / usual_error) ** 2))
        step = np.linalg.lstsq(weighted @ slopes.T, weighted @ error)[0][:6].reshape(2, 3)
        transform += step
        if np.abs(step @ at).max() < SETTLED:
            break
    sources = transform @ points
    covered = _is_inside(sources, side).reshape(side, side)
    return Aligned(_warped(moving, transform), covered, float(np.abs(sources - points[:2]).max()))


def _warped(image: Image.Image, transform: Pixels) -> Pixels:
    numbers = transform.ravel().tolist()
    warped = image.transform(image.size, Image.Transform.AFFINE, numbers, Image.Resampling.BILINEAR)
    return np.asarray(warped, np.float32)


def _is_inside(points: Pixels, side: int) -> NDArray[np.bool_]:
    """The margin keeps out the black that surrounds a warped picture."""
    return np.asarray(((points > 3) & (points < side - 3)).all(axis=0))
