"""An encoder behind the vector cache: nothing is embedded twice."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from more_itertools import chunked
from numpy.typing import NDArray
from PIL import Image

from square.data import Vectors, unit
from square.encoders.base import Encoder
from square.encoders.chunks import chunks, pooled
from square.errors import ImageError, SquareError
from square.item import WHOLE, Item, View
from square.pictures.images import is_turned, load
from square.query import Query
from square.store.local import PASSING, Batch, Compute, encode_files
from square.store.vectors import UnitVectorStore, finite
from square.system.digests import file_digests
from square.system.files import encodable, fingerprint
from square.system.progress import bar

# More texts than this at once are a fusion's vocabulary, which is worth storing even in a server.
QUERY_TEXTS = 32
REMEMBERED = 1024


@dataclass
class Embedded:
    """Where each item's vector is. A row of -1 is not reached yet, or has its reason in `errors`."""

    keys: NDArray[np.bytes_]
    rows: NDArray[np.int64]
    errors: dict[int, str] = field(default_factory=dict)
    computed: int = 0
    # Those of the errors that come from the file's own content, and will not pass.
    damaged: set[int] = field(default_factory=set)

    @property
    def done(self) -> int:
        return int((self.rows >= 0).sum()) + len(self.errors)


class Embedder:
    def __init__(self, encoder: Encoder, cache: Path) -> None:
        self.encoder = encoder
        self.cache = cache
        self.store = UnitVectorStore(cache / "vectors" / encoder.info.key / "images")
        self._texts = UnitVectorStore(cache / "vectors" / encoder.info.key / "texts")
        # How many of the texts encoded by this object were too long for one pass.
        self.chunked_texts = 0

    @property
    def whole_queries(self) -> bool:
        """Whether it embeds a picture and a text together, and so needs no fusion."""
        return bool(getattr(self.encoder, "pairs", False))

    @property
    def calibration(self) -> tuple[float, float] | None:
        """The scale and bias that turn a cosine into the log-odds of a match, if the encoder has them."""
        return getattr(self.encoder, "calibration", None)

    def without_text_cache(self) -> "Embedder":
        return self._serving

    @cached_property
    def _serving(self) -> "Embedder":
        return ServingEmbedder(self.encoder, self.cache)

    def warm(self, vocabulary: Sequence[str]) -> None:
        """Encodes the texts that queries share now, so that the first search does not have to."""
        if not self.whole_queries:
            self.texts(vocabulary)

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
                        keys[position] = result.keys[position] = vector_key(digest, items[position])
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
                batch = self._vetted(batch, [items[waiting[key][0]] for key in batch])
                good = {key: vector for key, vector in batch.items() if not isinstance(vector, str)}
                rows = self.store.add(list(good), np.stack(list(good.values()))) if good else ()
                for key, row in zip(good, rows, strict=True):
                    result.rows[waiting.pop(key, [])] = row
                for key in batch.keys() - good.keys():
                    reason, positions = str(batch[key]), waiting.pop(key)
                    result.errors.update(dict.fromkeys(positions, reason.removesuffix(PASSING)))
                    result.damaged.update(() if reason.endswith(PASSING) else positions)
                result.computed += len(good)
                progress.update(len(batch))
                on_batch(result)
        return result

    def _vetted(self, batch: Batch, items: Sequence[Item]) -> Batch:
        """A result is kept under a hash only if the file still has it."""
        vetted = dict(batch)
        digests = file_digests([item.path for item in items], self.cache, anew=True)
        for (key, vector), item, digest in zip(batch.items(), items, digests, strict=True):
            if isinstance(digest, OSError):
                vetted[key] = f"{digest.strerror}{PASSING}"
            elif vector_key(digest, item) != key:
                vetted[key] = f"it changed while it was being read{PASSING}"
            elif not isinstance(vector, str) and not np.isfinite(vector).all():
                vetted[key] = (
                    f"the encoder's arithmetic overflowed, which --precision fp32 may avoid{PASSING}"
                )
        return vetted

    def require(self, items: Sequence[Item]) -> Embedded:
        """Like `embed`, but an unreadable item is an error."""
        result = self.embed(items)
        for position, reason in result.errors.items():
            raise ImageError(items[position].path, reason)
        return result

    def unreadable(self, items: Sequence[Item]) -> dict[int, str]:
        """Why `images` would refuse each of these that it would, by its place."""
        return self.embed(items).errors

    def rows_of(self, items: Sequence[Item], view: View = WHOLE) -> NDArray[np.int64]:
        """The rows that hold these files in this view, under whatever name. -1 where there is none."""
        digests = file_digests([item.path for item in items], self.cache)
        return self.store.rows([_key(str(digest), view) for digest in digests])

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
        if images is not None and len(texts):
            self._fitted(vectors, images)
        if len(vectors) == len(texts):
            return vectors
        self.chunked_texts += sum(len(group) > 1 for group in groups)
        ends = np.cumsum([len(group) for group in groups])
        return np.stack([pooled(pieces, images) for pieces in np.split(vectors, ends[:-1])])

    def queries(self, queries: Sequence[Query], images: Vectors) -> Vectors:
        """One vector a query, from an encoder with `whole_queries`. Several references are averaged."""
        for query in queries:
            refuse_steering(query)
        pairs = [(item, query.text) for query in queries if query.text.strip() for item in query.references]
        together = dict(zip(pairs, self._pairs(pairs), strict=True))

        def rows(query: Query) -> Vectors:
            if not query.references:
                return self.texts([query.text], images)
            if not query.text.strip():
                return self.images(query.references)
            return np.stack([together[item, query.text] for item in query.references])

        return self._fitted(unit(np.stack([rows(query).mean(axis=0) for query in queries])), images)

    def _pairs(self, pairs: Sequence[tuple[Item, str]]) -> Vectors:
        keys = self.require([item for item, _ in pairs]).keys
        names = [fingerprint([key.decode(), text]) for key, (_, text) in zip(keys, pairs, strict=True)]

        def encode(batch: list[tuple[Item, str]]) -> Vectors:
            pictures = [load(item.path, item.view) for item, _ in batch]
            return self.encoder.encode_pairs(pictures, [text for _, text in batch])  # type: ignore[attr-defined]

        return self._stored(names, pairs, encode, self.encoder.batch_size)

    def _fitted(self, vectors: Vectors, images: Vectors) -> Vectors:
        if vectors.shape[1] != images.shape[1]:
            raise SquareError(
                f"{self.encoder.info.name} gives {images.shape[1]} numbers for a picture and "
                f"{vectors.shape[1]} for a query; they must be in one space"
            )
        return vectors

    def _fitting(self, texts: Sequence[str]) -> Vectors:
        keys = [fingerprint(text) for text in texts]
        return self._stored(keys, texts, self.encoder.encode_texts, max(64, self.encoder.batch_size))

    def _stored(
        self, keys: list[str], inputs: Sequence[Any], encode: Callable[[list[Any]], Vectors], size: int
    ) -> Vectors:
        rows = self._texts.rows(keys)
        if missing := {key: given for key, given, row in zip(keys, inputs, rows, strict=True) if row < 0}:
            with bar("caching text vectors", len(missing), "text") as progress:
                for group in chunked(missing, size):
                    self._texts.add(group, encode([missing[key] for key in group]))
                    progress.update(len(group))
            rows = self._texts.rows(keys)
        return self._texts.matrix()[rows]


class ServingEmbedder(Embedder):
    """For a server. Queries' texts stay in memory: storing each would wait for the disk, and fill it."""

    def __init__(self, encoder: Encoder, cache: Path) -> None:
        super().__init__(encoder, cache)
        self._text = lru_cache(REMEMBERED)(lambda text: finite(encoder.encode_texts([text]))[0])

    def warm(self, vocabulary: Sequence[str]) -> None:
        """Also loads both towers, which the cache would otherwise spare."""
        side = self.encoder.decode_side or 224
        self.encoder.encode_images([self.encoder.prepare(Image.new("RGB", (side, side)))])
        self.encoder.encode_texts(["a photo"])
        super().warm(vocabulary)

    def _fitting(self, texts: Sequence[str]) -> Vectors:
        if 0 < len(texts) <= QUERY_TEXTS:
            return np.stack([self._text(text) for text in texts])
        return super()._fitting(texts)


def refuse_steering(query: Query) -> None:
    if query.avoid or query.keep is not None or query.borrowed:
        raise SquareError(
            'this encoder embeds a query whole; for avoid, keep or borrow, choose the fusion "default"'
        )


def vector_key(digest: str, item: Item) -> str:
    # For a picture that is stored upright, raw pixels are the same pixels.
    return _key(f"{digest} raw" if item.view.raw and is_turned(item.path) else digest, item.view)


def _key(digest: str, view: View) -> str:
    return digest if view == WHOLE else fingerprint([digest, *view.identity])
