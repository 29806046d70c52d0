"""Reads a SigLIP checkpoint's settings and weights without transformers."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from square.data import Vectors
from square.encoders.base import Unsupported
from square.errors import SquareError, first_line
from square.system.files import read_json
from square.system.hub import Checkpoint

VOCABULARIES = {"GemmaTokenizer": "tokenizer.model", "SiglipTokenizer": "spiece.model"}
_WEIGHTS, _SHARDS = "model.safetensors", "model.safetensors.index.json"
# What transformers assumes where a file is silent, and the only values that the graphs implement.
_PREPROCESSING = {
    "do_resize": True,
    "do_rescale": True,
    "do_normalize": True,
    "do_center_crop": False,
    "rescale_factor": 1 / 255,
}


@dataclass(frozen=True)
class Shape:
    """One tower's settings, with the names and defaults of transformers."""

    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    hidden_act: str = "gelu_pytorch_tanh"
    layer_norm_eps: float = 1e-6
    max_position_embeddings: int = 64
    image_size: int = 224
    patch_size: int = 16
    vision_use_head: bool = True

    @classmethod
    def of(cls, config: dict[str, Any] | None) -> "Shape":
        known = {field.name for field in fields(cls)}
        return cls(**{name: value for name, value in (config or {}).items() if name in known})


class Siglip:
    """Raises `Unsupported` for any checkpoint that the fast encoder would not reproduce."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        config = checkpoint.config
        self._require(config.get("model_type") == "siglip", "it is not SigLIP or fixed-resolution SigLIP 2")
        self.vision, self.text = Shape.of(config.get("vision_config")), Shape.of(config.get("text_config"))
        for shape in (self.vision, self.text):
            self._require(shape.hidden_act == Shape.hidden_act, f"its activation is {shape.hidden_act}")
        self._require(self.vision.vision_use_head, "it has no pooling head")
        # A hub model's weights are not downloaded just to see that they exist.
        has_weights = not checkpoint.local or self._has(_WEIGHTS) or self._has(_SHARDS)
        self._require(has_weights, "its weights are not in safetensors files")

        self.tokenizer_config = self._json("tokenizer_config.json")
        self.tokenizer_class = str(self.tokenizer_config.get("tokenizer_class")).removesuffix("Fast")
        vocabulary = VOCABULARIES.get(self.tokenizer_class, "")
        self._require(bool(vocabulary) and self._has(vocabulary), "it has no SentencePiece file")
        self.vocabulary = checkpoint.file(vocabulary)

        processor = self._json("preprocessor_config.json") or self._json("processor_config.json")
        settings = processor.get("image_processor", processor)
        has_usual_steps = all(settings.get(key) in (None, value) for key, value in _PREPROCESSING.items())
        is_square = settings.get("size") == dict.fromkeys(("height", "width"), self.vision.image_size)
        self._require(has_usual_steps and is_square, "its images are not simply resized to a square")
        self.resample = settings.get("resample", 3)
        self.mean = np.full(3, settings.get("image_mean", 0.5), np.float32)
        self.std = np.full(3, settings.get("image_std", 0.5), np.float32)

    def pixels(self, image: Image) -> NDArray[np.uint8]:
        return np.asarray(image.resize((self.vision.image_size,) * 2, self.resample))

    def tensor(self, name: str) -> Vectors:
        return self._slice(name)[:].astype(np.float32, copy=False)

    def token_vectors(self, ids: list[int]) -> Vectors:
        """Reads only these rows of the memory-mapped token table."""
        table = self._slice("text_model.embeddings.token_embedding.weight")
        rows = {i: table[i : i + 1] for i in set(ids)}
        return np.concatenate([rows[i] for i in ids]).astype(np.float32)

    def _slice(self, name: str) -> Any:
        if name not in self._file_by_tensor:
            raise SquareError(f"{self.checkpoint.name} is not a retrieval checkpoint: it lacks {name}")
        stored = self._file_by_tensor[name].get_slice(name)
        if stored.get_dtype() == "BF16":
            import ml_dtypes  # noqa: F401  It teaches numpy this type, and is slow to import.
        return stored

    @cached_property
    def _file_by_tensor(self) -> dict[str, Any]:
        from safetensors import SafetensorError, safe_open

        sharded = not self._has(_WEIGHTS) and self._json(_SHARDS)
        names = set(sharded["weight_map"].values()) if sharded else {_WEIGHTS}
        try:
            files = [safe_open(self.checkpoint.file(name), "np") for name in names]
        except (OSError, SafetensorError) as error:
            raise SquareError(f"cannot load model {self.checkpoint.name}: {first_line(error)}") from None
        return {name: file for file in files for name in file.keys()}  # noqa: SIM118

    def _require(self, holds: bool, reason: str) -> None:
        if not holds:
            raise Unsupported(self.checkpoint.name, reason)

    def _has(self, name: str) -> bool:
        try:
            return self.checkpoint.file(name).is_file()
        except SquareError:
            return False

    def _json(self, name: str) -> dict[str, Any]:
        return dict(read_json(self.checkpoint.file(name))) if self._has(name) else {}
