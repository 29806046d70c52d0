"""SmolVLM's image tokens, which are most of its work, computed once for each picture and kept on disk."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from square.store.vectors import VectorStore


class ImageTokens:
    def __init__(self, model: Any, processor: Any, folder: Path) -> None:
        self._model = model
        self._store = VectorStore(folder)
        self._mean = np.array(processor.image_mean, dtype=np.float32)
        self._std = np.array(processor.image_std, dtype=np.float32)
        self.side: int = processor.max_image_size["longest_edge"]

    def view(self, image: Image.Image) -> Image.Image:
        """The one square view that the model was trained on. It is nearly blind at smaller sizes."""
        return image.convert("RGB").resize((self.side, self.side), Image.Resampling.LANCZOS)

    def __call__(self, image: Image.Image) -> tuple[str, Any]:
        """A name for the picture, and its rows of input embeddings."""
        view = self.view(image)
        key = hashlib.sha256(view.tobytes()).hexdigest()[:32]
        row = self._store.rows([key])[0]
        if row < 0:
            pixels = (np.asarray(view, dtype=np.float32) / 255 - self._mean) / self._std
            batch = torch.from_numpy(pixels).permute(2, 0, 1)[None, None].to(self._model.device)
            tokens = self._model.get_image_features(batch, return_dict=True).pooler_output[0]
            row = self._store.add([key], tokens.float().cpu().numpy().reshape(1, -1))[0]
        stored = torch.tensor(self._store.matrix()[row]).to(self._model.device, self._model.dtype)
        return key, stored.reshape(-1, self._model.config.text_config.hidden_size)
