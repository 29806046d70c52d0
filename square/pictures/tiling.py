"""Tiles candidates into one picture, each in a frame under its number."""

import math
import statistics
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

SIDE = 1344
MAX_TILE = 448
# Servers shrink a grid to as little as 768 px, which leaves a 24 px strip and digits about 16 px high.
STRIP = 42
FRAME = 3
GUTTER = 10
INK = (20, 20, 20)
# Unlike a white or black backdrop, this does not merge with product photos.
BACKDROP = (232, 232, 232)


def draw_grid(images: Sequence[Image.Image], portrait: bool = False) -> Image.Image:
    """Mark N is `images[N - 1]`, in reading order. Marks sit outside the images, and nothing is cropped."""
    typical = statistics.median(image.width / image.height for image in images)
    aspect = 0.5 if portrait else min(1.5, max(0.5, typical))
    # The layout with the largest tiles.
    columns = max(range(1, len(images) + 1), key=lambda n: (_tile_height(len(images), n, aspect), n))
    rows = math.ceil(len(images) / columns)
    # The fewest columns that keep this many rows leave the fewest empty cells.
    columns = math.ceil(len(images) / rows)
    height = _tile_height(len(images), columns, aspect)
    width = int(height * aspect)
    step_x, step_y = width + 2 * FRAME + GUTTER, height + STRIP + FRAME + GUTTER

    grid = Image.new("RGB", (columns * step_x + GUTTER, rows * step_y + GUTTER), "white")
    pen = ImageDraw.Draw(grid)
    font = ImageFont.load_default(STRIP - 4)
    for index, image in enumerate(images):
        x, y = GUTTER + index % columns * step_x, GUTTER + index // columns * step_y
        pen.rectangle((x, y, x + width + 2 * FRAME - 1, y + STRIP + height + FRAME - 1), fill=INK)
        pen.text((x + 10, y + STRIP // 2), str(index + 1), "white", font, anchor="lm", stroke_width=0.6)
        grid.paste(fitted(image, width, height), (x + FRAME, y + STRIP))
    return grid


def fitted(image: Image.Image, width: int, height: int) -> Image.Image:
    """The whole image, centred on a backdrop of this size."""
    scale = min(width / image.width, height / image.height)
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    tile = Image.new("RGB", (width, height), BACKDROP)
    corner = (width - size[0]) // 2, (height - size[1]) // 2
    tile.paste(image.resize(size, Image.Resampling.LANCZOS), corner)
    return tile


def _tile_height(count: int, columns: int, aspect: float) -> int:
    rows = math.ceil(count / columns)
    by_width = ((SIDE - GUTTER) // columns - 2 * FRAME - GUTTER) / aspect
    by_height = (SIDE - GUTTER) // rows - STRIP - FRAME - GUTTER
    return int(min(by_width, by_height, MAX_TILE, MAX_TILE / aspect))
