"""An encoder behind the vector cache: nothing is embedded twice."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from more_itertools import chunked
from numpy.typing import NDArray

from square.data import WHOLE, Item, Vectors, View
from square.digests import file_digests
from square.encoders.base import Encoder
from square.encoders.chunks import chunks, pooled
from square.errors import ImageError
from square.files import encodable, fingerprint
from square.gallery.encoding import Compute, encode_files
from square.gallery.store import VectorStore
from square.progress import bar


@dataclass
class Embedded:
    """Where each item's vector is. A row of -1 is not reached yet, or has its reason in `errors`."""

    keys: NDArray[np.bytes_]
    rows: NDArray[np.int64]
    errors: dict[int, str] = field(default_factory=dict)
    computed: int = 0

    @property
    def done(self) -> int:
        return int((self.rows >= 0).sum()) + len(self.errors)


class Embedder:
    def __init__(self, encoder: Encoder, cache: Path) -> None:
        self.encoder = encoder
        self.cache = cache
        self.store = VectorStore(cache / "vectors" / encoder.info.key / "images")
        self._texts = VectorStore(cache / "vectors" / encoder.info.key / "texts")
        # How many of the texts encoded by this object were too long for one pass.
        self.chunked_texts = 0

    def embed(
        self,
        items: Sequence[Item],
        on_batch: Callable[[Embedded], None] = lambda _: None,
        compute: Compute = encode_files,
    ) -> Embedded:
        """Stores a vector for every readable item. Each batch is saved before the next begins."""
        result = Embedded(np.zeros(len(items), "S32"), np.full(len(items), -1, np.int64))
        waiting: dict[str, list[int]] = {}

        def missing() -> Iterator[Item]:
            for positions in chunked(range(len(items)), 512):
                keys = {}
                digests = file_digests([items[p].path for p in positions], self.cache)
                for position, digest in zip(positions, digests, strict=True):
                    if isinstance(digest, OSError):
                        result.errors[position] = digest.strerror or str(digest)
                    else:
                        keys[position] = result.keys[position] = _key(digest, items[position].view)
                result.rows[list(keys)] = self.store.rows(list(keys.values()))
                new = []
                for position, key in keys.items():
                    if result.rows[position] < 0:
                        if key not in waiting:
                            new.append(Item(key, items[position].path, items[position].view))
                        waiting.setdefault(key, []).append(position)
                progress.update(len(positions) - len(new))
                yield from new

        with bar("embedding", len(items), "image") as progress:
            for batch in compute(self.encoder, missing()):
                good = {key: vector for key, vector in batch.items() if not isinstance(vector, str)}
                rows = self.store.add(list(good), np.stack(list(good.values()))) if good else ()
                for key, row in zip(good, rows, strict=True):
                    result.rows[waiting.pop(key, [])] = row
                for key in batch.keys() - good.keys():
                    result.errors.update(dict.fromkeys(waiting.pop(key, []), str(batch[key])))
                result.computed += len(good)
                progress.update(len(batch))
                on_batch(result)
        return result

    def require(self, items: Sequence[Item]) -> Embedded:
        """Like `embed`, but an unreadable item is an error."""
        result = self.embed(items)
        for position, reason in result.errors.items():
            raise ImageError(items[position].path, reason)
        return result

    def images(self, items: Sequence[Item]) -> Vectors:
        rows = self.require(items).rows
        return self.store.matrix()[rows]

    def texts(self, texts: Sequence[str], images: Vectors | None = None) -> Vectors:
        """One vector a text. A text that is too long is pooled from pieces, weighed against `images`."""
        texts = list(map(encodable, texts))
        # Only texts that fit are stored, so a stored one needs no tokenizer.
        stored = self._texts.rows([fingerprint(text) for text in texts]) >= 0
        groups = [
            [text] if known or self.encoder.fits(text) else chunks(text, self.encoder.fits) or [""]
            for text, known in zip(texts, stored, strict=True)
        ]
        vectors = self._fitting([piece for group in groups for piece in group])
        if len(vectors) == len(texts):
            return vectors
        self.chunked_texts += sum(len(group) > 1 for group in groups)
        ends = np.cumsum([len(group) for group in groups])
        return np.stack([pooled(pieces, images) for pieces in np.split(vectors, ends[:-1])])

    def _fitting(self, texts: Sequence[str]) -> Vectors:
        keys = [fingerprint(text) for text in texts]
        rows = self._texts.rows(keys)
        missing = {key: text for key, text, row in zip(keys, texts, rows, strict=True) if row < 0}
        if missing:
            with bar("caching text vectors", len(missing), "text") as progress:
                for group in chunked(missing, max(64, self.encoder.batch_size)):
                    self._texts.add(group, self.encoder.encode_texts([missing[key] for key in group]))
                    progress.update(len(group))
            rows = self._texts.rows(keys)
        return self._texts.matrix()[rows]


def _key(digest: str, view: View) -> str:
    return digest if view == WHOLE else fingerprint([digest, view.crop, view.pad])
