"""Index a folder, and search it."""

import os
import shutil
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from square import defaults, encoders, pipeline
from square.cache import cache_dir
from square.data import Caption, Item, Query, Vectors
from square.errors import SquareError
from square.files import fingerprint, locked, typed
from square.gallery import lance
from square.gallery.embedder import Embedder
from square.gallery.encoding import Compute, encode_files
from square.gallery.exact import Gallery, Mask
from square.gallery.folder import OnProgress, Summary, update_manifest
from square.gallery.manifest import Manifest
from square.gallery.metadata import Metadata, Source, file_version
from square.gallery.scan import scan
from square.gallery.settings import FolderSettings
from square.progress import log
from square.sqaf.custom import FusionLike, as_fusion
from square.sqaf.default import Default

if TYPE_CHECKING:
    from square.assistant import Assistant
    from square.catalogue.joined import Catalogue

Files = str | Path | Sequence[str | Path] | None


@dataclass(frozen=True)
class Hit:
    # The file's path inside the folder.
    id: str
    path: Path
    # The first pass's score. Reranking changes the order and not the scores.
    score: float
    # The named parts that add up to the score.
    terms: dict[str, float] = field(default_factory=dict)
    # The image's row of the catalogue: text, numbers, booleans and None. Empty if it has no row.
    columns: dict[str, Any] = field(default_factory=dict)


def make_query(
    image: Files = None, text: str | None = None, avoid: str | Sequence[str] = (), keep: float | None = None
) -> Query:
    paths = [image] if isinstance(image, str | Path) else image or []
    references = tuple(Item(str(path), Path(path).expanduser()) for path in paths)
    things = tuple(typed(thing) for thing in ([avoid] if isinstance(avoid, str) else avoid) if thing.strip())
    return Query("query", references, typed(text or ""), avoid=things, keep=keep)


class Index:
    """A folder's vectors. Settings that are left out are those that it was last indexed with."""

    def __init__(
        self,
        folder: str | Path,
        *,
        encoder: str | None = None,
        precision: str | None = None,
        exclude: Sequence[str] | None = None,
        cache: str | Path | None = None,
    ) -> None:
        self.folder = Path(folder).expanduser()
        self.cache = cache_dir(cache)
        self.settings = FolderSettings(self.folder, self.cache)
        if not self.folder.is_dir() and not self.settings.saved:
            raise SquareError(f"{self.folder} is not a folder")
        self.exclude = list(self.settings.get("exclude", []) if exclude is None else exclude)
        self._encoder = encoder or self.settings.get("encoder", defaults.ENCODER)
        self._precision = precision
        self._opened: tuple[Any, Gallery] | None = None
        self._opening = threading.Lock()
        self._metadata = Metadata(self.settings, self.cache)

    @cached_property
    def embedder(self) -> Embedder:
        encoder = encoders.load_encoder(
            self._encoder, self._precision or self._known(self._encoder), self.cache
        )
        # Under another spelling of its name, the encoder may have an index of its own precision.
        if not self._precision and (known := self._known(encoder.info.name)) not in (
            "fast",
            encoder.info.precision,
        ):
            encoder = encoders.load_encoder(self._encoder, known, self.cache)
        return Embedder(encoder, self.cache)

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

        `metadata` is a CSV file, which every later update reads again if it changed. False drops it.
        `search` is "exact" or "approximate", and is remembered too.
        """
        if search not in (None, "exact", "approximate"):
            raise SquareError(f"unknown search {search}; choose exact or approximate")

        def busy() -> None:
            log.warning(f"Waiting for another square to finish indexing {self.folder}.")

        name, precision = self.embedder.encoder.info.name, self.embedder.encoder.info.precision
        known = self.settings.get("precisions", {})
        with locked(self.manifest_path.with_suffix(".lock"), busy):
            if remember or not self.settings.saved:
                self.settings.save(
                    encoder=self._encoder if "@" in self._encoder else name,
                    exclude=self.exclude,
                    precisions={**known, name: precision},
                )
            else:
                self.settings.save(precisions={name: precision, **known})
            # First, so that a mistake in it does not wait for the images.
            csv = self._metadata.update(metadata, path_column, lambda: scan(self.folder, self.exclude).names)
            if approximate := (search or self.settings.get("search")) == "approximate":
                lance.require()
            else:
                shutil.rmtree(self._lance_folder, ignore_errors=True)
            if search:
                self.settings.save(search=search)
            summary = update_manifest(
                self.folder, self.manifest_path, self.exclude, self.embedder, compute, on_progress
            )
            if approximate:
                lance.update(self.gallery, self._lance_folder)
        if summary.embedded:
            self.settings.save(landmarks=self._landmarks())
            # Done now, so that the first search does not have to.
            self.embedder.texts(Default().vocabulary())
        return self._metadata.counted(summary, csv, self.gallery) if csv else summary

    @property
    def gallery(self) -> Gallery:
        """What is indexed at this moment, even while an update runs."""
        with self._opening:
            version = file_version(self.manifest_path), file_version(self._lance_folder / lance.STATE)
            if self._opened is None or self._opened[0] != version:
                manifest = Manifest.read(self.manifest_path)
                ready = manifest.rows >= 0
                ids = manifest.names if ready.all() else [manifest.names[p] for p in np.flatnonzero(ready)]
                matrix = self.embedder.store.matrix()
                gallery = Gallery(ids, matrix, manifest.rows[ready], manifest.keys[ready])
                self._opened = (
                    version,
                    lance.LanceGallery(gallery, self._lance_folder) if version[1] else gallery,
                )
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
        if not (where and where.strip()) and not group_by:
            return
        if (table := self._metadata.table()) is None:
            raise SquareError(
                "filtering and grouping need a catalogue; add one with `square index --metadata FILE`"
            )
        if where and where.strip():
            table.matches(where)
        if group_by:
            table.groups(group_by)

    @property
    def ids(self) -> Sequence[str]:
        return self.gallery.ids

    @property
    def vectors(self) -> Vectors:
        """One unit vector for each of `ids`."""
        return self.gallery.vectors()

    def search(
        self,
        image: Files = None,
        text: str | None = None,
        *,
        top: int = 10,
        avoid: str | Sequence[str] = (),
        keep: float | None = None,
        fusion: FusionLike = None,
        assistant: "Assistant | None" = None,
        where: str | None = None,
        group_by: str | None = None,
    ) -> list[Hit]:
        """The best `top` images for a reference, a text or both. It searches the index as it is."""
        query = make_query(image, text, avoid, keep)
        if assistant is None:
            return self.rank(query, top=top, fusion=fusion, where=where, group_by=group_by)
        self.check(where, group_by)
        written = assistant.caption(query)
        depth = max(top, assistant.topk or 0)
        hits = self.rank(query, written, top=depth, fusion=fusion, where=where, group_by=group_by)
        return assistant.rerank(query, written, hits)[:top]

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
    ) -> list[Hit]:
        """The first pass alone, within the subfolder `under` and the rows that meet `where`.

        `group_by` names a column: each of its values gives one hit, and a reference's own gives none.
        """
        if top < 1:
            raise SquareError(f"--top must be at least 1, not {top}")
        gallery = self.gallery
        if not len(gallery):
            raise SquareError(f"nothing in {self.folder} is indexed yet; run `square index` on it")
        self.check(where, group_by)
        catalogue, mask = self.catalogue(gallery), _under(gallery, under)
        if catalogue and where and where.strip():
            mask = catalogue.mask(where) if mask is None else mask & catalogue.mask(where)
        (scorer,) = pipeline.fuse(
            [query], {query.id: written}, as_fusion(fusion), self.embedder, gallery.sample
        )
        # A reference is not its own result, under any name.
        own = np.isin(gallery.rows, self.embedder.require(query.references).rows)
        if catalogue and group_by:
            from square.catalogue.joined import best_of_each

            groups = catalogue.groups(group_by)
            others = ~np.isin(groups, groups[own])
            mask = others if mask is None else mask & others
            positions, scores = best_of_each(gallery, scorer, top, mask, groups)
        else:
            positions, scores = next(gallery.search([scorer], top + int(own.sum()), mask))
            kept = np.flatnonzero(~own[positions])[:top]
            positions, scores = positions[kept], scores[kept]
        terms = scorer.explain(gallery.vectors(positions))
        records = catalogue.records(positions) if catalogue else [{} for _ in positions]
        return [
            Hit(
                name, self.folder / name, float(scores[n]), {k: float(v[n]) for k, v in terms.items()}, record
            )
            for n, (name, record) in enumerate(zip((gallery.ids[p] for p in positions), records, strict=True))
        ]

    def _landmarks(self) -> dict[str, int]:
        ids = self.ids[:: max(1, len(self.ids) // 8)]
        return {name: os.path.getsize(self.folder / name) for name in ids if (self.folder / name).exists()}


def _under(gallery: Gallery, subfolder: str) -> Mask | None:
    prefix = subfolder.strip("/") + "/"
    return np.array([name.startswith(prefix) for name in gallery.ids]) if subfolder.strip("/") else None
