"""Encoders by name."""

from pathlib import Path

from square.devices import best_device
from square.encoders.base import Encoder, EncoderInfo
from square.encoders.fast import FastEncoder, Unsupported
from square.encoders.huggingface import TransformersEncoder
from square.encoders.openclip import OpenClipEncoder
from square.errors import SquareError
from square.hub import locate
from square.progress import log

__all__ = ["Encoder", "EncoderInfo", "load_encoder"]

SHORT_NAMES = {
    "vit-b-32": "ViT-B-32:laion2b_s34b_b79k",
    "vit-l-14": "ViT-L-14:laion2b_s32b_b82k",
    "vit-h-14": "ViT-H-14:laion2b_s32b_b79k",
    "vit-bigg-14": "ViT-bigG-14:laion2b_s39b_b160k",
}
PRECISIONS = ("exact", "fast", "fp32", "fp16", "int8")


def load_encoder(name: str, precision: str, cache: Path) -> Encoder:
    """`name` is a hub id, a local folder, a short name or `ARCH:PRETRAINED`. No weights load yet."""
    if precision not in PRECISIONS:
        raise SquareError(f"unknown precision {precision}; choose from {', '.join(PRECISIONS)}")
    name = SHORT_NAMES.get(name.lower().replace("/", "-"), name)
    open_clip = ":" in name and not Path(name).is_dir()
    if precision == "int8":
        if open_clip:
            raise Unsupported(name, "it is an open_clip model")
        return FastEncoder(locate(name, cache), cache)
    fast = precision == "fast"
    if precision in ("exact", "fast"):
        precision = "fp32" if best_device() == "cpu" else "fp16"
    if open_clip:
        return OpenClipEncoder(name, precision, cache)
    checkpoint = locate(name, cache)
    if fast and precision == "fp32":
        try:
            return FastEncoder(checkpoint, cache)
        except Unsupported as error:
            log.info(f"{checkpoint.name} runs in fp32, not int8: {error.reason}.")
    return TransformersEncoder(checkpoint, precision)
