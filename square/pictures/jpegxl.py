"""JPEG XL files. imagecodecs gives only the samples, so the header (ISO 18181-1) is read here."""

from dataclasses import dataclass
from typing import IO

from PIL import Image

from square.pictures import isobmff
from square.pictures.colour import eight_bit

CODESTREAM, CONTAINER = b"\xff\x0a", b"\0\0\0\x0cJXL "
SIGNATURES = (CODESTREAM, CONTAINER)
SRGB, LINEAR = (1, 13), 8
# The width, as a fraction of the height, by the header's code for it.
_RATIOS = {1: (1, 1), 2: (12, 10), 3: (4, 3), 4: (3, 2), 5: (16, 9), 6: (5, 4), 7: (2, 1)}
# A number's four codings, each as a base and the count of the bits that are added to it.
_SIDE = (1, 9), (1, 13), (1, 18), (1, 30)
_ENUM = (0, 0), (1, 0), (2, 4), (18, 6)
_ALPHA, _SPOT_COLOUR, _SENSOR = 0, 2, 5
_GREY, _CUSTOM = 1, 2


@dataclass
class Header:
    # Upright, as the decoder gives the picture.
    size: tuple[int, int]
    bits: int = 8
    # The primaries and the transfer curve, by their codes in ITU-T H.273.
    cicp: tuple[int, int] = SRGB
    is_linear: bool = False


class _Bits:
    """Reads a header's fields, from the lowest bit of each byte."""

    def __init__(self, data: bytes) -> None:
        self._rest, self._count = int.from_bytes(data, "little"), 8 * len(data)

    def read(self, count: int = 1) -> int:
        if count > self._count:
            raise ValueError("a JPEG XL file that is cut short")
        value = self._rest & ((1 << count) - 1)
        self._rest, self._count = self._rest >> count, self._count - count
        return value

    def number(self, *codings: tuple[int, int]) -> int:
        base, count = codings[self.read(2)]
        return base + self.read(count)


def header(file: IO[bytes]) -> Header:
    bits = _Bits(_codestream_start(file).removeprefix(CODESTREAM))
    found = Header(_size(bits))
    if bits.read():  # All else has its default.
        return found
    if bits.read():
        if bits.read(3) >= 4:  # It is stored on its side.
            found.size = found.size[::-1]
        _skip_presentation(bits)
    is_float, found.bits = _sample_type(bits)
    bits.read()  # Whether 16 bits suffice to decode it.
    for _ in range(bits.number((0, 0), (1, 0), (2, 4), (1, 12))):
        _skip_extra_channel(bits)
    is_lossy, is_srgb = bits.read(), bits.read()
    if is_srgb:
        return found
    has_profile = bits.read()
    if has_profile:
        # imagecodecs does not pass the profile on. It gives a lossy file in linear sRGB instead.
        found.is_linear = bool(is_lossy)
    else:
        found.cicp = _colour_codes(bits)
        # Only floats are believed, since imagecodecs labels every deep picture that it writes as linear.
        found.is_linear = is_float and found.cicp[1] == LINEAR
    return found


def decoded(data: bytes, about: Header) -> Image.Image:
    """The first frame, upright."""
    import imagecodecs

    try:
        samples = imagecodecs.jpegxl_decode(data, index=0, numthreads=1)
    except RuntimeError:
        raise ValueError("a JPEG XL file that is damaged or cut short") from None
    white = 1 if samples.dtype.kind == "f" else 2**about.bits - 1
    if about.is_linear:
        samples = eight_bit(samples, white, gamma=2.2)
    elif white != 255:
        samples = eight_bit(samples, white)
    image = Image.fromarray(samples)
    image.info["cicp"] = about.cicp
    return image


def original_jpeg(data: bytes) -> bytes | None:
    """None if it cannot be rebuilt, as after its metadata has been edited."""
    import imagecodecs

    try:
        return bytes(imagecodecs.jpegxl_decode_jpeg(data, numthreads=1))
    except (RuntimeError, ValueError):
        return None


def _codestream_start(file: IO[bytes], length: int = 4096) -> bytes:
    file.seek(0)
    if (head := file.read(length)).startswith(CODESTREAM):
        return head
    start = b""
    for box in isobmff.boxes(file):
        if box.kind == b"jxlc":
            start += box.read(file, length)
        elif box.kind == b"jxlp":  # One of several parts, after its number.
            start += box.read(file, length)[4:]
        if len(start) >= length:
            break
    return start


def _size(bits: _Bits) -> tuple[int, int]:
    is_small = bits.read()

    def side() -> int:
        return 8 * (1 + bits.read(5)) if is_small else bits.number(*_SIDE)

    height, ratio = side(), _RATIOS.get(bits.read(3))
    width = height * ratio[0] // ratio[1] if ratio else side()
    return width, height


def _skip_presentation(bits: _Bits) -> None:
    """Passes over the size to show it at, the preview's size, and the animation's timing."""
    if bits.read():
        _size(bits)
    if bits.read():
        is_in_eighths = bits.read()
        side = (
            ((16, 0), (32, 0), (1, 5), (33, 9)) if is_in_eighths else ((1, 6), (65, 8), (321, 10), (1345, 12))
        )
        bits.number(*side)
        if not bits.read(3):
            bits.number(*side)
    if bits.read():
        bits.number((100, 0), (1000, 0), (1, 10), (1, 30))
        bits.number((1, 0), (1001, 0), (1, 8), (1, 10))
        bits.number((0, 0), (0, 3), (0, 16), (0, 32))
        bits.read()


def _sample_type(bits: _Bits) -> tuple[bool, int]:
    """Whether the samples are floats, and their bits."""
    is_float = bits.read()
    if not is_float:
        return False, bits.number((8, 0), (10, 0), (12, 0), (1, 6))
    depth = bits.number((32, 0), (16, 0), (24, 0), (1, 6))
    bits.read(4)  # The exponent's share.
    return True, depth


def _skip_extra_channel(bits: _Bits) -> None:
    if bits.read():  # It is plain alpha.
        return
    kind = bits.number(*_ENUM)
    _sample_type(bits)
    bits.number((0, 0), (3, 0), (4, 0), (1, 3))  # Its scale.
    bits.read(8 * bits.number((0, 0), (0, 4), (16, 5), (48, 10)))  # Its name.
    if kind == _ALPHA:
        bits.read()
    elif kind == _SPOT_COLOUR:
        bits.read(64)
    elif kind == _SENSOR:
        bits.number((1, 0), (0, 2), (3, 4), (19, 8))


def _colour_codes(bits: _Bits) -> tuple[int, int]:
    is_grey = bits.number(*_ENUM) == _GREY
    if bits.number(*_ENUM) == _CUSTOM:  # The white point.
        _skip_coordinates(bits, 2)
    primaries = 1 if is_grey else bits.number(*_ENUM)
    if primaries == _CUSTOM:
        _skip_coordinates(bits, 6)
    has_gamma = bits.read()
    return SRGB if has_gamma else (primaries, bits.number(*_ENUM))


def _skip_coordinates(bits: _Bits, count: int) -> None:
    for _ in range(count):
        bits.number((0, 19), (524288, 19), (1048576, 20), (2097152, 21))
