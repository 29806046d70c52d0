"""Index a folder, and search it."""

import os
import shutil
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from more_itertools import chunked, map_reduce

from square import defaults, pipeline
from square.assistant import Assistant
from square.catalogue.metadata import Metadata, Source, file_version
from square.catalogue.selection import Selection
from square.data import Vectors
from square.ebr.scored import Score
from square.encoders.own import EncoderLike, OwnEncoder
from square.errors import DamagedFile, SquareError
from square.folder.collection import FolderCollection, subfolder_mask
from square.folder.excluding import anchored
from square.folder.facts import Facts
from square.folder.hits import Hit, Hits
from square.folder.manifest import Manifest
from square.folder.references import Files, Pictures, make_query
from square.folder.requests import Products, Request, both, checked
from square.folder.scan import scan
from square.folder.settings import FolderSettings
from square.folder.updating import OnProgress, Summary, update_manifest
from square.gallery import approximate
from square.gallery.exact import Gallery
from square.item import Box
from square.query import Caption, Query
from square.searching import Stages
from square.sqaf.custom import FusionLike
from square.sqaf.default import Default
from square.store import open_embedder
from square.store.embedder import Embedder
from square.store.local import Compute, encode_files
from square.system.cache import cache_dir
from square.system.files import fingerprint, locked
from square.system.progress import log, plural

if TYPE_CHECKING:
    from square.catalogue.lookup import Catalogue

__all__ = ["Files", "Hit", "Index", "make_query"]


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
    ) -> None:
        self.folder = Path(folder).expanduser()
        self.cache = cache_dir(cache)
        self.settings = FolderSettings(self.folder, self.cache)
        if not self.folder.is_dir() and not self.settings.saved:
            raise SquareError(f"{self.folder} is not a folder")
        self.exclude: list[str] = list(self.settings.get("exclude", []))
        self._follows_settings = exclude is None
        if exclude is not None:
            patterns = [exclude] if isinstance(exclude, str) else exclude
            self.exclude = [anchored(pattern, self.folder) for pattern in patterns if pattern]
        self._encoder = self.settings.get("encoder", defaults.ENCODER) if encoder in (None, "") else encoder
        self._precision = precision
        self._opened: tuple[Any, tuple[Gallery, Facts]] | None = None
        self._selected: Selection | None = None
        self._opening = threading.Lock()
        self._metadata = Metadata(self.settings, self.cache)

    def reload_settings(self) -> None:
        """Takes up the exclusions and the catalogue that another `square index` has been given since."""
        before = self.settings.get("exclude", [])
        self.settings.reload()
        if self._follows_settings and self.settings.get("exclude", []) != before:
            self.exclude = list(self.settings.get("exclude"))

    @cached_property
    def embedder(self) -> Embedder:
        def opened(precision: str) -> Embedder:
            return open_embedder(self._encoder, precision, self.cache, self.folder)

        embedder = opened(self._precision or self._known(str(self._encoder)))
        info = embedder.encoder.info
        # Under another spelling of its name, the encoder may have an index of its own precision.
        if not self._precision and (known := self._known(info.name)) not in ("fast", info.precision):
            return opened(known)
        return embedder

    def _known(self, encoder: str) -> str:
        return str(self.settings.get("precisions", {}).get(encoder, "fast"))

    @cached_property
    def manifest_path(self) -> Path:
        # Beside the vectors whose rows it names, so that the two are only ever deleted together.
        return self.embedder.store.folder.parent / "folders" / f"{fingerprint(self.settings.folder)}.npz"

    @property
    def _lance_folder(self) -> Path:
        return self.manifest_path.with_suffix(".approximate")

    def update(
        self,
        on_progress: OnProgress = lambda done, total: None,
        *,
        compute: Compute = encode_files,
        remember: bool = True,
        metadata: Source = None,
        path_column: str | None = None,
        search: str | None = None,
    ) -> Summary:
        """Embeds what is new or changed. With `remember`, these settings become the folder's own.

        `metadata` is a product file, which every later update reads again if it changed. False drops it.
        `search` is "exact" or "approximate", and is remembered too.
        """
        if search not in (None, "exact", "approximate"):
            raise SquareError(f"unknown search {search}; choose exact or approximate")

        def busy() -> None:
            log.warning(f"Waiting for another square to finish indexing {self.folder}.")

        with locked(self.manifest_path.with_suffix(".lock"), busy):
            self.reload_settings()
            self._save_settings(remember)
            # First, so that a mistake in it does not wait for the images.
            csv = self.use_catalogue(metadata, path_column)
            if large := (search or self.settings.get("search")) == "approximate":
                approximate.require()
            else:
                shutil.rmtree(self._lance_folder, ignore_errors=True)
            if search:
                self.settings.save(search=search)
            work = self.folder, self.manifest_path, self.exclude, self.embedder, compute, on_progress
            try:
                summary = update_manifest(*work)
            except DamagedFile:  # It was found midway, and has been cleared.
                summary = update_manifest(*work)
            if large:
                approximate.update(self.gallery, self._lance_folder)
        if summary.embedded:
            self.settings.save(landmarks=self._landmarks())
            self.embedder.warm(Default.vocabulary())
        return self._metadata.counted(summary, csv, self.gallery) if csv else summary

    def use_catalogue(self, metadata: Source, path_column: str | None = None) -> Path | None:
        """Reads a product file as `update` does, and leaves the pictures for later. Gives the file's path."""
        return self._metadata.update(metadata, path_column, lambda: scan(self.folder, self.exclude).names)

    def _save_settings(self, remember: bool) -> None:
        encoder, known = self.embedder.encoder, self.settings.get("precisions", {})
        name, precision = encoder.info.name, encoder.info.precision
        remember = remember or not self.settings.saved
        changes: dict[str, Any] = {"exclude": self.exclude} if remember else {}
        # A user's own encoder cannot be loaded by its name, so the folder keeps the one that it had.
        if isinstance(self._encoder, str) and not isinstance(encoder, OwnEncoder):
            changes["precisions"] = known | {name: precision} if remember else {name: precision} | known
            if remember:
                changes["encoder"] = self._encoder if "@" in self._encoder else name
        self.settings.save(**changes)

    @property
    def gallery(self) -> Gallery:
        """What is indexed at this moment, even while an update runs."""
        return self._state()[0]

    def _state(self) -> tuple[Gallery, Facts]:
        with self._opening:
            store, table = self.embedder.store, file_version(self._lance_folder / approximate.STATE)
            version = file_version(self.manifest_path), table, store.epoch
            if self._opened is None or self._opened[0] != version:
                manifest = Manifest.read(self.manifest_path)
                held = int((manifest.rows >= 0).sum())
                moved = manifest.align(store)
                ready = manifest.rows >= 0
                if lost := held - int(ready.sum()):
                    log.warning(
                        f"The cache has lost the vectors of {plural(lost, 'picture')}, which no search can "
                        "find until `square index` has run."
                    )
                ids = manifest.names if ready.all() else [manifest.names[p] for p in np.flatnonzero(ready)]
                gallery = Gallery(ids, store.matrix(), manifest.rows[ready], manifest.keys[ready])
                if table and not moved:
                    gallery = approximate.LanceGallery(gallery, self._lance_folder)
                self._opened = version, (gallery, manifest.facts[ready])
            return self._opened[1]

    @property
    def columns(self) -> list[str]:
        """The catalogue's columns; none without a catalogue."""
        table = self._metadata.table()
        return list(table.columns) if table else []

    def catalogue(self, gallery: Gallery) -> "Catalogue | None":
        """The catalogue by this gallery's positions."""
        return self._metadata.joined(gallery)

    def check(self, where: str | None = None, group_by: str | None = None) -> None:
        """Raises what a search would about these two, so that no MLLM is asked in vain."""
        self.collection("", where, group_by)

    @property
    def ids(self) -> Sequence[str]:
        return self.gallery.ids

    @property
    def vectors(self) -> Vectors:
        """One unit vector for each of `ids`."""
        return self.gallery.vectors()

    def collection(
        self, under: str = "", where: str | None = None, group_by: str | None = None, remember: bool = True
    ) -> FolderCollection:
        """What a search with these options looks through. Later updates do not change it."""
        gallery, facts = self._state()
        selection, where = self._selection(gallery, facts), both(where)
        mask = subfolder_mask(gallery, under)
        if where:
            mask = selection.mask(where) if mask is None else mask & selection.mask(where)
        return FolderCollection(
            self.folder,
            self.embedder if remember else self.embedder.without_text_cache(),
            gallery,
            mask,
            selection.groups(group_by, where) if group_by else None,
            facts,
            partial(selection.records, where=where),
            selection.named(where),
        )

    def _selection(self, gallery: Gallery, facts: Facts) -> Selection:
        known, catalogue = self._selected, self.catalogue(gallery)
        if known is None or known.facts is not facts or known.catalogue is not catalogue:
            known = self._selected = Selection(gallery.ids, facts, catalogue)
        return known

    def search(
        self,
        image: Pictures = None,
        text: str | None = None,
        *,
        top: int = 10,
        avoid: str | Sequence[str] = (),
        keep: float | None = None,
        fusion: FusionLike = None,
        assistant: Assistant | None = None,
        caption: Caption | Literal[False] | None = None,
        rerank: Score | None = None,
        topk: int = defaults.TOPK,
        under: str = "",
        where: str | None = None,
        group_by: str | None = None,
        remember: bool = True,
        box: Box | Sequence[Box | str | None] | None = None,
        like: Pictures = None,
        unlike: Pictures = None,
        distinct: bool = False,
        strict: bool = False,
        product: str | Sequence[str] = (),
        exclude: str | Sequence[str] = (),
    ) -> Hits:
        """The best `top` images for a reference, a text or both. It searches the index as it is.

        `caption` takes the place of the assistant's, and False goes without one. `rerank` takes the place of
        its reranking, for the best `topk`. Without `remember`, no vector of the text is stored. `exclude`
        holds ids of pictures or products. The other options are those of `square search`.
        """
        collection = self.collection(under, where, group_by, remember)
        request = Request(image, text, avoid, keep, box, like, unlike, product, exclude)
        stages = Stages(top, fusion, assistant, caption, rerank, topk, distinct, strict)
        return next(stages.search([request.query(collection, self._products(collection))], collection))

    def search_many(
        self,
        queries: Iterable[Mapping[str, Any]],
        *,
        under: str = "",
        where: str | None = None,
        group_by: str | None = None,
        remember: bool = True,
        **stages: Any,
    ) -> Iterator[Hits | SquareError]:
        """Each query's hits, or the reason that it has none. A query is like a line of `--queries`.

        It takes `top`, `fusion`, `assistant`, `rerank`, `topk`, `distinct` and `strict` as `search` does.
        """
        chosen = Stages(**stages)
        self.check(where, group_by)
        for batch in chunked(enumerate(map(checked, queries)), pipeline.BATCH):
            answers: dict[int, Hits | SquareError] = {}
            for own, records in map_reduce(batch, lambda pair: pair[1].get("where"), None, dict).items():
                try:
                    collection = self.collection(under, both(where, own), group_by, remember)
                except SquareError as error:
                    answers |= dict.fromkeys(records, error)
                    continue
                answers |= chosen.answer(records, collection, self._products(collection))
            yield from (answers[number] for number, _ in batch)

    def rank(
        self,
        query: Query,
        written: Caption | None = None,
        *,
        top: int = 10,
        fusion: FusionLike = None,
        under: str = "",
        where: str | None = None,
        group_by: str | None = None,
    ) -> Hits:
        """The first pass alone, for a `Query` that is ready."""
        return next(
            Stages(top, fusion, caption=written).search([query], self.collection(under, where, group_by))
        )

    def query(self, request: Request) -> Query:
        collection = self.collection()
        return request.query(collection, self._products(collection))

    def _products(self, collection: FolderCollection) -> Products:
        catalogue = self.catalogue(collection.gallery)
        return catalogue.pictures if catalogue else lambda name, whole: None

    def _landmarks(self) -> dict[str, int]:
        ids = self.ids[:: max(1, len(self.ids) // 8)]
        return {name: os.path.getsize(self.folder / name) for name in ids if (self.folder / name).exists()}
