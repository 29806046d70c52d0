"""What the torch encoders share: device, precision and batch size."""

import threading
from typing import Any

from square.data import Vectors, unit
from square.encoders.base import EncoderInfo
from square.system.devices import best_device, gpu_memory


class TorchEncoder:
    def __init__(self, info: EncoderInfo) -> None:
        self.info = info
        # A Hugging Face tokenizer keeps each call's padding and truncation as state.
        self._tokenizing = threading.Lock()

    @property
    def batch_size(self) -> int:
        return min(256, max(8, 4 * (gpu_memory() >> 30)))

    @property
    def dtype(self) -> Any:
        import torch

        return torch.float16 if self.info.precision == "fp16" else torch.float32

    def _decode_side(self, side: int) -> int | None:
        # A GPU waits on decoding, and twice the model's side leaves the resize enough to work with.
        return None if self.info.precision == "fp32" else 2 * side

    def _pixels(self, prepared: Any) -> Any:
        import numpy as np
        import torch

        return torch.from_numpy(np.stack(prepared)).to(best_device()).to(self.dtype)

    @staticmethod
    def _vectors(features: Any) -> Vectors:
        return unit(features.float().cpu().numpy())
