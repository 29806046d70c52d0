"""A picture reduced to what is needed to compare it with others."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

# The sides of the squares in which a picture's layout, the things in it, and its writing can be seen.
LAYOUT_SIDE, THINGS_SIDE, WRITING_SIDE = 32, 96, 192
# A difference of so many grey levels between neighbours is detail, and twice that may be ink.
DETAIL_LEVELS = 12
# Writing is this much of a page's detail. In most photos, less than a tenth of the detail looks like it.
PAGE_SHARE = 0.25


@dataclass(frozen=True)
class Thumbprint:
    layout: NDArray[np.uint8]
    things: NDArray[np.uint8]
    # Whether it is a document or a screenshot.
    is_page: bool
    # Whether it has a studio's blank ground.
    is_on_blank: bool

    @classmethod
    def of(cls, image: Image.Image) -> "Thumbprint":
        square = image.resize((WRITING_SIDE, WRITING_SIDE), Image.Resampling.HAMMING)
        layout, things = (
            np.asarray(square.reduce(WRITING_SIDE // side).filter(ImageFilter.BoxBlur(0.5)))
            for side in (LAYOUT_SIDE, THINGS_SIDE)
        )
        return cls(layout, things, _is_page(np.asarray(square.convert("L"), np.int16)), _is_on_blank(layout))


def highest_near(values: NDArray[Any], reach: int) -> NDArray[Any]:
    """For each pixel, the highest value within so many pixels of it."""
    result = values.copy()
    for lines in (result, result.swapaxes(0, 1)):
        for _ in range(reach):
            pairs = np.maximum(lines[:-1], lines[1:])
            lines[:-1] = pairs
            np.maximum(lines[1:], pairs, out=lines[1:])
    return result


def lowest_near(values: NDArray[Any], reach: int) -> NDArray[Any]:
    return -highest_near(-values, reach)


def _is_page(grey: NDArray[np.int16]) -> bool:
    """Writing is thin marks on an even ground, dark on light or light on dark."""
    detail = highest_near(grey, 1) - lowest_near(grey, 1) > DETAIL_LEVELS
    for page in (grey, -grey):
        ground = lowest_near(highest_near(page, 2), 2)  # This wipes out thin dark marks, and nothing else.
        is_even = highest_near(ground, 3) - lowest_near(ground, 3) < DETAIL_LEVELS
        is_marked = highest_near(ground - page, 1) > 2 * DETAIL_LEVELS
        if (detail & is_even & is_marked).sum() > PAGE_SHARE * detail.sum():
            return True
    return False


def _is_on_blank(pixels: NDArray[np.uint8]) -> bool:
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]]).astype(np.int16)
    return bool((np.abs(border - border[0]).max(axis=1) < 6).mean() > 0.7)
