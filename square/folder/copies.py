"""Finds the copies and burst frames among some results. Vectors propose, and pixels decide."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from square.data import Vectors
from square.errors import ImageError
from square.gallery.exact import Gallery, Positions
from square.item import WHOLE, View
from square.pictures import images, likeness
from square.pictures.likeness import Gap
from square.pictures.thumbprint import LAYOUT_SIDE, WRITING_SIDE, Thumbprint

# Saving a JPEG again can lower its cosine to 0.89, and another colour of a product can stay above 0.95.
LEAST_COSINE = 0.87
# All pages of text are near each other, so comparing every near pair would take far too long. A result is
# compared with so many of the better ones that are nearest by vector, and as many that are nearest by layout.
CANDIDATES = 2
# The longest gaps that are `Gap.INSTANT` and `Gap.SECONDS`.
INSTANT_SECONDS, BURST_SECONDS = 2, 10

# Each picture's file and the time at which it was taken, by its position.
Describe = Callable[[int], tuple[Path, np.datetime64]]


class _Picture(NamedTuple):
    path: Path
    view: View
    # The content's hash, so that a changed file is read again.
    key: bytes


def leaders(
    gallery: Gallery,
    positions: Positions,
    describe: Describe,
    view_of: Callable[[int], View] = lambda _: WHOLE,
) -> list[int]:
    """For each place in a ranking, the best place in its set of copies, which may be its own.

    `positions` holds the gallery's position for each place. Which of a set is shown is the caller's choice.
    """
    # Identical files share a vector's row, so only the best place of each row needs comparing.
    rows = gallery.rows[positions].tolist()
    best_of_row: dict[int, int] = {}
    for place, row in enumerate(rows):
        best_of_row.setdefault(row, place)
    places = list(best_of_row.values())

    pictures, taken = [], []
    for position in positions[places].tolist():
        path, moment = describe(position)
        pictures.append(_Picture(path, view_of(position), gallery.keys[position]))
        taken.append(moment)

    leader_of = list(places)
    for this, better_ones in enumerate(_candidates(pictures, gallery.vectors(positions[places]))):
        # Any better frame will do, since a long burst drifts away from its best one.
        for better in better_ones:
            with suppress(ImageError):  # The drive may be away.
                if _look_alike(pictures[this], pictures[better], _gap(taken[this], taken[better])):
                    leader_of[this] = leader_of[better]
                    break
    leader_of_row = dict(zip(best_of_row, leader_of, strict=True))
    return [leader_of_row[row] for row in rows]


def _candidates(pictures: Sequence[_Picture], vectors: Vectors) -> Iterator[list[int]]:
    """For each picture, the few earlier ones that are most like it."""
    cosines = vectors @ vectors.T
    seconds = np.array([picture.view.time for picture in pictures], float)
    layouts = np.zeros((len(pictures), LAYOUT_SIDE**2), np.float32)
    is_read = np.zeros(len(pictures), bool)
    for place in range(len(pictures)):
        is_similar = cosines[place, :place] >= LEAST_COSINE
        near = np.flatnonzero(is_similar & _near_in_the_video(seconds[place], seconds[:place]))
        if len(near) <= 2 * CANDIDATES:
            yield near.tolist()
            continue
        for unread in (place, *near[~is_read[near]]):
            layouts[unread], is_read[unread] = _layout_vector(pictures[unread]), True
        by_layout = near[np.argsort(-(layouts[:place] @ layouts[place])[near])[:CANDIDATES]]
        by_vector = near[np.argsort(-cosines[place, near])[:CANDIDATES]]
        yield list(dict.fromkeys([*by_layout.tolist(), *by_vector.tolist()]))


def _near_in_the_video(second: float, others: NDArray[np.float64]) -> NDArray[np.bool_]:
    """A video's frame can be a copy only of one at about the same second. A photo's second is NaN."""
    return np.isnan(others) if np.isnan(second) else np.abs(others - second) <= BURST_SECONDS


def _gap(taken: np.datetime64, other: np.datetime64) -> Gap:
    if np.isnat(taken) or np.isnat(other):
        return Gap.UNKNOWN
    seconds = abs(taken - other) / np.timedelta64(1, "s")
    if seconds <= INSTANT_SECONDS:
        return Gap.INSTANT
    return Gap.SECONDS if seconds <= BURST_SECONDS else Gap.LONG


def _layout_vector(picture: _Picture) -> Vectors:
    """Its layout as a unit vector, whatever its exposure."""
    try:
        grey = _thumbprint(picture).layout.mean(axis=2, dtype=np.float32).ravel()
    except ImageError:
        return np.zeros(LAYOUT_SIDE**2, np.float32)
    grey -= grey.mean()
    return grey / (np.linalg.norm(grey) + 1)


@lru_cache(1 << 16)
def _look_alike(first_picture: _Picture, second_picture: _Picture, gap: Gap) -> bool:
    first, second = _thumbprint(first_picture), _thumbprint(second_picture)
    # One page is much like another, even if they were photographed in the same second.
    is_page = first.is_page or second.is_page
    if is_page and likeness.have_other_words(first, second):
        return False
    if gap.is_short and not is_page:
        return likeness.show_the_same(first, second, gap)
    if likeness.have_one_layout(first, second):
        return likeness.may_be_copies(first, second) and _are_copies(first_picture, second_picture, is_page)
    # On a studio's blank ground, different products lie in the same pose, so only a copy counts.
    if is_page or first.is_on_blank or second.is_on_blank:
        return False
    return likeness.show_the_same(first, second, gap)


def _are_copies(first: _Picture, second: _Picture, is_page: bool) -> bool:
    if not likeness.are_copies(_close_up(first), _close_up(second)):
        return False
    if not is_page:
        return True
    # These are too large to keep, and few pairs get this far.
    return likeness.are_copies(*(_in_grey(page, likeness.SMALL_PRINT_SIDE) for page in (first, second)))


@lru_cache(2048)
def _thumbprint(picture: _Picture) -> Thumbprint:
    with images.loaded(picture.path, replace(picture.view, pad=False), WRITING_SIDE) as image:
        return Thumbprint.of(image)


@lru_cache(64)
def _close_up(picture: _Picture) -> Image.Image:
    return _in_grey(picture, likeness.CLOSE_UP_SIDE)


def _in_grey(picture: _Picture, side: int) -> Image.Image:
    with images.loaded(picture.path, replace(picture.view, pad=False), side) as image:
        return likeness.close_up(image, side)
