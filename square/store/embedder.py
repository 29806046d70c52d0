"""An encoder behind the vector cache: nothing is embedded twice."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from more_itertools import chunked, partition
from numpy.typing import NDArray
from PIL import Image

from square.data import Vectors, unit
from square.encoders.base import Encoder
from square.encoders.chunks import chunks, pooled
from square.encoders.own import as_encoder
from square.errors import ImageError, SquareError
from square.item import WHOLE, Item, View, is_video
from square.pictures.images import is_turned, load
from square.query import Query
from square.store.local import Batch, Compute, TransientFailure, encode_files, successes
from square.store.vectors import UnitVectorStore, finite
from square.system.digests import file_digests
from square.system.files import encodable, fingerprint
from square.system.progress import bar

# More texts than this at once are a fusion's vocabulary, which is worth storing even in a server.
QUERY_TEXTS = 32
# How many texts' vectors a server keeps in memory.
REMEMBERED = 1024
_OVERFLOW = "the encoder's arithmetic overflowed, which --precision fp32 may avoid"


@dataclass
class Embedded:
    """Each item's key and its row in the store. The row is -1 if the item failed or was not reached yet."""

    keys: NDArray[np.bytes_]
    rows: NDArray[np.int64]
    errors: dict[int, str] = field(default_factory=dict)
    computed: int = 0
    # The positions in `errors` whose file is itself damaged, so that trying again is of no use.
    damaged: set[int] = field(default_factory=set)

    @staticmethod
    def pending(count: int) -> "Embedded":
        return Embedded(np.zeros(count, "S32"), np.full(count, -1, np.int64))

    @property
    def done(self) -> int:
        return int(np.count_nonzero(self.rows >= 0)) + len(self.errors)


class Embedder:
    def __init__(self, encoder: Encoder, cache: Path) -> None:
        self.encoder, self.cache = as_encoder(encoder), cache
        folder = cache / "vectors" / self.encoder.info.key
        self.store, self._texts = UnitVectorStore(folder / "images"), UnitVectorStore(folder / "texts")
        # How many of the texts encoded by this object were too long for one pass.
        self.chunked_texts = 0

    @property
    def whole_queries(self) -> bool:
        """Whether it embeds a picture and a text together, and so needs no fusion."""
        return self.encoder.pairs

    @property
    def calibration(self) -> tuple[float, float] | None:
        return self.encoder.calibration

    def without_text_cache(self) -> "Embedder":
        """The same embedder for a server: see `ServingEmbedder`."""
        return self._serving

    @cached_property
    def _serving(self) -> "Embedder":
        return ServingEmbedder(self.encoder, self.cache)

    def warm(self, vocabulary: Sequence[str]) -> None:
        """Encodes the texts that all queries use, so that the first search does not have to."""
        if not self.whole_queries:
            self.texts(vocabulary)

    def embed(
        self,
        items: Sequence[Item],
        on_batch: Callable[[Embedded], None] = lambda _: None,
        compute: Compute = encode_files,
    ) -> Embedded:
        """Stores a vector for every readable item. Each batch is saved before the next begins."""
        result = Embedded.pending(len(items))
        # For each key that has no vector yet, the positions of the items that share it.
        waiting: dict[str, list[int]] = {}

        def uncached() -> Iterator[Item]:
            for positions in chunked(range(len(items)), 512):
                new = []
                for position, key in self._look_up(items, positions, result).items():
                    if key not in waiting:
                        new.append(Item(key, items[position].path, items[position].view))
                    waiting.setdefault(key, []).append(position)
                progress.update(len(positions) - len(new))
                yield from new

        with bar("embedding", len(items), "image") as progress:
            for batch in compute(self.encoder, uncached()):
                positions_of = {key: waiting.pop(key) for key in batch}
                checked = self._checked(batch, [items[positions[0]] for positions in positions_of.values()])
                self._save(checked, positions_of, result)
                progress.update(len(batch))
                on_batch(result)
        return result

    def _look_up(self, items: Sequence[Item], positions: list[int], result: Embedded) -> dict[int, str]:
        """Puts these items' keys and stored rows in `result`. Returns the keys of those that have no row."""
        keys = {}
        digests = file_digests([items[position].path for position in positions], self.cache)
        for position, digest in zip(positions, digests, strict=True):
            if isinstance(digest, OSError):
                result.errors[position] = digest.strerror or str(digest)
            else:
                keys[position] = result.keys[position] = vector_key(digest, items[position])
        result.rows[list(keys)] = self.store.rows(list(keys.values()))
        return {position: key for position, key in keys.items() if result.rows[position] < 0}

    def _checked(self, batch: Batch, items: Sequence[Item]) -> Batch:
        """The batch, with a failure in place of each result whose file has changed or that is not finite."""
        checked = dict(batch)
        # A video is too large to hash again for each batch of its frames, so its size and time must do.
        photos, videos = map(list, partition(is_video, {item.path for item in items}))
        digests = dict(zip(photos, file_digests(photos, self.cache, anew=True), strict=True))
        digests.update(zip(videos, file_digests(videos, self.cache), strict=True))
        for (key, vector), item in zip(batch.items(), items, strict=True):
            digest = digests[item.path]
            if isinstance(digest, OSError):
                checked[key] = TransientFailure(digest.strerror)
            elif vector_key(digest, item) != key:
                checked[key] = TransientFailure("it changed while it was being read")
            elif not isinstance(vector, str) and not np.isfinite(vector).all():
                checked[key] = TransientFailure(_OVERFLOW)
        return checked

    def _save(self, batch: Batch, positions_of: dict[str, list[int]], result: Embedded) -> None:
        """Stores the batch's vectors, and puts their rows and its failures in `result`."""
        if vectors := successes(batch):
            rows = self.store.add(list(vectors), np.stack(list(vectors.values())))
            for key, row in zip(vectors, rows, strict=True):
                result.rows[positions_of[key]] = row
            result.computed += len(vectors)
        for key in batch.keys() - vectors.keys():
            result.errors.update(dict.fromkeys(positions_of[key], str(batch[key])))
            if not isinstance(batch[key], TransientFailure):
                result.damaged.update(positions_of[key])

    def require(self, items: Sequence[Item]) -> Embedded:
        """Like `embed`, but an unreadable item is an error."""
        result = self.embed(items)
        for position, reason in result.errors.items():
            raise ImageError(items[position].path, reason)
        return result

    def rows_of(self, items: Sequence[Item], view: View = WHOLE) -> NDArray[np.int64]:
        """The stored row of each file's content in this view, or -1. Nothing is embedded."""
        digests = file_digests([item.path for item in items], self.cache)
        return self.store.rows([view_key(str(digest), view) for digest in digests])

    def images(self, items: Sequence[Item]) -> Vectors:
        while True:
            epoch = self.store.epoch
            rows, matrix = self.require(items).rows, self.store.matrix()
            if self.store.epoch == epoch:  # Otherwise pruning has renumbered the rows meanwhile.
                return matrix[rows]

    def texts(self, texts: Sequence[str], images: Vectors | None = None) -> Vectors:
        """One vector for each text. One that is too long is cut into pieces, which `pooled` combines."""
        texts = list(map(encodable, texts))
        # Only texts that fit are stored, so a stored one needs no tokenizer.
        stored = self._texts.rows([fingerprint(text) for text in texts]) >= 0
        groups = [[text] if known else self._pieces(text) for text, known in zip(texts, stored, strict=True)]
        vectors = self._short_texts([piece for group in groups for piece in group])
        if images is not None and texts:
            self._check_same_space(vectors, images)
        if len(vectors) == len(texts):
            return vectors
        self.chunked_texts += len([group for group in groups if len(group) > 1])
        ends = np.cumsum([len(group) for group in groups])
        return np.stack([pooled(pieces, images) for pieces in np.split(vectors, ends[:-1])])

    def _pieces(self, text: str) -> list[str]:
        if self.encoder.fits(text):
            return [text]
        return chunks(text, self.encoder.fits) or [""]

    def queries(self, queries: Sequence[Query], images: Vectors) -> Vectors:
        """Each query's vector, from an encoder with `whole_queries`. Several references are averaged."""
        for query in queries:
            refuse_steering(query)
        pairs = [(item, query.text) for query in queries if query.text.strip() for item in query.references]
        by_pair = dict(zip(pairs, self._pairs(pairs), strict=True))

        def vectors_of(query: Query) -> Vectors:
            if not query.references:
                return self.texts([query.text], images)
            if not query.text.strip():
                return self.images(query.references)
            return np.stack([by_pair[item, query.text] for item in query.references])

        vectors = unit(np.stack([vectors_of(query).mean(axis=0) for query in queries]))
        self._check_same_space(vectors, images)
        return vectors

    def _pairs(self, pairs: Sequence[tuple[Item, str]]) -> Vectors:
        keys = self.require([item for item, _ in pairs]).keys
        names = [fingerprint([key.decode(), text]) for key, (_, text) in zip(keys, pairs, strict=True)]

        def encode(batch: list[tuple[Item, str]]) -> Vectors:
            pictures = [load(item.path, item.view) for item, _ in batch]
            return self.encoder.encode_pairs(pictures, [text for _, text in batch])

        return self._cached_or_encoded(names, pairs, encode, self.encoder.batch_size)

    def _check_same_space(self, vectors: Vectors, images: Vectors) -> None:
        if vectors.shape[1] != images.shape[1]:
            raise SquareError(
                f"{self.encoder.info.name} gives {images.shape[1]} numbers for a picture and "
                f"{vectors.shape[1]} for a query; they must be in one space"
            )

    def _short_texts(self, texts: Sequence[str]) -> Vectors:
        """The vectors of texts that each fit the encoder."""
        keys = [fingerprint(text) for text in texts]
        size = max(64, self.encoder.batch_size)
        return self._cached_or_encoded(keys, texts, self.encoder.encode_texts, size)

    def _cached_or_encoded(
        self, keys: list[str], inputs: Sequence[Any], encode: Callable[[list[Any]], Vectors], size: int
    ) -> Vectors:
        """The vector under each key. Missing ones are encoded from `inputs`, `size` at a time."""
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
        """Also loads both towers now, so that the first search does not wait for them."""
        side = self.encoder.decode_side or 224
        self.encoder.encode_images([self.encoder.prepare(Image.new("RGB", (side, side)))])
        self.encoder.encode_texts(["a photo"])
        super().warm(vocabulary)

    def _short_texts(self, texts: Sequence[str]) -> Vectors:
        if 0 < len(texts) <= QUERY_TEXTS:
            return np.stack([self._text(text) for text in texts])
        return super()._short_texts(texts)


def refuse_steering(query: Query) -> None:
    """Raises if the query has a field that only a fusion can obey."""
    if query.avoid or query.keep is not None or query.borrowed:
        raise SquareError(
            'this encoder embeds a query whole; for avoid, keep or borrow, choose the fusion "default"'
        )


def vector_key(digest: str, item: Item) -> str:
    # A picture that is stored upright looks the same with and without `raw`, so it has one key for both.
    if item.view.raw and is_turned(item.path):
        digest += " raw"
    return view_key(digest, item.view)


def view_key(digest: str, view: View) -> str:
    return digest if view == WHOLE else fingerprint([digest, *view.identity])
