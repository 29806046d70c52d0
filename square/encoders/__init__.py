"""Encoders by name."""

from collections.abc import Callable
from pathlib import Path

from square.encoders import fast, huggingface, openclip
from square.encoders.base import Encoder, EncoderInfo, Unsupported
from square.errors import SquareError
from square.system.devices import best_device
from square.system.progress import log

__all__ = ["Encoder", "EncoderInfo", "load_encoder"]

SHORT_NAMES = {
    "vit-b-32": "ViT-B-32:laion2b_s34b_b79k",
    "vit-l-14": "ViT-L-14:laion2b_s32b_b82k",
    "vit-h-14": "ViT-H-14:laion2b_s32b_b79k",
    "vit-bigg-14": "ViT-bigG-14:laion2b_s39b_b160k",
}
PRECISIONS = ("exact", "fast", "fp32", "fp16", "int8")
# Each is asked in turn, with the name, the precision and the cache, and returns None if it cannot load that.
BACK_ENDS: list[Callable[[str, str, Path], Encoder | None]] = [openclip.load, fast.load, huggingface.load]


def load_encoder(name: str, precision: str, cache: Path) -> Encoder:
    """`name` is a hub id, a local folder, a short name or `ARCH:PRETRAINED`. No weights load yet."""
    if precision not in PRECISIONS:
        raise SquareError(f"unknown precision {precision}; choose from {', '.join(PRECISIONS)}")
    if name.rpartition(":")[0].endswith(".py"):
        raise SquareError(
            f"the encoder {name} is code, which only --encoder or an experiment's file may load"
        )
    name = SHORT_NAMES.get(name.lower().replace("/", "-"), name)
    if precision in ("exact", "fast") and best_device() != "cpu":
        precision = "fp16"
    if precision in ("fast", "int8"):
        try:
            return _load(name, "int8", cache)
        except Unsupported as error:
            if precision == "int8":
                raise
            log.info(f"{name} runs in fp32, not int8: {error.reason}.")
    return _load(name, "fp16" if precision == "fp16" else "fp32", cache)


def _load(name: str, precision: str, cache: Path) -> Encoder:
    offers = (load(name, precision, cache) for load in BACK_ENDS)
    return next(encoder for encoder in offers if encoder is not None)
