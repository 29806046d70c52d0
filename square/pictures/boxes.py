"""Shows a region: marked in its picture for a person, or cut out for an MLLM."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from PIL import Image, ImageDraw

from square.item import Box, View
from square.pictures.images import thumbnail

# A bright line inside a dark one shows on any ground.
BRIGHT, DARK = (255, 214, 0), (20, 20, 20)
# A region that is cut out keeps this share of its width and height on each side.
SURROUNDINGS = 0.15


def in_its_picture(path: Path, view: View, side: int) -> Image.Image:
    """A thumbnail of the whole picture or frame, with the view's box drawn on it."""
    image = thumbnail(path, replace(view, box=None), side)
    if view.box:
        left, top, right, bottom = view.box
        last_x, last_y, line = image.width - 1, image.height - 1, max(2, side // 100)
        x0, y0, x1, y1 = left * last_x, top * last_y, right * last_x, bottom * last_y
        # The lines lie around the region where there is room, so that they hide no distant person.
        x0, y0 = max(0, x0 - line - 1), max(0, y0 - line - 1)
        x1, y1 = min(last_x, x1 + line + 1), min(last_y, y1 + line + 1)
        pen = ImageDraw.Draw(image)
        pen.rectangle((x0 - 1, y0 - 1, x1 + 1, y1 + 1), outline=DARK, width=line + 1)
        pen.rectangle((x0, y0, x1, y1), outline=BRIGHT, width=line)
    return image


def with_surroundings(view: View) -> View:
    """The view with its box a little wider, so that the region can be recognised."""
    if not view.box:
        return view
    return replace(view, box=widened(view.box, SURROUNDINGS, SURROUNDINGS))


def widened(box: Sequence[float], across: float, upwards: float) -> Box:
    """The box with these shares of its width and of its height added on each side, within the picture."""
    left, top, right, bottom = box
    width, height = across * (right - left), upwards * (bottom - top)
    sides = left - width, top - height, right + width, bottom + height
    # Four decimals name a pixel of any picture, and are short enough to type.
    left, top, right, bottom = (round(min(1.0, max(0.0, side)), 4) for side in sides)
    return left, top, right, bottom
