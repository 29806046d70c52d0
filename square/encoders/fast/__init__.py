"""SigLIP in int8 on ONNX Runtime. Nothing here imports torch or transformers."""

from pathlib import Path

from square.encoders.fast.encoder import FastEncoder
from square.system.hub import locate


def load(name: str, precision: str, cache: Path) -> FastEncoder | None:
    return FastEncoder(locate(name, cache), cache) if precision == "int8" else None
