"""The TIFFs that Pillow refuses or misreads, through tifffile."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from square.pictures.colour import eight_bit, flattened, full_scale, srgb

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# Photometric interpretations, by their number in the TIFF specification.
WHITE_IS_ZERO, GREY, RGB, PALETTE, CMYK, YCBCR, LAB, ICC_LAB = 0, 1, 2, 3, 5, 6, 8, 9
MODES = {WHITE_IS_ZERO: "L", GREY: "L", PALETTE: "RGB", RGB: "RGB", CMYK: "CMYK", YCBCR: "YCbCr"}
MODES |= {LAB: "LAB", ICC_LAB: "LAB"}
_PREMULTIPLIED, _ALPHA = 1, 2
_JPEG = (6, 7)


def suits_pillow(page: Any) -> bool:
    """Whether it is of the plain kinds, which Pillow reads rightly."""
    if page.photometric == YCBCR:
        return page.compression != 1 or tuple(page.subsampling or (1, 1)) != (1, 1)
    plain = page.bitspersample <= 8 and page.sampleformat == 1 and page.photometric < YCBCR
    return plain and (not page.extrasamples or (page.photometric == RGB and page.extrasamples == (_ALPHA,)))


def decoded(page: Any) -> Image.Image:
    """A tifffile page as sRGB, not yet upright."""
    kind = RGB if page.photometric == YCBCR and page.compression in _JPEG else page.photometric
    if kind not in MODES:
        raise ValueError(f"a TIFF of the photometric kind {getattr(kind, 'name', kind)}")
    planes, _, height, width, per_plane = page.shaped
    samples = page.asarray(maxworkers=1).reshape(page.shaped)[:, 0]
    samples = np.moveaxis(samples, 0, 2).reshape(height, width, planes * per_plane)
    count = 1 if kind == PALETTE else Image.getmodebands(MODES[kind])
    colours = _colours(page, kind, samples[..., :count])
    # What each extra sample is for. If the file does not say, the first is alpha.
    roles = (page.extrasamples or (_ALPHA,))[: samples.shape[2] - count]
    alpha = None
    if role := next((role for role in roles if role in (_PREMULTIPLIED, _ALPHA)), None):
        values = samples[..., count + roles.index(role)]
        alpha = eight_bit(values, _white_value(page, values))
        if role == _PREMULTIPLIED:
            for band in np.moveaxis(colours, 2, 0):
                band[:] = (band * np.uint16(255) // alpha.clip(1)).clip(0, 255)
    if kind == WHITE_IS_ZERO:
        np.invert(colours, out=colours)
    image = Image.frombytes(MODES[kind], (width, height), colours.tobytes())
    image.info["icc_profile"] = page.iccprofile
    image = srgb(image) if alpha is None else flattened(srgb(image), Image.fromarray(alpha))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = int(page.tags.valueof("Orientation", 1))
    image.info = {"exif": exif.tobytes()}
    return image


def _colours(page: Any, kind: int, samples: NDArray[Any]) -> NDArray[np.uint8]:
    if kind == PALETTE:
        palette = page.colormap.T
        return eight_bit(palette, 65535 if palette.max() > 255 else 255)[samples[..., 0].astype(np.uint16)]
    if kind in (LAB, ICC_LAB):
        colours = (samples >> (page.bitspersample - 8)).astype(np.uint8)
        if kind == ICC_LAB:  # Pillow reads a and b as signed bytes, as CIELAB has them.
            colours[..., 1:] ^= np.uint8(128)
        return colours
    top = _white_value(page, samples)
    has_negatives = samples.dtype.kind == "i" and samples.min() < 0
    return eight_bit(samples, top, -top - 1 if has_negatives else 0)


def _white_value(page: Any, samples: NDArray[Any]) -> float:
    if isinstance(page.bitspersample, tuple):  # tifffile has spread these over the whole type.
        return float(np.iinfo(samples.dtype).max)
    if page.bitspersample <= 16 and samples.dtype.kind != "f":
        bits = page.bitspersample - 1 if samples.dtype.kind == "i" else page.bitspersample
        return float(2**bits - 1)
    return full_scale(samples)
