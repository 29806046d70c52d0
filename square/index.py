"""Index a folder, and search it."""

import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from square import defaults, encoders, pipeline
from square.cache import cache_dir
from square.data import Caption, Item, Query, Vectors
from square.errors import SquareError
from square.files import fingerprint, locked
from square.gallery.embedder import Embedder
from square.gallery.encoding import Compute, encode_files
from square.gallery.exact import Gallery, Mask
from square.gallery.folder import OnProgress, Summary, update_manifest
from square.gallery.manifest import Manifest
from square.gallery.scan import scan
from square.gallery.settings import FolderSettings
from square.progress import log, plural
from square.sqaf.custom import FusionLike, as_fusion
from square.sqaf.default import Default

if TYPE_CHECKING:
    from square.assistant import Assistant
    from square.catalogue.joined import Catalogue
    from square.catalogue.table import Table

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


@dataclass(frozen=True)
class CatalogueSummary(Summary):
    rows: int
    rows_without_image: int
    images_without_row: int

    def __str__(self) -> str:
        return (
            f"{super().__str__()} Catalogue: {plural(self.rows, 'row')}, {self.rows_without_image:,} with no"
            f" image; {plural(self.images_without_row, 'image')} with no row."
        )


def make_query(
    image: Files = None, text: str | None = None, avoid: str | Sequence[str] = (), keep: float | None = None
) -> Query:
    paths = [image] if isinstance(image, str | Path) else image or []
    references = tuple(Item(str(path), Path(path).expanduser()) for path in paths)
    things = tuple(thing for thing in ([avoid] if isinstance(avoid, str) else avoid) if thing.strip())
    return Query("query", references, text or "", avoid=things, keep=keep)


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
        self._catalogue_path = self.cache / "catalogues" / f"{fingerprint(self.settings.folder)}.parquet"
        self._loaded: tuple[Any, Table] | None = None
        self._joined: tuple[Gallery, Catalogue] | None = None
        # Threads that search at once open each of these once.
        self._opening = threading.RLock()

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

    def update(
        self,
        on_progress: OnProgress = lambda done, total: None,
        *,
        compute: Compute = encode_files,
        remember: bool = True,
        metadata: str | Path | Literal[False] | None = None,
        path_column: str | None = None,
    ) -> Summary:
        """Embeds what is new or changed. With `remember`, these settings become the folder's own.

        `metadata` is a CSV file, which every later update reads again if it changed. False drops it.
        """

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
            csv = self._update_catalogue(metadata, path_column)
            summary = update_manifest(
                self.folder, self.manifest_path, self.exclude, self.embedder, compute, on_progress
            )
        if summary.embedded:
            self.settings.save(landmarks=self._landmarks())
            # Done now, so that the first search does not have to.
            self.embedder.texts(Default().vocabulary())
        if csv and (catalogue := self._catalogue(self.gallery)):
            if catalogue.conflict:
                raise SquareError(f"{csv}, {catalogue.conflict}")
            counts = catalogue.table.count, *catalogue.unmatched
            return CatalogueSummary(*vars(summary).values(), *counts)
        return summary

    def _update_catalogue(
        self, metadata: str | Path | Literal[False] | None, path_column: str | None
    ) -> Path | None:
        if metadata is False:
            self._catalogue_path.unlink(missing_ok=True)
            self.settings.save(catalogue=None)
            metadata = None
        if metadata is None and not path_column and not self.settings.get("catalogue"):
            return None
        from square.catalogue.source import refresh

        return refresh(
            self.settings,
            self._catalogue_path,
            metadata,
            path_column,
            lambda: scan(self.folder, self.exclude).names,
        )

    @property
    def gallery(self) -> Gallery:
        """What is indexed at this moment, even while an update runs."""
        with self._opening:
            version = _version(self.manifest_path)
            if self._opened is None or self._opened[0] != version:
                manifest = Manifest.read(self.manifest_path)
                ready = manifest.rows >= 0
                ids = manifest.names if ready.all() else [manifest.names[p] for p in np.flatnonzero(ready)]
                matrix = self.embedder.store.matrix()
                self._opened = version, Gallery(ids, matrix, manifest.rows[ready], manifest.keys[ready])
            return self._opened[1]

    @property
    def columns(self) -> list[str]:
        """The catalogue's columns; none without a catalogue."""
        table = self._table()
        return list(table.columns) if table else []

    def _table(self) -> "Table | None":
        with self._opening:
            if (version := _version(self._catalogue_path)) is None:
                return None
            if self._loaded is None or self._loaded[0] != version:
                from square.catalogue.table import Table

                self._loaded = version, Table(self._catalogue_path)
            return self._loaded[1]

    def _catalogue(self, gallery: Gallery) -> "Catalogue | None":
        with self._opening:
            if (table := self._table()) is None:
                return None
            if self._joined is None or self._joined[0] is not gallery or self._joined[1].table is not table:
                from square.catalogue.joined import Catalogue

                self._joined = gallery, Catalogue(table, gallery.ids)
            return self._joined[1]

    def check(self, where: str | None = None, group_by: str | None = None) -> None:
        """Raises what a search would about these two, so that no MLLM is asked in vain."""
        if not (where and where.strip()) and not group_by:
            return
        if (table := self._table()) is None:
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
        catalogue, mask = self._catalogue(gallery), _under(gallery, under)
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


def _version(path: Path) -> tuple[int, int, int] | None:
    """Changes whenever the file is replaced."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
