"""Drawn pictures whose content is known: shapes for the grid test, and garments for the demo."""

import math

from PIL import Image, ImageDraw, ImageFilter

COLOURS = {
    "red": (205, 38, 44),
    "blue": (36, 84, 200),
    "green": (36, 148, 68),
    "yellow": (244, 204, 36),
    "purple": (128, 56, 170),
    "black": (34, 34, 38),
}
SHAPES = ("circle", "square", "triangle", "star")
PATTERNS = ("plain", "striped", "dotted")
# The right half of each outline, from the top of the centre line down, on a 100 x 100 canvas.
GARMENTS = {
    "t-shirt": [(0, 23), (6, 21), (10, 15), (23, 19), (41, 35), (32, 46), (23, 39), (23, 86), (0, 87)],
    "dress": [(0, 20), (5, 17), (7, 7), (12, 8), (13, 19), (16, 25), (11, 42), (32, 88), (17, 92), (0, 93)],
    "trousers": [(0, 8), (17, 7), (21, 30), (23, 93), (7, 93), (0, 36)],
}


def draw_shape(shape: str, colour: str) -> Image.Image:
    image = Image.new("RGB", (224, 224), "white")
    pen, fill = ImageDraw.Draw(image), COLOURS[colour]
    if shape == "circle":
        pen.circle((112, 112), 80, fill)
    elif shape == "star":
        corners = [(n * math.pi / 5, 38 if n % 2 else 95) for n in range(10)]
        pen.polygon([(112 + r * math.sin(angle), 118 - r * math.cos(angle)) for angle, r in corners], fill)
    elif shape == "square":
        pen.regular_polygon((112, 112, 100), 4, fill=fill)
    else:
        pen.regular_polygon((112, 134, 100), 3, fill=fill)
    return image


def draw_garment(garment: str, colour: str, pattern: str) -> Image.Image:
    # Drawn at twice the size, then shrunk, for smooth edges.
    side = 800
    half = GARMENTS[garment]
    outline = [(400 + 8 * x, 8 * y) for x, y in half] + [(400 - 8 * x, 8 * y) for x, y in reversed(half)]
    cloth = Image.new("RGB", (side, side), COLOURS[colour])
    pen = ImageDraw.Draw(cloth)
    for row, y in enumerate(range(0, side, 60)):
        if pattern == "striped":
            pen.rectangle((0, y, side, y + 22), "white")
        elif pattern == "dotted":
            for x in range(row % 2 * 35, side, 70):
                pen.circle((x, y), 13, "white")
    mask = Image.new("L", (side, side))
    ImageDraw.Draw(mask).polygon(outline, 255)
    image = Image.new("RGB", (side, side), (244, 242, 238))
    image.paste((200, 197, 190), (6, 10), mask.filter(ImageFilter.GaussianBlur(10)))
    image.paste(cloth, mask=mask)
    seam = tuple(value * 6 // 10 for value in COLOURS[colour])
    ImageDraw.Draw(image).line([*outline, outline[1]], seam, 5, "curve")
    return image.resize((side // 2, side // 2), Image.Resampling.LANCZOS)
