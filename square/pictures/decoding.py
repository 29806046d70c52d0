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

from square.pictures import isobmff, jpegxl, raw, repair, tiff

# Only these, because other Pillow plug-ins run outside programs (EPS) or are rarely exercised.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP", "AVIF", "HEIF", "PPM", "JPEG2000")
# All threads together decode this many pixels at once. A larger file waits until it is alone.
BUDGET = 256_000_000
MAX_TIFF_BYTES = 2 << 30
MAX_REPAIRED_BYTES = 1 << 29

# Is called before decoding, with the picture's size and the memory that it needs, both in pixels.
Admit = Callable[[int, int], None]

_budget_changed = Condition()
_pixels_in_use = 0


@contextmanager
def admission(max_pixels: int) -> Iterator[Admit]:
    """Yields an `Admit`, which waits for a share of `BUDGET`. That share is held until the block ends."""
    held = 0

    def hold(share: int) -> None:
        global _pixels_in_use
        nonlocal held
        with _budget_changed:
            _pixels_in_use -= held
            held = 0
            _budget_changed.notify_all()
            _budget_changed.wait_for(lambda: _pixels_in_use + share <= BUDGET)
            _pixels_in_use += share
            held = share

    def admit(pixels: int, cost: int) -> None:
        if pixels > max_pixels:
            raise Image.DecompressionBombError
        hold(min(cost, BUDGET))

    try:
        yield admit
    finally:
        hold(0)


def decode(file: IO[bytes], side: int | None, admit: Admit) -> Image.Image:
    """The first frame. With `side`, a JPEG may come at less than full size, but no smaller."""
    configure_pillow()
    file.seek(0)
    head = file.read(16)
    if preview := raw.preview(file, lambda jpeg: _pillow_or_repaired(jpeg, side, admit), admit):
        image = preview
    elif head.startswith(tiff.SIGNATURES):
        image = _tiff(file, admit)
    elif head.startswith(jpegxl.SIGNATURES):
        image = _jpeg_xl(file, side, admit)
    else:
        image = _pillow_or_repaired(file, side, admit)
    if not image.width or not image.height:
        raise ValueError("it holds no pixels")
    return image


def _pillow_or_repaired(file: IO[bytes], side: int | None, admit: Admit) -> Image.Image:
    file = _without_zero_tail(file)
    try:
        return _pillow(file, side, admit)
    except Exception as error:  # Decoders raise nearly every built-in type on damaged files.
        if isinstance(error, Image.DecompressionBombError) or is_transient(error):
            raise
        failure = error
    file.seek(0)
    data = file.read(MAX_REPAIRED_BYTES)
    for variants in repair.repair_attempts(data):
        with suppress(OSError, ValueError, SyntaxError, EOFError, RuntimeError):
            first, *others = (_pillow(io.BytesIO(variant), side, admit) for variant in variants)
            if all(other == first for other in others):
                return first
    if isinstance(failure, UnidentifiedImageError):
        raise ValueError(why_unrecognised(data, FORMATS))
    raise failure


def _without_zero_tail(file: IO[bytes]) -> IO[bytes]:
    """A copy that stopped early may have its full length. A JPEG decoder would take its zeros for pixels."""
    file.seek(max(0, file.seek(0, io.SEEK_END) - 64))
    ends_in_zeros = file.read() == bytes(64)
    file.seek(0)
    if not (ends_in_zeros and file.read(2) == b"\xff\xd8"):
        return file
    file.seek(0)
    return io.BytesIO(file.read(MAX_REPAIRED_BYTES).rstrip(b"\0"))


def why_unrecognised(data: bytes, formats: tuple[str, ...]) -> str:
    """`Image.open` does not pass on its decoders' reasons, so this asks them again."""
    if not data:
        return "the file is empty"
    if data[4:8] == b"ftyp" and data[8:12] in (b"msf1", b"hevc", b"hevx", b"hevs"):
        return "a HEIC sequence, which square does not read; export one frame"
    for name in formats:
        open_as, accepts = Image.OPEN.get(name, (None, None))
        if open_as and accepts and accepts(data[:16]):
            try:
                open_as(io.BytesIO(data), "")
            except Exception as error:  # Decoders raise nearly every built-in type on damaged files.
                return f"the {name} decoder refuses it ({' '.join(str(error).split())[:200]})"
    return "not an image in a format that square reads"


def is_transient(error: BaseException) -> bool:
    """Whether the machine failed, and not the file's content. Decoders' own OSErrors have no number."""
    if isinstance(error, MemoryError | ModuleNotFoundError) or (isinstance(error, OSError) and error.errno):
        return True
    return bool(re.search("out of memory|alloc", str(error), re.IGNORECASE))


@cache
def configure_pillow() -> None:
    from pillow_heif import register_heif_opener

    register_heif_opener()
    Image.init()
    # Pillow warns above its limit and refuses at twice that. `admit` refuses where it would warn.
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or math.inf, BUDGET)  # type: ignore[assignment]
    # Warnings about odd metadata name no file, so a user can do nothing about them.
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
    cost = pixels if image.info.get("progressive") else image.width * image.height
    admit(pixels, cost if image.format in ("JPEG", "MPO", "PNG", "BMP", "TIFF") else 2 * cost)
    image.load()
    if codes := _colour_codes(image, head):
        image.info["cicp"] = codes
    return image


def _colour_codes(image: Image.Image, head: bytes) -> tuple[int, int] | None:
    """The primaries and the transfer curve. Pillow passes on neither AVIF's nor PNG's."""
    if profile := image.info.get("nclx_profile"):
        return profile["color_primaries"], profile["transfer_characteristics"]
    found = None
    # If it has a gain map, `tmap`, the picture itself is not HDR.
    if image.format == "AVIF" and b"tmap" not in head:
        found = re.search(rb"colrnclx\0(.)\0(.)", head, re.DOTALL)
    elif image.format == "PNG":
        found = re.search(rb"\0\0\0\x04cICP(.)(.)", head, re.DOTALL)
    return (ord(found[1]), ord(found[2])) if found else None


def _jpeg_xl(file: IO[bytes], side: int | None, admit: Admit) -> Image.Image:
    header = jpegxl.header(file)
    pixels = header.size[0] * header.size[1]
    admit(pixels, 4 * pixels)
    file.seek(0)
    data = file.read()
    # One that was made from a JPEG gives that back, with its colour profile.
    if any(box.kind == b"jbrd" for box in isobmff.boxes(file)) and (jpeg := jpegxl.original_jpeg(data)):
        return _pillow(io.BytesIO(jpeg), side, admit)
    return jpegxl.decoded(data, header)


def _tiff(file: IO[bytes], admit: Admit) -> Image.Image:
    import tifffile

    def by_tifffile() -> Image.Image:
        admit(page.imagewidth * page.imagelength, page.nbytes // 2)
        if page.nbytes > MAX_TIFF_BYTES:
            raise ValueError(f"its samples hold more than the limit of {MAX_TIFF_BYTES >> 30} GiB")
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
        if not is_transient(error):
            with suppress(UnidentifiedImageError):
                return second()
        raise
