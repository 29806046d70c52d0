"""Inputs on which a prepared model is compared with fp32. They are the same on every machine."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

TEXTS = (
    "red",
    "make it darker and remove the dog",
    "an old wooden boat on a mountain lake, seen from above in the evening light. nobody is in view.",
    "zwei Kinder im Garten",
)


def pictures(side: int = 256) -> list[Image.Image]:
    """Textured shapes that overlap on a ground. They have a photo's edges, grain and plain areas."""
    rng = np.random.RandomState(0)
    return [_picture(rng, side, shapes) for shapes in (3, 12, 40, 150)]


def _picture(rng: np.random.RandomState, side: int, shapes: int) -> Image.Image:
    picture = _texture(rng, side)
    for _ in range(shapes):
        mask = Image.new("L", picture.size)
        draw = ImageDraw.Draw(mask)
        centre, radius = rng.uniform(0, side, 2), side * rng.uniform(0.1, 1) / shapes**0.4
        if rng.rand() < 0.5:
            draw.ellipse([*(centre - radius * rng.rand(2)), *(centre + radius * rng.rand(2))], fill=255)
        else:
            draw.polygon((centre + radius * rng.uniform(-1, 1, (4, 2))).ravel().tolist(), fill=255)
        picture.paste(_texture(rng, side), mask=mask.filter(ImageFilter.BoxBlur(rng.exponential(0.7))))
    return picture


def _texture(rng: np.random.RandomState, side: int) -> Image.Image:
    colour = rng.uniform(0, 255) + rng.normal(0, 40, 3)
    cells = (2 ** rng.uniform(1, 7, 2)).astype(int)
    grain = rng.normal(0, rng.exponential(18), (*cells, 1))
    small = Image.fromarray((colour + grain).clip(0, 255).astype(np.uint8))
    return small.resize((side, side), Image.Resampling.BICUBIC)
