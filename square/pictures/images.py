"""One file in, upright sRGB pixels out."""

import io
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin

from square.errors import ImageError, SquareError, first_line
from square.item import WHOLE, View, is_video
from square.pictures.colour import srgb
from square.pictures.decoding import admission, decode, is_transient
from square.pictures.video import VideoReader
from square.system.files import replacing

MAX_PIXELS = 256_000_000
# Padding a long strip to a square would take far more memory than the strip.
MAX_PADDED_SIDE = 4096

# Written near the start of every picture that square draws, so that indexing can leave it out.
SIGNATURE = "drawn by square-cir"
# By EXIF orientation.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def load(source: Path | IO[bytes], view: View = WHOLE, side: int | None = None) -> Image.Image:
    """Decodes an image. With `side`, a JPEG may be decoded at less than full size, but no smaller."""
    with loaded(source, view, side) as image:
        # A plain image, with no tie to its file.
        return image.copy() if image.format else image


@contextmanager
def loaded(source: Path | IO[bytes], view: View = WHOLE, side: int | None = None) -> Iterator[Image.Image]:
    """Like `load`, but the picture counts against the budget of memory until the block ends."""
    with loaded_views(source, [view], side) as (image,):
        yield image


@contextmanager
def loaded_views(
    source: Path | IO[bytes], views: Sequence[View], side: int | None, videos: VideoReader | None = None
) -> Iterator[Iterator[Image.Image]]:
    """Several views of one picture or frame, from one decoding. `videos` is for reading many frames."""
    name, first = source if isinstance(source, Path | str) else "upload", views[0]
    sides = [_decode_side(view, side) for view in views]
    side = None if None in sides else max(filter(None, sides))
    with ExitStack() as stack:
        admit = stack.enter_context(admission(MAX_PIXELS))
        with as_image_error(name):
            if not isinstance(source, Path | str):
                image = decode(source, side, admit)
            elif is_video(source):
                videos = videos or stack.enter_context(closing(VideoReader()))
                image = videos.open(Path(source)).picture(first.time or 0.0, side, admit)
            else:
                image = decode(stack.enter_context(open(source, "rb")), side, admit)
            turn = None if first.raw else _turn(image)
            image = srgb(image)
            image.info = {}  # Its tags may say where a person lives.
            image = image if turn is None else image.transpose(turn)

        def seen(view: View) -> Image.Image:
            with as_image_error(name):
                return _apply_view(image, view)

        yield map(seen, views)


@contextmanager
def as_image_error(name: object) -> Iterator[None]:
    """Turns whatever a decoder raises into an `ImageError` about this file."""
    try:
        yield
    except Image.DecompressionBombError:
        raise ImageError(name, f"larger than the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except Exception as error:  # Decoders raise nearly every built-in type on damaged files.
        reason = "not enough memory" if isinstance(error, MemoryError) else first_line(error)
        raise ImageError(name, getattr(error, "strerror", None) or reason, is_transient(error)) from None


def normalised(image: Image.Image) -> Image.Image:
    """A decoded image as upright sRGB. The original is left as it is."""
    turn = _turn(image)
    result = srgb(image).copy() if turn is None else srgb(image).transpose(turn)
    result.info = {}
    return result


def is_turned(path: Path) -> bool:
    """Whether its EXIF block says that it is stored on its side, upside down or mirrored."""
    try:
        with Image.open(path, formats=["JPEG"]) as image:
            return _turn(image) is not None
    except OSError:
        return False


def thumbnail(source: Path | IO[bytes], view: View, side: int) -> Image.Image:
    """The picture as a person or an MLLM should see it: cropped, never padded, at most `side` long."""
    with loaded(source, replace(view, pad=False), side) as image:
        image.thumbnail((side, side), Image.Resampling.LANCZOS)
        return image.copy()


def jpeg_bytes(image: Image.Image, quality: int = 90) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def check_output(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise SquareError(f"cannot write {path}: name a .png or .jpg file")
    if path.exists() and not is_own_output(path):
        raise SquareError(f"{path} exists and square did not draw it; name another file")


def save_output(image: Image.Image, path: Path) -> None:
    check_output(path)
    text = PngImagePlugin.PngInfo()
    text.add_text("Software", SIGNATURE)
    with replacing(path) as file:
        kind = "PNG" if path.suffix.lower() == ".png" else "JPEG"
        image.save(file, kind, pnginfo=text, comment=SIGNATURE, quality=90)


def is_own_output(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return SIGNATURE.encode() in file.read(128)
    except OSError:
        return False


def _turn(image: Image.Image) -> Image.Transpose | None:
    try:
        return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # A damaged EXIF block fails in many ways, and does the pixels no harm.
        return None


def _decode_side(view: View, side: int | None) -> int | None:
    """The side at which to decode the whole picture, so that the view's box is at least `side` long."""
    if view.crop or not side:
        return None
    left, top, right, bottom = view.box or (0, 0, 1, 1)
    return math.ceil(side / max(1e-4, min(right - left, bottom - top)))


def _apply_view(image: Image.Image, view: View) -> Image.Image:
    if view.box:
        left, top, right, bottom = np.multiply(view.box, [*image.size, *image.size])
        image = image.crop((math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom)))
    if view.crop:
        left, top, right, bottom = view.crop
        image = image.crop((left, top, min(right, image.width), min(bottom, image.height)))
        if not image.width or not image.height:
            raise ValueError("its crop is empty")
    if view.pad:
        if max(image.size) > MAX_PADDED_SIDE:
            image = image.copy()  # Other views may be cut from the same picture.
            image.thumbnail((MAX_PADDED_SIDE, MAX_PADDED_SIDE), Image.Resampling.LANCZOS)
        side = max(image.size)
        square = Image.new("RGB", (side, side))
        square.paste(image, ((side - image.width) // 2, (side - image.height) // 2))
        image = square
    return image
