"""Any decoded picture as 8-bit sRGB, with nothing transparent."""

import io
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageFilter

# The codes of ITU-T H.273, by which HEIC, AVIF and PNG files name their transfer curve and primaries.
PQ, HLG = 16, 18
_TO_SRGB = {
    9: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],  # BT.2020
    12: [[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]],  # Display P3
}
# The mode in which a colour profile reads a picture, where that is not RGB.
_PROFILE_MODES = {"CMYK": "CMYK", "LAB": "LAB", "L": "L", "LA": "L"}
# HDR's paper white, in nits. Above the knee, as a share of that, highlights are compressed.
WHITE, KNEE = 203, 0.8
# A transparent picture is put on grey if this much of its outline would vanish on white.
WHITE_OUTLINE, GREY = 0.3, (96, 96, 96)


def srgb(image: Image.Image) -> Image.Image:
    """The picture in sRGB, which may be the same object. `info["cicp"]` names its primaries and curve."""
    profile, (primaries, curve) = image.info.get("icc_profile"), image.info.get("cicp", (1, 1))
    if image.mode.startswith("I") or image.mode == "F":
        values = np.asarray(image)
        top = 65535 if image.mode.startswith("I;16") else full_scale(values)
        image = Image.fromarray(eight_bit(values, top))
    alpha = None
    if image.mode == "LAB":
        profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("LAB")).tobytes()
    elif image.has_transparency_data:
        image = _in_mode(image, "LA" if image.mode in ("L", "LA") else "RGBA")
        alpha = image.getchannel("A")
    mode = _PROFILE_MODES.get(image.mode, "RGB")
    if curve in (PQ, HLG):
        image = _in_mode(image, "RGB").filter(_tone_map(primaries, curve))
    elif profile and (transform := _transform(profile, mode)):
        image = transform.apply(_in_mode(image, mode))
    return flattened(image, alpha) if alpha else _in_mode(image, "RGB")


def flattened(image: Image.Image, alpha: Image.Image) -> Image.Image:
    ground = Image.new("RGB", image.size, GREY if _vanishes_on_white(image, alpha) else "white")
    ground.paste(image if image.mode == "RGBA" else _in_mode(image, "RGB"), mask=alpha)
    return ground


def full_scale(values: NDArray[Any]) -> float:
    """The value of white, for samples with no stated range: the smallest usual maximum that holds them."""
    sample = values.ravel()[:: 1 + values.size // 1_000_003]
    sample = sample[np.isfinite(sample)]
    peak = float(sample.max(initial=0))
    # HDR floats go past 1 only in their highlights.
    if peak <= 1 or (values.dtype.kind == "f" and peak < 200 and np.quantile(sample, 0.8) <= 1.5):
        return 1
    return next(top for top in (255, 65535, peak) if peak <= top)


def eight_bit(values: NDArray[Any], top: float, bottom: float = 0, gamma: float = 1) -> NDArray[np.uint8]:
    """Linear light needs a `gamma` of 2.2."""
    result = np.empty(values.shape, np.uint8)
    # In strips, since floats take four times the room.
    for start in range(0, len(values), 256):
        strip = np.nan_to_num(values[start : start + 256].astype(np.float32)).clip(bottom, top)
        levels = (strip - bottom) * (255 / (top - bottom))
        if gamma != 1:
            levels = 255 * (levels / 255) ** (1 / gamma)
        result[start : start + 256] = levels.round()
    return result


def _in_mode(image: Image.Image, mode: str) -> Image.Image:
    return image if image.mode == mode else image.convert(mode)


def _vanishes_on_white(image: Image.Image, alpha: Image.Image) -> bool:
    size = min(image.width, 512), min(image.height, 512)
    colours, cover = (layer.resize(size, Image.Resampling.NEAREST) for layer in (image, alpha))
    solid = cover.point(lambda value: 255 if value > 32 else 0)
    inside = solid.filter(ImageFilter.MinFilter(3))
    outline = np.asarray(solid) > np.asarray(inside)
    white = np.asarray(colours.convert("RGB")).min(axis=2) > 235
    return bool(outline.any() and white[outline].mean() > WHITE_OUTLINE)


def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if mode == "RGB" and (source.profile.profile_description or "").startswith("sRGB"):
            return None
        return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, TypeError, ImageCms.PyCMSError):
        return None  # Viewers also ignore a damaged profile.


@cache
def _tone_map(primaries: int, curve: int) -> ImageFilter.Color3DLUT:
    size = 52
    blue, green, red = np.meshgrid(*[np.linspace(0, 1, size)] * 3, indexing="ij")
    signal = np.stack([red, green, blue], axis=-1)
    nits = _pq_nits(signal) if curve == PQ else _hlg_nits(signal)
    light = (nits / WHITE @ np.transpose(_TO_SRGB.get(primaries, np.eye(3)))).clip(0)
    peak = light.max(axis=-1, keepdims=True).clip(KNEE)
    light *= (KNEE + (1 - KNEE) * (peak - KNEE) / (peak + 1 - 2 * KNEE)) / peak
    encoded = np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return ImageFilter.Color3DLUT(size, encoded.astype(np.float32))


def _pq_nits(signal: NDArray[Any]) -> NDArray[Any]:
    """SMPTE ST 2084."""
    root = signal ** (1 / 78.84375)
    return 10_000 * ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)


def _hlg_nits(signal: NDArray[Any]) -> NDArray[Any]:
    """ITU-R BT.2100, on a display of 1,000 nits."""
    bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    scene = np.where(signal <= 0.5, signal**2 / 3, bright)
    return 1000 * scene * (scene @ [0.2627, 0.678, 0.0593])[..., None] ** 0.2
