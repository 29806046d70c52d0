"""The protocol that every encoder follows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from numpy.typing import NDArray
from PIL.Image import Image

from square.data import Vectors
from square.errors import SquareError
from square.system.files import fingerprint


class Unsupported(SquareError):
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
    # Raised whenever preprocessing or quantisation changes, so that old and new vectors never mix.
    recipe: int = 1

    @property
    def key(self) -> str:
        return fingerprint([self.revision, self.precision, self.recipe])


class Encoder(Protocol):
    """Maps images and texts to unit vectors in one space. Weights load on first use."""

    @property
    def info(self) -> EncoderInfo: ...

    @property
    def batch_size(self) -> int: ...

    @property
    def decode_side(self) -> int | None:
        """The smallest side at which a JPEG may be decoded; None asks for every pixel."""

    def prepare(self, image: Image) -> NDArray[Any]:
        """One image as the model takes it. Decoding threads call this, after `decode_side` was read."""

    def encode_images(self, prepared: Sequence[NDArray[Any]]) -> Vectors: ...

    def fits(self, text: str) -> bool:
        """Whether `encode_texts` would read all of the text."""

    def encode_texts(self, texts: Sequence[str]) -> Vectors: ...
