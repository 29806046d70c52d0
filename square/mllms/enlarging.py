"""Makes a request's pictures large enough for a model to see."""

from dataclasses import replace

from PIL import Image, ImageOps

from square.mllms.base import Request

# The size of a grid's largest tile, so that a reference is never smaller than its candidates.
LEAST_LENGTH = 448
# Qwen servers refuse a side under 28 px.
LEAST_SIDE = 32


def enlarge_small_images(request: Request) -> Request:
    """Applied as a request is sent. Its key stays that of the original pixels."""
    parts = tuple(part if isinstance(part, str) else _enlarged(part) for part in request.parts)
    return replace(request, parts=parts)


def _enlarged(image: Image.Image) -> Image.Image:
    if (scale := LEAST_LENGTH / max(image.size)) > 1:
        width, height = (round(side * scale) for side in image.size)
        image = image.resize((width, height), Image.Resampling.LANCZOS)
    if min(image.size) < LEAST_SIDE:
        image = ImageOps.pad(
            image, (max(image.width, LEAST_SIDE), max(image.height, LEAST_SIDE)), color="white"
        )
    return image
