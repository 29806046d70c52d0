"""Tells by their pixels whether two pictures are copies, or frames that show the same things.

Most tests use a `Thumbprint`: its coarse `layout`, or the finer square in which its `things` can be seen.
"""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from square.pictures.aligning import Pixels, aligned
from square.pictures.thumbprint import LAYOUT_SIDE, THINGS_SIDE, Thumbprint, highest_near, lowest_near


class Gap(Enum):
    """The time between two frames."""

    INSTANT = auto()
    SECONDS = auto()
    LONG = auto()
    UNKNOWN = auto()

    @property
    def is_short(self) -> bool:
        return self in (Gap.INSTANT, Gap.SECONDS)


class Tolerance(NamedTuple):
    """How far two layouts may differ."""

    # On average, as a share of their contrast.
    shape: float
    # In all but their most changed pixels, as a share of their own colourfulness.
    colour: float
    percentile: float


COPY = Tolerance(shape=0.05, colour=0.25, percentile=99.5)
FRAME = Tolerance(shape=0.33, colour=0.5, percentile=95)
TIMED_FRAME = Tolerance(shape=0.7, colour=0.6, percentile=95)
# Grey levels that noise alone changes, in a picture with no contrast and in one with no colour.
SHAPE_NOISE, COLOUR_NOISE = 1, 5
# The least and the most by which one layout's exposure is multiplied to match another's.
GAINS = 0.85, 1.18
# How far one frame's layout may be shifted against another's, in its pixels.
SHIFT = 3

# Along their lines, the edges of two texts differ by over half. Those of copies differ by a quarter at most.
OTHER_WORDS = 0.4
# Copies are compared at the first length. Pages are then compared at the second, which shows small print.
CLOSE_UP_SIDE, SMALL_PRINT_SIDE = 800, 4000
# Shrinking a picture and saving it badly changes no pixel by more grey levels than this.
COPY_LEVELS = 36

# Something is new if so many pixels lie so many levels beyond the other frame's colours within `REACH`.
NEW_PIXELS, NEW_LEVELS, REACH = 3, 36, 2
# A camera is fixed if its frames lie within so many pixels of each other.
FIXED_PIXELS = 1
# Pixels that differ by more levels have changed. In an undated burst, at most this share of the detail does.
CHANGED_LEVELS, CHANGED_DETAIL = 24, 0.35
# Something has only moved if the changed parts of two frames share this much of their colours.
MOVED_OVERLAP = 0.55
# This channel serves as a picture's brightness.
GREEN = 1


def have_one_layout(first: Thumbprint, second: Thumbprint) -> bool:
    """Whether they lie exactly over each other, as copies do. Two filled-in forms may, too."""
    picture, others = first.layout.astype(np.float32), second.layout[None].astype(np.float32)
    return _best_match(picture, others, COPY) is not None


def have_other_words(first: Thumbprint, second: Thumbprint) -> bool:
    """Whether most words of two pages begin and end in other places. This is the quickest test."""
    one, other = (np.diff(page.things[..., GREEN].astype(np.int16)) for page in (first, second))
    return bool(np.abs(one - other).sum() > OTHER_WORDS * (np.abs(one).sum() + np.abs(other).sum()))


def close_up(image: Image.Image, side: int) -> Image.Image:
    """What `are_copies` needs of a picture."""
    grey = image.convert("L")
    grey.thumbnail((side, side), Image.Resampling.HAMMING, reducing_gap=None)
    return grey


def may_be_copies(first: Thumbprint, second: Thumbprint) -> bool:
    """It spares most pairs the close-up."""
    return are_copies(*(Image.fromarray(each.things).convert("L") for each in (first, second)))


def are_copies(first: Image.Image, second: Image.Image) -> bool:
    """Whether no pixel of two grey pictures differs much, at the size of the smaller."""
    size = min(first.width, second.width), min(first.height, second.height)
    one, other = (
        np.asarray(image.resize(size, Image.Resampling.BILINEAR).filter(ImageFilter.BoxBlur(0.5)), np.float32)
        for image in (first, second)
    )
    return bool(np.abs(one - other * (one.mean() + 1) / (other.mean() + 1)).max() <= COPY_LEVELS)


def show_the_same(first: Thumbprint, second: Thumbprint, gap: Gap) -> bool:
    """Whether they are frames of one scene, with nothing new in either."""
    shift = _rough_shift(first, second, TIMED_FRAME if gap.is_short else FRAME)
    if shift is None:
        return False
    other, covered, distance = aligned(Image.fromarray(second.things), Image.fromarray(first.things), shift)
    if not covered.any():
        return False
    one = first.things.astype(np.float32)
    # The light may have changed. The few levels that are added keep black from dividing by zero.
    other *= np.median((one[covered] + 8) / (other[covered] + 8), axis=0)
    is_new = np.maximum(_beyond(one, other), _beyond(other, one)) > NEW_LEVELS
    if (is_new & covered).sum() < NEW_PIXELS:
        return True
    # A fixed camera's passers-by are much alike, so only in an instant can they be taken for the same ones.
    if gap is Gap.LONG or (distance <= FIXED_PIXELS and gap is not Gap.INSTANT):
        return False
    changed = (_strongest(np.abs(one - other)) > CHANGED_LEVELS) & covered
    # With no dates, another product in the same spot could pass for one that has moved.
    if gap is Gap.UNKNOWN and not _keeps_most_detail(one, changed):
        return False
    # What moves is among the changed pixels of both frames. What appears is among those of only one.
    overlap = np.minimum(_colours(one[changed]), _colours(other[changed])).sum()
    return bool(overlap >= MOVED_OVERLAP)


def _keeps_most_detail(picture: Pixels, changed: NDArray[np.bool_]) -> bool:
    green = picture[..., GREEN]
    detail = highest_near(green, 1) - lowest_near(green, 1) > CHANGED_LEVELS
    return bool((changed & detail).sum() <= CHANGED_DETAIL * detail.sum())


def _rough_shift(first: Thumbprint, second: Thumbprint, tolerance: Tolerance) -> tuple[int, int] | None:
    """Across and down, in the pixels of `things`. None if their layouts agree at no shift."""
    middle = first.layout[SHIFT:-SHIFT, SHIFT:-SHIFT].astype(np.float32)
    shifted = sliding_window_view(second.layout, middle.shape).reshape(-1, *middle.shape).astype(np.float32)
    best = _best_match(middle, shifted, tolerance)
    if best is None:
        return None
    down, across = divmod(best, 2 * SHIFT + 1)
    scale = THINGS_SIDE // LAYOUT_SIDE
    return scale * (across - SHIFT), scale * (down - SHIFT)


def _best_match(picture: Pixels, others: Pixels, tolerance: Tolerance) -> int | None:
    """Which of the others is nearest once they have its exposure, if that one is near enough."""
    gains = np.clip(picture.mean() / (others.mean(axis=(1, 2, 3), keepdims=True) + 1), *GAINS)
    differences = others * gains - picture
    distances, contrast = np.abs(differences).mean(axis=(1, 2, 3)), picture.std(axis=(0, 1)).mean()
    best = int(distances.argmin())
    if distances[best] > tolerance.shape * contrast + SHAPE_NOISE:
        return None
    colour_change = np.percentile(_chroma(differences[best]), tolerance.percentile)
    colourfulness = np.percentile(_chroma(picture), tolerance.percentile)
    return best if colour_change <= tolerance.colour * (colourfulness + COLOUR_NOISE) else None


def _chroma(pixels: Pixels) -> Pixels:
    return _strongest(np.abs(pixels - pixels.mean(axis=2, keepdims=True)))


def _strongest(pixels: Pixels) -> Pixels:
    """Each pixel's highest channel. This is many times as fast as `max` along so short an axis."""
    return np.maximum.reduce(np.moveaxis(pixels, -1, 0).copy())


def _beyond(picture: Pixels, other: Pixels) -> Pixels:
    """How far each pixel lies outside the range of colours that the other picture has around it."""
    above, below = picture - highest_near(other, REACH), lowest_near(other, REACH) - picture
    return _strongest(np.maximum(above, below))


def _colours(pixels: Pixels) -> Pixels:
    """A histogram of 6 × 6 × 6 colours that sums to 1. A pixel counts for the nearest colours in shares."""
    red, green, blue = np.maximum(0, 1 - np.abs(pixels.T.clip(0, 255)[..., None] / 51 - np.arange(6)))
    return np.einsum("pr,pg,pb->rgb", red, green, blue, optimize=True) / len(pixels)
