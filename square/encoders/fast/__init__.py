"""SigLIP in int8 on ONNX Runtime. Nothing here imports torch or transformers."""

from square.encoders.fast.encoder import FastEncoder
from square.encoders.fast.siglip import Unsupported

__all__ = ["FastEncoder", "Unsupported"]
