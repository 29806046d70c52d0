"""Lets a user's own object stand where an encoder's name would. See docs/python.md."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from PIL.Image import Image

from square.data import Vectors, as_array, own_settings, unit
from square.encoders.base import Encoder, EncoderInfo
from square.errors import SquareError
from square.system.files import fingerprint

# Starts the revision of an encoder that square cannot load by its name.
OWN = "own:"


class SimpleEncoder(Protocol):
    """It may also have `settings`, `batch_size`, and `encode_pairs(images, texts)`."""

    name: str

    def encode_images(self, images: list[Image]) -> Any: ...

    def encode_texts(self, texts: list[str]) -> Any: ...


EncoderLike = str | Path | SimpleEncoder | Encoder


def as_encoder(model: Any) -> Encoder:
    if isinstance(model, Encoder):
        return model
    if lacking := [name for name in ("name", "encode_images", "encode_texts") if not hasattr(model, name)]:
        raise SquareError(f"an encoder is a model's name or an object, and this one has no {lacking[0]}")
    name = str(model.name)
    return OwnEncoder(model, EncoderInfo(name, OWN + fingerprint([name, own_settings(model)]), "fp32"))


class OwnEncoder(Encoder):
    """Wraps a `SimpleEncoder`. If `model` is None, as in a later process, only cached vectors can be had."""

    def __init__(self, model: Any, info: EncoderInfo) -> None:
        self.model, self.info = model, info
        self.batch_size = int(getattr(model, "batch_size", 8))
        self.pairs = hasattr(model, "encode_pairs")

    def encode_images(self, prepared: Sequence[Any]) -> Vectors:
        return self._call("encode_images", prepared)

    def encode_texts(self, texts: Sequence[str]) -> Vectors:
        return self._call("encode_texts", texts)

    def encode_pairs(self, images: Sequence[Image], texts: Sequence[str]) -> Vectors:
        return self._call("encode_pairs", images, texts)

    def _call(self, method: str, *inputs: Sequence[Any]) -> Vectors:
        if self.model is None:
            raise SquareError(
                f"{self.info.name} is an encoder of your own, and a record loads no code; "
                "give it again, as --encoder FILE.py:NAME or as `encoder` in Python"
            )
        rows = getattr(self.model, method)(*map(list, inputs))
        return checked_rows(rows, len(inputs[0]), f"{self.info.name}.{method}")


def checked_rows(rows: Any, count: int, source: str) -> Vectors:
    """Unit vectors from an array, nested lists or a torch tensor."""
    array = as_array(rows)
    if array is None:
        raise SquareError(f"{source} must give a matrix of numbers, one row for each input")
    if array.ndim != 2 or len(array) != count or not array.size:
        raise SquareError(f"{source} must give {count} rows, one for each input, not shape {array.shape}")
    if not np.isfinite(array).all():
        raise SquareError(f"{source} gave a number that is not finite")
    return unit(array)
