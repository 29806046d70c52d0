"""Draws queries beside their results."""

import math
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from square.errors import ImageError
from square.folder.hits import Hit
from square.item import WHOLE, View
from square.pictures.images import save_output, thumbnail
from square.pictures.tiling import BACKDROP, fitted
from square.query import Query
from square.system.progress import printable

TILE, GAP, LABEL, HEADING = 200, 12, 24, 36
MAX_COLUMNS, MAX_RESULTS = 6, 120
ACCENT, GREY = (200, 70, 20), (90, 90, 90)


def save_sheet(path: Path, sections: Sequence[tuple[Query, str, Sequence[Hit]]]) -> None:
    """Each section is a query, a note on how it was searched, and its results."""
    most = max(1, min(MAX_RESULTS, max(len(hits) for _, _, hits in sections)))
    columns = max(3, math.ceil(most / math.ceil(most / MAX_COLUMNS)))
    drawn = [_section(query, note, hits[:MAX_RESULTS], columns) for query, note, hits in sections]
    sheet = Image.new("RGB", (max(d.width for d in drawn), sum(d.height for d in drawn)), "white")
    for n, section in enumerate(drawn):
        sheet.paste(section, (0, sum(d.height for d in drawn[:n])))
    save_output(sheet, path)


def _section(query: Query, note: str, hits: Sequence[Hit], columns: int) -> Image.Image:
    rows = max(1, len(query.references), math.ceil(len(hits) / columns))
    left = GAP + (TILE + 3 * GAP if query.references else 0)
    size = left + columns * (TILE + GAP), GAP + HEADING + rows * (TILE + LABEL + GAP)
    image = Image.new("RGB", size, "white")
    pen = ImageDraw.Draw(image)

    def write(x: int, y: int, text: str, width: int, points: int, colour: tuple[int, int, int]) -> None:
        font, text = ImageFont.load_default(points), printable(text)[:300]
        while pen.textlength(text, font) > width:
            text = text[:-4] + "..."
        pen.text((x, y), text, colour, font)

    def place(
        x: int, row: int, file: Path, label: str, colour: tuple[int, int, int], view: View = WHOLE
    ) -> None:
        y = GAP + HEADING + row * (TILE + LABEL + GAP)
        try:
            image.paste(fitted(thumbnail(file, view, TILE), TILE, TILE), (x, y))
        except ImageError:  # The drive may be away.
            image.paste(BACKDROP, (x, y, x + TILE, y + TILE))
        write(x, y + TILE + 4, label, TILE, 14, colour)

    words = [f'"{" ".join(query.text.split())}"'] if query.text.strip() else ["Like this"]
    words += [f'not "{thing}"' for thing in query.avoid]
    write(
        GAP, GAP, ", ".join(words) + (f"   |   {note}" if note else ""), size[0] - 2 * GAP, 20, (20, 20, 20)
    )
    for row, item in enumerate(query.references):
        place(GAP, row, item.path, "reference", ACCENT, item.view)
    if query.references:
        pen.line((left - 2 * GAP, GAP + HEADING, left - 2 * GAP, size[1] - GAP), BACKDROP, 2)
    for n, hit in enumerate(hits):
        place(left + n % columns * (TILE + GAP), n // columns, hit.path, f"{n + 1}. {hit.path.name}", GREY)
    return image
