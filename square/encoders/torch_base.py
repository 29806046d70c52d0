"""What the torch encoders share: the device, the precision, the batch size and running the model."""

import threading
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from square.data import Vectors, unit
from square.encoders.base import Encoder, EncoderInfo
from square.system.devices import best_device, gpu_memory, within_memory


class TorchEncoder(Encoder):
    def __init__(self, info: EncoderInfo) -> None:
        self.info = info
        # A Hugging Face tokenizer keeps each call's padding and truncation as state.
        self._tokenizing = threading.Lock()

    @cached_property
    def batch_size(self) -> int:
        return min(256, max(8, 4 * (gpu_memory() >> 30)))

    @property
    def dtype(self) -> Any:
        import torch

        return torch.float16 if self.info.precision == "fp16" else torch.float32

    def encode_images(self, prepared: Sequence[Any]) -> Vectors:
        import torch

        with torch.inference_mode(), within_memory():
            pixels = torch.from_numpy(np.stack(prepared)).to(best_device()).to(self.dtype)
            return unit(self._image_features(pixels).float().cpu().numpy())

    def encode_texts(self, texts: Sequence[str]) -> Vectors:
        import torch

        with torch.inference_mode(), within_memory():
            return unit(self._text_features(texts).float().cpu().numpy())

    def _image_features(self, pixels: Any) -> Any:
        raise NotImplementedError

    def _text_features(self, texts: Sequence[str]) -> Any:
        raise NotImplementedError

    def _decode_side(self, side: int) -> int | None:
        # Decoding is the bottleneck on a GPU. Twice the model's side still leaves enough for the resize.
        return None if self.info.precision == "fp32" else 2 * side
