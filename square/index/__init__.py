"""Index a folder, and search it."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from square.assistant import Assistant
from square.catalogue.metadata import Source
from square.data import Vectors
from square.ebr.scored import Score
from square.encoders.own import EncoderLike
from square.errors import SquareError
from square.folder.updating import Summary
from square.gallery.exact import Gallery
from square.index.finder import FolderFinder
from square.index.hits import Hit, Hits
from square.index.options import IndexOptions
from square.index.searching import Searcher
from square.index.storage import IndexStorage
from square.parsing import Record, takes_fields
from square.query import FIELDS, SHARED_FIELDS
from square.sqaf.custom import FusionLike
from square.store.embedder import Embedder
from square.store.local import Compute, encode_files
from square.system.cache import cache_dir
from square.system.progress import OnProgress

__all__ = ["Hit", "Index"]


class Index:
    """A folder's vectors. Settings that are left out are those that it was last indexed with."""

    def __init__(
        self,
        folder: str | Path,
        *,
        encoder: EncoderLike | None = None,
        precision: str | None = None,
        exclude: Sequence[str] | None = None,
        cache: str | Path | None = None,
        task: str | None = None,
        regions: str | Sequence[str] | None = None,
        detector: str | None = None,
        videos: bool | None = None,
        every: float | None = None,
    ) -> None:
        self.folder = Path(folder).expanduser()
        self.cache = cache_dir(cache)
        parts = {"regions": regions, "detector": detector, "videos": videos, "every": every}
        self.options = IndexOptions(self.folder, self.cache, encoder, precision, exclude, task, parts)
        self.storage = IndexStorage(self.options)

    def update(
        self,
        on_progress: OnProgress = lambda done, total: None,
        *,
        compute: Compute = encode_files,
        remember: bool = True,
        metadata: Source = None,
        path_column: str | None = None,
        search: str | None = None,
        layout: str | Path | None = None,
    ) -> Summary:
        """Embeds what is new or changed. With `remember`, these settings become the folder's own.

        `metadata` is a product file, which every later update reads again if it changed. False drops it.
        `layout` is a TOML file that says how to read it. It is remembered until "auto" is given.
        `search` is "exact" or "approximate", and is remembered too.
        """
        return self.storage.update(on_progress, compute, remember, metadata, path_column, search, layout)

    def use_catalogue(
        self, metadata: Source, path_column: str | None = None, layout: str | Path | None = None
    ) -> Path | None:
        """Reads a product file as `update` does, and leaves the pictures for later. Gives the file's path."""
        return self.storage.use_catalogue(metadata, path_column, layout)

    @takes_fields(FIELDS)
    def search(
        self,
        image: Any = None,
        text: str | None = None,
        *,
        top: int = 10,
        fusion: FusionLike = None,
        assistant: Assistant | None = None,
        rerank: Score | None = None,
        topk: int | None = None,
        remember: bool = True,
        **fields: Any,
    ) -> Hits:
        """The best `top` pictures for a query. It searches the index as it is.

        `image` is the `reference`: a path, an id, a PIL image, bytes or a `Hit`, or a list of them. The best
        `topk` are reranked by the function `rerank`, or else by the assistant. Without `remember`, no vector
        of the text is stored.
        """
        finder = FolderFinder(self.storage.collection(remember), files_first=True)
        searcher = Searcher(top, fusion, assistant, rerank, topk)
        return searcher.search_one({"image": image, "text": text, **fields}, finder)

    @takes_fields(SHARED_FIELDS)
    def search_many(
        self,
        queries: Iterable[Record],
        *,
        top: int = 10,
        fusion: FusionLike = None,
        assistant: Assistant | None = None,
        rerank: Score | None = None,
        topk: int | None = None,
        remember: bool = True,
        **fields: Any,
    ) -> Iterator[Hits | SquareError]:
        """Each query's hits, or the reason that it has none. `fields` hold for all the queries."""
        finder = FolderFinder(self.storage.collection(remember))
        return Searcher(top, fusion, assistant, rerank, topk).search(queries, finder, fields)

    @property
    def embedder(self) -> Embedder:
        return self.options.embedder

    @property
    def gallery(self) -> Gallery:
        """What is indexed at this moment, even while an update runs."""
        return self.storage.gallery

    @property
    def ids(self) -> Sequence[str]:
        return self.gallery.ids

    @property
    def vectors(self) -> Vectors:
        """One unit vector for each of `ids`."""
        return self.gallery.vectors()

    @property
    def columns(self) -> list[str]:
        """The catalogue's columns; none without a catalogue."""
        table = self.storage.metadata.table()
        return list(table.columns) if table else []
