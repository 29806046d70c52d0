"""What every encoder does, and what some can do besides."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from PIL.Image import Image

from square.data import Vectors
from square.errors import SquareError
from square.system.files import fingerprint


class Unsupported(SquareError):
    """The model cannot run in int8."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(f"{name} cannot run in int8: {reason}; use --precision exact")
        self.reason = reason


@dataclass(frozen=True)
class EncoderInfo:
    """All that decides an encoder's vectors. It is known before any weights are loaded."""

    name: str
    revision: str
    # fp32, fp16 or int8.
    precision: str
    # Increase it whenever preprocessing or quantisation changes, so that old and new vectors never mix.
    recipe: int = 1

    @property
    def key(self) -> str:
        return fingerprint([self.revision, self.precision, self.recipe])


class Encoder:
    """Maps images and texts to unit vectors in one space. Weights load on first use."""

    # Whether it has `encode_pairs`, and so needs no fusion.
    pairs: bool = False

    @cached_property
    def info(self) -> EncoderInfo:
        raise NotImplementedError

    @cached_property
    def batch_size(self) -> int:
        return 8

    @cached_property
    def decode_side(self) -> int | None:
        """The smallest side at which a JPEG may be decoded. None asks for every pixel."""
        return None

    @cached_property
    def calibration(self) -> tuple[float, float] | None:
        """The scale and bias that turn a cosine into the log-odds of a match, if the model has them."""
        return None

    def prepare(self, image: Image) -> Any:
        """One image as `encode_images` takes it. Decoding threads call this, after `decode_side` was read."""
        return image

    def fits(self, text: str) -> bool:
        """Whether `encode_texts` would read all of the text."""
        return True

    def encode_images(self, prepared: Sequence[Any]) -> Vectors:
        raise NotImplementedError

    def encode_texts(self, texts: Sequence[str]) -> Vectors:
        raise NotImplementedError

    def encode_pairs(self, images: Sequence[Image], texts: Sequence[str]) -> Vectors:
        """One vector for each reference together with its text."""
        raise NotImplementedError
