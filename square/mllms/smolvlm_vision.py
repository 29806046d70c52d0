"""SmolVLM's image tokens, which are most of its work, computed once for each picture and kept on disk."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from square.encoders.fast.runtime import Tower
from square.mllms.local_runner import OVERFLOW
from square.mllms.smolvlm_int8 import int8_tower
from square.store.vectors import DisposableVectorStore
from square.system.hub import Checkpoint


class ImageTokens:
    def __init__(
        self, model: Any, processor: Any, folder: Path, checkpoint: Checkpoint | None = None
    ) -> None:
        self._model, self._checkpoint = model, checkpoint
        self._store = DisposableVectorStore(folder)
        self._mean = np.array(processor.image_mean, dtype=np.float32)
        self._std = np.array(processor.image_std, dtype=np.float32)
        self.side: int = processor.max_image_size["longest_edge"]

    def view(self, image: Image.Image) -> Image.Image:
        """The one square view that the model was trained on. It is nearly blind at smaller sizes."""
        return image.convert("RGB").resize((self.side, self.side), Image.Resampling.LANCZOS)

    def __call__(self, image: Image.Image, rough: bool = False) -> tuple[str, Any]:
        """A name for the picture, and its rows of input embeddings. `rough` allows int8."""
        ((key, row),) = self.stored([image], rough)
        stored = torch.tensor(self._store.matrix()[row]).to(self._model.device, self._model.dtype)
        return key, stored.reshape(-1, self._model.config.text_config.hidden_size)

    def stored(self, images: Sequence[Image.Image], rough: bool) -> list[tuple[str, int]]:
        """Each picture's name and row in the store. Those that are new are computed together."""
        tower = self._int8 if rough else None
        views = [np.asarray(self.view(image)) for image in images]
        suffix = "-int8" if tower else ""
        keys = [hashlib.sha256(view.tobytes()).hexdigest()[:32] + suffix for view in views]
        rows = self._store.rows(keys)
        new = {key: view for key, view, row in zip(keys, views, rows, strict=True) if row < 0}
        if new and tower:
            states = map(torch.from_numpy, tower.outputs(list(new.values()), bulk=len(new) > 1))
            tokens = [self._model.model.connector(state[None]) for state in states]
        else:
            tokens = [self._exact(view) for view in new.values()]
        if not all(embeddings.isfinite().all() for embeddings in tokens):
            raise ValueError(OVERFLOW)
        if tokens:
            self._store.add(list(new), torch.stack(tokens).float().cpu().numpy().reshape(len(new), -1))
        return list(zip(keys, self._store.rows(keys).tolist(), strict=True))

    def _exact(self, view: Any) -> Any:
        pixels = (view.astype(np.float32) / 255 - self._mean) / self._std
        batch = torch.from_numpy(pixels).permute(2, 0, 1)[None, None].to(self._model.device)
        return self._model.get_image_features(batch, return_dict=True).pooler_output[0]

    @cached_property
    def _int8(self) -> Tower | None:
        cache = self._store.folder.parents[1]
        if self._checkpoint is None:
            return None
        return int8_tower(self._checkpoint, self._model, self._mean, self._std, cache)
