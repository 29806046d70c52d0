"""Bytes to pixels, by whichever decoder can read them, within one budget of memory for all threads."""

import io
import logging
import math
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from threading import Condition
from typing import IO

from PIL import Image, UnidentifiedImageError

from square.pictures import mending, raw, tiff

# Named, because other Pillow plug-ins run outside programs (EPS) or are rarely exercised.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP", "AVIF", "HEIF", "PPM", "JPEG2000")
# All threads together decode this many pixels at once. A larger file waits until it is alone.
BUDGET = 256_000_000
MAX_TIFF_BYTES = 2 << 30
MAX_MENDED_BYTES = 1 << 29

# Is told a picture's pixels and what decoding it will cost, in pixels, before it is decoded.
Admit = Callable[[int, int], None]

_room = Condition()
_taken = 0


@contextmanager
def admission(max_pixels: int) -> Iterator[Admit]:
    """Gives the function that waits for a share of the budget, which is held until the block ends."""
    mine = 0

    def take(share: int) -> None:
        global _taken
        nonlocal mine
        with _room:
            _taken, mine = _taken - mine, 0
            _room.notify_all()
            _room.wait_for(lambda: _taken + share <= BUDGET)
            _taken, mine = _taken + share, share

    def admit(pixels: int, cost: int) -> None:
        if pixels > max_pixels:
            raise Image.DecompressionBombError
        take(min(cost, BUDGET))

    try:
        yield admit
    finally:
        take(0)


def decode(file: IO[bytes], side: int | None, admit: Admit) -> Image.Image:
    """The first frame. With `side`, a JPEG may come at less than full size, but no smaller."""
    configure_pillow()
    if image := raw.preview(file, lambda jpeg: _pillow(jpeg, side, admit), admit):
        return image
    file.seek(0)
    if file.read(4) in tiff.SIGNATURES:
        return _tiff(file, admit)
    try:
        return _pillow(file, side, admit)
    except Exception as error:  # Decoders raise nearly every built-in type on damaged files.
        if isinstance(error, Image.DecompressionBombError) or is_passing(error):
            raise
        failure = error
    file.seek(0)
    data = file.read(MAX_MENDED_BYTES)
    for variants in mending.mended(data):
        with suppress(OSError, ValueError, SyntaxError, EOFError, RuntimeError):
            first, *others = (_pillow(io.BytesIO(variant), side, admit) for variant in variants)
            if all(other == first for other in others):
                return first
    raise (
        ValueError(mending.refusal(data, FORMATS)) if isinstance(failure, UnidentifiedImageError) else failure
    )


def is_passing(error: BaseException) -> bool:
    """Whether the machine failed, and not the file's content. Decoders' own OSErrors have no number."""
    lacks_memory = isinstance(error, MemoryError) or re.search(
        "out of memory|alloc", str(error), re.IGNORECASE
    )
    return bool(lacks_memory or getattr(error, "errno", None))


@cache
def configure_pillow() -> None:
    from pillow_heif import register_heif_opener

    register_heif_opener()
    Image.init()
    # Pillow warns above its limit and refuses at twice that. `admit` refuses where it would warn.
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or math.inf, BUDGET)  # type: ignore[assignment]
    # Their remarks on odd metadata name no file, and ask nothing of the user.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)


def _pillow(file: IO[bytes], side: int | None, admit: Admit) -> Image.Image:
    file.seek(0)
    head = file.read(1 << 16)
    image = Image.open(file, formats=FORMATS)
    pixels = image.width * image.height
    if side:
        image.draft(None, (side, side))
    # A progressive JPEG holds all its coefficients, however small it is drawn.
    whole = pixels if image.info.get("progressive") else image.width * image.height
    admit(pixels, whole * (1 if image.format in ("JPEG", "MPO", "PNG", "BMP", "TIFF") else 2))
    image.load()
    if codes := _colour_codes(image, head):
        image.info["cicp"] = codes
    return image


def _colour_codes(image: Image.Image, head: bytes) -> tuple[int, int] | None:
    """The primaries and the transfer curve. Pillow passes on neither AVIF's nor PNG's."""
    if profile := image.info.get("nclx_profile"):
        return profile["color_primaries"], profile["transfer_characteristics"]
    # Beside a gain map, `tmap`, the picture itself is not HDR.
    if image.format == "AVIF" and b"tmap" not in head:
        found = re.search(rb"colrnclx\0(.)\0(.)", head, re.DOTALL)
    else:
        found = re.search(rb"\0\0\0\x04cICP(.)(.)", head, re.DOTALL) if image.format == "PNG" else None
    return (ord(found[1]), ord(found[2])) if found else None


def _tiff(file: IO[bytes], admit: Admit) -> Image.Image:
    import tifffile

    def by_tifffile() -> Image.Image:
        admit(page.imagewidth * page.imagelength, page.nbytes // 2)
        if page.nbytes > MAX_TIFF_BYTES:
            raise ValueError(f"its samples take more than the limit of {MAX_TIFF_BYTES >> 30} GiB")
        return tiff.decoded(page)

    def by_pillow() -> Image.Image:
        return _pillow(file, None, admit)

    file.seek(0)
    try:
        page = tifffile.TiffFile(file, name="picture.tif").pages.first
    except (ValueError, IndexError) as error:
        with suppress(UnidentifiedImageError):
            return by_pillow()
        raise ValueError(f"a damaged TIFF ({error})") from None
    first, second = (by_pillow, by_tifffile) if tiff.suits_pillow(page) else (by_tifffile, by_pillow)
    try:
        return first()
    except (OSError, ValueError, SyntaxError, RuntimeError) as error:
        if not is_passing(error):
            with suppress(UnidentifiedImageError):
                return second()
        raise
