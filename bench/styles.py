"""A small data set of changes of style, drawn with Pillow from the photos of `things`.

A query asks for its reference's kind of thing in another style. Its targets come from other photos.
"""

import json
from itertools import permutations, product
from pathlib import Path

import numpy as np
from harness import SETS
from PIL import Image, ImageChops, ImageDraw, ImageEnhance, ImageFilter, ImageOps

# Each kind, and a model-written description of each of its photos.
KINDS = {
    "cat": ("a ginger cat's head", "a grey cat grooming", "a cat in the dark", "a sitting cat with a collar"),
    "dog": ("a poodle", "a collie on grass", "a small dog on a deck", "a black dog wearing a cap"),
    "bear": ("a walking panda", "a polar bear on rocks", "a bear in water", "a brown bear walking"),
    "zebra": ("a zebra in the shade", "a zebra by a wall", "a zebra in a zoo", "a grazing zebra"),
    "elephant": (
        "a man by an elephant",
        "an elephant and calf",
        "a woman hugging an elephant",
        "an elephant",
    ),
    "train": ("a metro train", "a railway carriage", "the front of a train", "a tram with people"),
    "motorcycle": ("a motorcycle and rider", "a motorcycle from behind", "a toy scooter", "a dirt bike"),
    "laptop": ("an open laptop", "a cat inside a laptop", "a laptop's screen", "a cat on a laptop"),
    "couch": ("a boy on a couch", "a living room sofa", "a man and dog on a couch", "a woman on a couch"),
    "bowl": ("a nearly empty bowl", "a tub of vegetables", "a bowl of dessert", "a bowl of noodles"),
    "bus": ("a double-decker bus", "an articulated bus", "a city bus", "an old bus on a road"),
    "airplane": ("an airliner's nose", "an old airplane", "a parked airliner", "a jet seen from below"),
}
PHOTOS_OF_A_KIND = 4
SIDE = 320
# The styles that references have.
REFERENCE_STYLES = ("photo", "sketch", "cartoon")
# Model-written. A style's queries take its wordings in turn.
WORDINGS = {
    "photo": (
        "a real photo",
        "as a colour photograph",
        "the real thing, photographed",
        "I'd like an actual photo of one of these",
        "make it photorealistic",
    ),
    "sketch": (
        "as a pencil sketch",
        "sketch",
        "the same thing drawn in pencil",
        "could you find a line drawing of this for me?",
        "als Bleistiftzeichnung",
    ),
    "cartoon": (
        "a cartoon version of this",
        "as a cartoon",
        "turn it into a comic illustration",
        "what would this look like in a cartoon?",
        "en versión de dibujos animados",
    ),
    "grey": (
        "in black and white",
        "a black and white photo of the same thing",
        "monochrome please",
        "like this, only shot in greyscale",
        "la même chose en noir et blanc",
    ),
    "painting": (
        "as an oil painting",
        "painted",
        "an artist's painting of the same subject",
        "I want this in the style of an impressionist painting",
        "come un dipinto a olio",
    ),
}

CAPTIONS = {
    "photo": "a photo of {}",
    "sketch": "a pencil sketch of {}",
    "cartoon": "a cartoon of {}",
    "grey": "a black and white photo of {}",
    "painting": "an oil painting of {}",
}


def sketch(photo: Image.Image) -> Image.Image:
    grey = ImageOps.autocontrast(photo.convert("L")).filter(ImageFilter.MedianFilter(3))
    blurred = grey.filter(ImageFilter.GaussianBlur(4))
    dodged = (np.asarray(grey) + 8.0) / (np.asarray(blurred) + 8.0)
    return Image.fromarray((255 * dodged.clip(0, 1) ** 2).astype(np.uint8)).convert("RGB")


def cartoon(photo: Image.Image) -> Image.Image:
    smooth = photo.filter(ImageFilter.MedianFilter(7))
    vivid = ImageEnhance.Color(ImageOps.autocontrast(smooth)).enhance(2)
    flat = vivid.quantize(7).filter(ImageFilter.ModeFilter(7)).convert("RGB")
    edges = smooth.convert("L").filter(ImageFilter.GaussianBlur(1.5)).filter(ImageFilter.FIND_EDGES)
    outlines = edges.point(lambda level: 0 if level > 7 else 255).filter(ImageFilter.MedianFilter(3))
    return ImageChops.multiply(flat, outlines.convert("RGB"))


def painting(photo: Image.Image) -> Image.Image:
    """Short slanted strokes, each in the colour of the photo where it starts."""
    source = ImageEnhance.Color(photo).enhance(1.4)
    canvas = source.filter(ImageFilter.GaussianBlur(3))
    brush, random = ImageDraw.Draw(canvas), np.random.default_rng(0)
    for width, count in ((6, 2500), (3, 6000)):
        for x, y in random.integers(photo.size, size=(count, 2)).tolist():
            across, down = random.normal((width, -width), width / 2)
            brush.line((x - across / 2, y - down / 2, x + across, y + down), source.getpixel((x, y)), width)
    return canvas.filter(ImageFilter.SMOOTH)


STYLES = {
    "photo": lambda photo: photo,
    "sketch": sketch,
    "cartoon": cartoon,
    "grey": lambda photo: photo.convert("L").convert("RGB"),
    "painting": painting,
}


def crops(kind: str) -> list[Image.Image]:
    """The largest boxes around this kind of thing."""
    boxes = json.loads((SETS / "things" / "boxes.json").read_text())[kind]
    areas = {file: (right - left) * (bottom - top) for file, (left, top, right, bottom) in boxes.items()}
    found = []
    for file in sorted(areas, key=areas.get, reverse=True)[:PHOTOS_OF_A_KIND]:
        photo = Image.open(SETS / "things" / "images" / file).convert("RGB")
        box = np.array(boxes[file]) * (photo.size * 2)
        found.append(ImageOps.contain(photo.crop(tuple(box)), (SIDE, SIDE)))
    return found


def file_name(kind: str, number: int, style: str) -> str:
    return f"{kind}-{number}-{style}.png"


def queries_and_captions() -> tuple[list[dict], list[dict]]:
    changes = [(old, new) for old, new in permutations(STYLES, 2) if old in REFERENCE_STYLES]
    rows, captions = [], []
    for (old, new), kind, _ in product(changes, KINDS, range(2)):
        number = len(rows) % PHOTOS_OF_A_KIND
        others = [other for other in range(PHOTOS_OF_A_KIND) if other != number]
        row = {
            "id": f"q{len(rows):03}",
            "reference": file_name(kind, number, old),
            "text": WORDINGS[new][len(rows) % len(WORDINGS[new])],
            "targets": [file_name(kind, other, new) for other in others],
            "exclude": [file_name(kind, number, style) for style in STYLES],
            "group": new,
        }
        rows.append(row)
        after, before = (CAPTIONS[style].format(KINDS[kind][number]) for style in (new, old))
        captions.append({"id": row["id"], "caption": after, "reference_caption": before})
    return rows, captions


def write_set(folder: Path) -> Path:
    """Writes the data set in square's own format, and returns its folder."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for kind in KINDS:
        for (number, photo), (style, draw) in product(enumerate(crops(kind)), STYLES.items()):
            draw(photo).save(folder / "images" / file_name(kind, number, style))
    for name, rows in zip(("queries", "captions"), queries_and_captions(), strict=True):
        (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder
