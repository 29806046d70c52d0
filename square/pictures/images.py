"""One file in, upright sRGB pixels out."""

import io
import math
import warnings
from functools import cache
from pathlib import Path
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps, PngImagePlugin, UnidentifiedImageError

from square.data import WHOLE, View
from square.errors import ImageError, SquareError, first_line
from square.system.files import replacing

MAX_PIXELS = 256_000_000
# Named, because other Pillow plug-ins run outside programs (EPS) or are rarely exercised.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP", "AVIF", "HEIF", "PPM", "JPEG2000")

# Written near the start of every picture that square draws, so that indexing can leave it out.
_SIGNATURE = "drawn by square-cir"


def load(source: Path | IO[bytes], view: View = WHOLE, side: int | None = None) -> Image.Image:
    """Decodes an image. With `side`, a JPEG may be decoded at less than full size, but no smaller."""
    _configure_pillow()
    name = source if isinstance(source, Path) else "upload"
    try:
        with Image.open(source, formats=FORMATS) as opened:
            if opened.width * opened.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if side and not view.crop:
                opened.draft(None, (side, side))
            opened.load()
            return _apply(normalised(opened), view)
    except Image.DecompressionBombError:
        raise ImageError(name, f"larger than the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except UnidentifiedImageError:
        raise ImageError(name, "not an image in a format that square reads") from None
    except Exception as error:  # Decoders raise nearly every built-in type on damaged files.
        raise ImageError(name, getattr(error, "strerror", None) or first_line(error)) from None


def normalised(image: Image.Image) -> Image.Image:
    """A decoded image as upright sRGB. The original is left as it is."""
    return _upright(_srgb(image), image)


def thumbnail(source: Path | IO[bytes], view: View, side: int) -> Image.Image:
    """The picture as a person or an MLLM should see it: cropped, never padded, at most `side` long."""
    image = load(source, View(view.crop), side)
    image.thumbnail((side, side), Image.Resampling.LANCZOS)
    return image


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
    text.add_text("Software", _SIGNATURE)
    with replacing(path) as file:
        image.save(
            file,
            "PNG" if path.suffix.lower() == ".png" else "JPEG",
            pnginfo=text,
            comment=_SIGNATURE,
            quality=90,
        )


def is_own_output(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return _SIGNATURE.encode() in file.read(128)
    except OSError:
        return False


@cache
def _configure_pillow() -> None:
    from pillow_heif import register_heif_opener

    register_heif_opener()
    Image.init()
    # Pillow warns above its limit and refuses at twice that. `load` refuses where it would warn.
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or math.inf, MAX_PIXELS)  # type: ignore[assignment]


def _upright(image: Image.Image, original: Image.Image) -> Image.Image:
    # Only the orientation is carried over: other tags can be damaged, and may say where a person lives.
    orientation = original.getexif().get(ExifTags.Base.Orientation)
    image.info = {}
    if orientation in range(2, 9):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        image.info["exif"] = exif.tobytes()
        image = ImageOps.exif_transpose(image)
        image.info = {}
    return image


def _srgb(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode.startswith("I") or image.mode == "F":
        image = _eight_bit(image)
    alpha = None
    if image.has_transparency_data:
        image = image.convert("LA" if image.mode in ("L", "LA") else "RGBA")
        alpha = image.getchannel("A")
    if image.mode not in ("CMYK", "L", "RGB"):
        image = image.convert("L" if image.mode == "LA" else "RGB")
    transform = _transform(profile, image.mode) if profile else None
    image = transform.apply(image) if transform else image.convert("RGB")
    if alpha:
        image = Image.composite(image, Image.new("RGB", image.size, "white"), alpha)
    return image


def _eight_bit(image: Image.Image) -> Image.Image:
    values = np.nan_to_num(np.asarray(image, dtype=np.float32))
    peak = float(values.max())
    # 32-bit files state no range, so take the smallest usual one that holds them.
    ranges = (65535,) if image.mode.startswith("I;16") else (1, 255, 65535, peak)
    top = next(top for top in ranges if peak <= top)
    return Image.fromarray((values * (255 / top)).round().clip(0, 255).astype(np.uint8))


def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if mode == "RGB" and (source.profile.profile_description or "").startswith("sRGB"):
            return None
        return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ImageCms.PyCMSError):
        return None  # Viewers also ignore a damaged profile.


def _apply(image: Image.Image, view: View) -> Image.Image:
    if view.crop:
        left, top, right, bottom = view.crop
        image = image.crop((left, top, min(right, image.width), min(bottom, image.height)))
        if not image.width or not image.height:
            raise ValueError("its crop is empty")
    if view.pad:
        side = max(image.size)
        square = Image.new("RGB", (side, side))
        square.paste(image, ((side - image.width) // 2, (side - image.height) // 2))
        image = square
    return image
