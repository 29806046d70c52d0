"""The fast encoder. Its vision and text towers are built on first use."""

import math
import shutil
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from PIL.Image import Image

from square.data import Vectors
from square.encoders.base import Encoder, EncoderInfo
from square.encoders.fast.runtime import Tower, cores
from square.encoders.fast.siglip import Siglip
from square.encoders.fast.tokenizer import Tokenizer
from square.errors import DamagedFile
from square.system.hub import Checkpoint
from square.system.progress import log

# The version of the prepared files and of the vectors that they give.
RECIPE = 3


class FastEncoder(Encoder):
    def __init__(self, checkpoint: Checkpoint, cache: Path) -> None:
        self.info = EncoderInfo(checkpoint.name, checkpoint.revision, "int8", RECIPE)
        self.model = Siglip(checkpoint)
        self.folder = cache / "models" / f"{checkpoint.revision}-int8-v{RECIPE}"
        self.batch_size = max(16, 4 * cores())
        # Enough for the resize to work with, and it lets a 12 MP photo decode at an eighth.
        self.decode_side = 3 * self.model.vision.image_size // 2
        self._vision = Tower(self.folder / "vision.onnx", cache)
        self._text = Tower(self.folder / "text.onnx", cache)

    def prepare(self, image: Image) -> NDArray[Any]:
        return self.model.pixels(image)

    def encode_images(self, prepared: Sequence[NDArray[Any]]) -> Vectors:
        return self._run(self._vision, prepared)

    def fits(self, text: str) -> bool:
        return self.tokenizer.fits(text)

    def encode_texts(self, texts: Sequence[str]) -> Vectors:
        return self._run(self._text, [self._tokens(text) for text in texts])

    @cached_property
    def calibration(self) -> tuple[float, float]:
        return math.exp(self.model.tensor("logit_scale").item()), self.model.tensor("logit_bias").item()

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.model)

    def _tokens(self, text: str) -> Vectors:
        return self.model.token_vectors(self.tokenizer.padded(text))

    def _run(self, tower: Tower, inputs: Sequence[NDArray[Any]]) -> Vectors:
        self._build_if_missing()
        try:
            return tower(inputs)
        except DamagedFile:
            log.warning(f"{self.folder} is damaged, so it is prepared again.")
            shutil.rmtree(self.folder, ignore_errors=True)
            self._build_if_missing()
            self._vision.unload()
            self._text.unload()
            return tower(inputs)

    def _build_if_missing(self) -> None:
        if self.folder.exists():
            return
        from square.encoders.fast import samples
        from square.encoders.fast.prepare import prepare

        pictures = [self.prepare(picture) for picture in samples.pictures()]
        texts = [self._tokens(text) for text in samples.TEXTS]
        prepare(self.model, self.folder, {"vision": pictures, "text": texts})
