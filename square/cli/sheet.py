"""Draws queries beside their results."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from square.errors import ImageError
from square.index.hits import Hit
from square.item import View
from square.pictures.boxes import in_its_picture
from square.pictures.images import save_output, thumbnail
from square.pictures.tiling import BACKDROP, fitted
from square.query import Query
from square.system.progress import printable

TILE, GAP, LABEL, HEADING = 200, 12, 24, 36
MAX_COLUMNS, MAX_RESULTS = 6, 120
INK, ACCENT, GREY = (20, 20, 20), (200, 70, 20), (90, 90, 90)

Point = tuple[int, int]
Colour = tuple[int, int, int]
# Gives a picture that is at most so many pixels long.
Draw = Callable[[int], Image.Image]


def save_sheet(path: Path, sections: Sequence[tuple[Query, str, Sequence[Hit]]]) -> None:
    """Each section is a query, a note on how it was searched, and its results."""
    most = min(MAX_RESULTS, max(len(hits) for _, _, hits in sections))
    # As few rows as will do, filled evenly.
    rows = max(1, math.ceil(most / MAX_COLUMNS))
    columns = max(3, math.ceil(most / rows))
    drawn = [_section(query, note, hits[:MAX_RESULTS], columns) for query, note, hits in sections]
    width, height = max(image.width for image in drawn), sum(image.height for image in drawn)
    sheet, top = Image.new("RGB", (width, height), "white"), 0
    for image in drawn:
        sheet.paste(image, (0, top))
        top += image.height
    save_output(sheet, path)


def _section(query: Query, note: str, hits: Sequence[Hit], columns: int) -> Image.Image:
    """The query's pictures in a column on the left, and its results in a grid."""
    given = [(item, "reference") for item in query.references]
    given += [(item, f"{respect} from") for respect, item in query.borrowed.items()]
    rows = max(1, len(given), math.ceil(len(hits) / columns))
    left = TILE + 4 * GAP if given else GAP
    width, height = left + columns * (TILE + GAP), _top(rows)
    image = Image.new("RGB", (width, height), "white")

    words = [f'"{query.text}"' if query.text else "Like this", *(f'not "{thing}"' for thing in query.avoid)]
    if query.caption and query.caption.caption:
        words.append(f'described as "{query.caption.caption}"')
    heading = ", ".join(words) + (f"   |   {note}" if note else "")
    _write(image, (GAP, GAP), heading, width - 2 * GAP, 20, INK)
    for row, (item, role) in enumerate(given):
        _place(image, (GAP, _top(row)), partial(thumbnail, item.path, item.view), role, ACCENT)
    if given:
        ImageDraw.Draw(image).line((left - 2 * GAP, _top(0), left - 2 * GAP, height - GAP), BACKDROP, 2)
    for place, hit in enumerate(hits):
        row, column = divmod(place, columns)
        corner = left + column * (TILE + GAP), _top(row)
        draw = partial(in_its_picture, hit.path, View(box=hit.box, time=hit.time))
        name = f"{hit.moment} {hit.path.name}".lstrip()
        _place(image, corner, draw, f"{place + 1}. {name}", GREY)
    return image


def _top(row: int) -> int:
    return GAP + HEADING + row * (TILE + LABEL + GAP)


def _place(image: Image.Image, corner: Point, draw: Draw, label: str, colour: Colour) -> None:
    x, y = corner
    try:
        image.paste(fitted(draw(TILE), TILE, TILE), corner)
    except ImageError:  # The drive may be away.
        image.paste(BACKDROP, (x, y, x + TILE, y + TILE))
    _write(image, (x, y + TILE + 4), label, TILE, 14, colour)


def _write(image: Image.Image, corner: Point, text: str, width: int, size: int, colour: Colour) -> None:
    pen, font, text = ImageDraw.Draw(image), ImageFont.load_default(size), printable(text)[:300]
    while pen.textlength(text, font) > width:
        text = text[:-4] + "..."
    pen.text(corner, text, colour, font)
