"""Index a folder, and search it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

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
from square.gallery.settings import FolderSettings
from square.progress import log
from square.sqaf.custom import FusionLike, as_fusion
from square.sqaf.default import Default

if TYPE_CHECKING:
    from square.assistant import Assistant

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
    ) -> Summary:
        """Embeds what is new or changed. With `remember`, these settings become the folder's own."""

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
            summary = update_manifest(
                self.folder, self.manifest_path, self.exclude, self.embedder, compute, on_progress
            )
        if summary.embedded:
            self.settings.save(landmarks=self._landmarks())
            # Done now, so that the first search does not have to.
            self.embedder.texts(Default().vocabulary())
        return summary

    @property
    def gallery(self) -> Gallery:
        """What is indexed at this moment, even while an update runs."""
        status = self.manifest_path.stat() if self.manifest_path.exists() else None
        version = status and (status.st_ino, status.st_mtime_ns, status.st_size)
        opened = self._opened
        if opened is None or opened[0] != version:
            manifest = Manifest.read(self.manifest_path)
            ready = manifest.rows >= 0
            ids = manifest.names if ready.all() else [manifest.names[p] for p in np.flatnonzero(ready)]
            gallery = Gallery(ids, self.embedder.store.matrix(), manifest.rows[ready], manifest.keys[ready])
            opened = self._opened = version, gallery
        return opened[1]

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
    ) -> list[Hit]:
        """The best `top` images for a reference, a text or both. It searches the index as it is."""
        query = make_query(image, text, avoid, keep)
        if assistant is None:
            return self.rank(query, top=top, fusion=fusion)
        written = assistant.caption(query)
        hits = self.rank(query, written, top=max(top, assistant.topk or 0), fusion=fusion)
        return assistant.rerank(query, written, hits)[:top]

    def rank(
        self,
        query: Query,
        written: Caption | None = None,
        *,
        top: int = 10,
        fusion: FusionLike = None,
        under: str = "",
    ) -> list[Hit]:
        """The first pass alone, within the subfolder `under`."""
        if top < 1:
            raise SquareError(f"--top must be at least 1, not {top}")
        gallery = self.gallery
        if not len(gallery):
            raise SquareError(f"nothing in {self.folder} is indexed yet; run `square index` on it")
        (scorer,) = pipeline.fuse(
            [query], {query.id: written}, as_fusion(fusion), self.embedder, gallery.sample
        )
        # A reference is not its own result, under any name.
        own = self.embedder.require(query.references).rows
        query = replace(
            query, exclude=frozenset(gallery.ids[p] for p in np.flatnonzero(np.isin(gallery.rows, own)))
        )
        positions, scores = next(
            gallery.search([scorer], top + len(query.exclude), self._mask(gallery, under))
        )
        terms = scorer.explain(gallery.vectors(positions))
        return [
            Hit(name, self.folder / name, float(scores[n]), {k: float(v[n]) for k, v in terms.items()})
            for n, position in enumerate(positions)
            if (name := gallery.ids[position]) not in query.exclude
        ][:top]

    def _mask(self, gallery: Gallery, under: str) -> Mask | None:
        prefix = under.strip("/") + "/"
        return np.array([name.startswith(prefix) for name in gallery.ids]) if under.strip("/") else None

    def _landmarks(self) -> dict[str, int]:
        ids = self.ids[:: max(1, len(self.ids) // 8)]
        return {name: os.path.getsize(self.folder / name) for name in ids if (self.folder / name).exists()}
