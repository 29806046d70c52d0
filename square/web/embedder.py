"""The embedder of a process that answers one search after another."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from square.data import Vectors
from square.encoders.base import Encoder
from square.gallery.embedder import Embedder

# More texts than this at once are a fusion's vocabulary, which is worth storing.
QUERY_TEXTS = 32
REMEMBERED = 1024


class ServingEmbedder(Embedder):
    """Queries' texts stay in memory: storing each would wait for the disk, and fill it without end."""

    def __init__(self, encoder: Encoder, cache: Path) -> None:
        super().__init__(encoder, cache)
        self._text = lru_cache(REMEMBERED)(lambda text: encoder.encode_texts([text])[0])

    def _fitting(self, texts: Sequence[str]) -> Vectors:
        if 0 < len(texts) <= QUERY_TEXTS:
            return np.stack([self._text(text) for text in texts])
        return super()._fitting(texts)
