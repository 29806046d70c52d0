"""Drawn documents. Those of one kind share their layout, and differ in what they say."""

import random

from PIL import Image, ImageDraw, ImageFont

WORDS = "the a of to and in that for with as report meeting order account payment delivery notice".split()  # noqa: SIM905


def letter(seed: int, total: str = "") -> Image.Image:
    """An A4 page at 150 dots an inch, in type of 10 points."""
    rng, page = random.Random(seed), Image.new("RGB", (1240, 1754), (246, 245, 240))
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(21)
    draw.rectangle((110, 90, 400, 170), (150, 30, 40))
    for line in range(38):
        draw.text(
            (110, 260 + 33 * line), " ".join(rng.choices(WORDS, k=rng.randint(15, 19))), (30, 30, 30), font
        )
    draw.text((860, 1580), total, (30, 30, 30), font)
    return page


def receipt(seed: int) -> Image.Image:
    """The same text each time, with another total."""
    return letter(0, f"Amount due: {100 + 7 * seed}.00")


def screenshot(seed: int) -> Image.Image:
    """A list of mails, in dark mode."""
    rng, screen = random.Random(seed), Image.new("RGB", (720, 1560), (18, 18, 22))
    draw, font = ImageDraw.Draw(screen), ImageFont.load_default(26)
    for row in range(12):
        top = 140 + 115 * row
        draw.ellipse((24, top, 96, top + 72), (70, 110, 200))
        for offset, colour in ((0, "white"), (38, "grey")):
            draw.text((120, top + offset), " ".join(rng.choices(WORDS, k=6)), colour, font)
    return screen
