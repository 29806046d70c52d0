"""A folder's files in the cache: its manifest, its approximate index and its catalogue."""

import shutil
import threading
from collections.abc import Hashable
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from square.catalogue.metadata import Metadata, Source, file_version
from square.catalogue.selection import Selection
from square.errors import DamagedFile, SquareError
from square.folder.manifest import Manifest
from square.folder.scan import scan
from square.folder.updating import OnProgress, Summary, update_manifest
from square.gallery import approximate
from square.gallery.exact import Gallery
from square.index.collection import FolderCollection
from square.index.options import IndexOptions
from square.item import WHOLE
from square.sqaf.default import Default
from square.store.local import Compute
from square.system.files import fingerprint, locked
from square.system.progress import log, plural

# This many files' names and sizes are remembered, by which a folder is known again once it has moved.
LANDMARKS = 8


class IndexStorage:
    def __init__(self, options: IndexOptions) -> None:
        self.options, self.settings = options, options.settings
        self.metadata = Metadata(self.settings, options.cache)
        self._lock = threading.Lock()
        # What `_load` last read, and the version of the files that it read it from.
        self._version: Hashable = None
        self._gallery: Gallery
        self._selection: Selection
        self._view = WHOLE

    @cached_property
    def manifest_path(self) -> Path:
        # Beside the vectors whose rows it names, so that the two are only ever deleted together.
        vectors = self.options.embedder.store.folder.parent
        return vectors / "folders" / f"{fingerprint(self.settings.folder)}.npz"

    @property
    def _approximate_folder(self) -> Path:
        return self.manifest_path.with_suffix(".approximate")

    def update(
        self,
        on_progress: OnProgress,
        compute: Compute,
        remember: bool,
        metadata: Source,
        path_column: str | None,
        search: str | None,
        layout: str | Path | None = None,
    ) -> Summary:
        """Does the work of `Index.update`."""
        options = self.options
        if search not in (None, "exact", "approximate"):
            raise SquareError(f"unknown search {search}; choose exact or approximate")
        waiting = f"Waiting for another square to finish indexing {options.folder}."
        with locked(self.manifest_path.with_suffix(".lock"), lambda: log.warning(waiting)):
            self.settings.reload()
            options.save(remember)
            # First, so that a mistake in it does not wait for the images.
            product_file = self.use_catalogue(metadata, path_column, layout)
            is_approximate = (search or self.settings.get("search")) == "approximate"
            if is_approximate:
                approximate.require()
            else:
                shutil.rmtree(self._approximate_folder, ignore_errors=True)
            if search:
                self.settings.save(search=search)
            summary = self._update_manifest(compute, on_progress)
            if is_approximate:
                approximate.update(self.gallery, self._approximate_folder)
        if summary.embedded or not self.settings.get("landmarks"):
            self.settings.save(landmarks=self._landmarks())
        if summary.embedded:
            options.embedder.warm(Default.vocabulary())
        return self.metadata.counted(summary, product_file, self.gallery) if product_file else summary

    def use_catalogue(
        self, metadata: Source, path_column: str | None, layout: str | Path | None = None
    ) -> Path | None:
        folder, exclude = self.options.folder, self.options.exclude
        return self.metadata.update(metadata, path_column, lambda: scan(folder, exclude).names, layout)

    def _update_manifest(self, compute: Compute, on_progress: OnProgress) -> Summary:
        options = self.options
        update = partial(
            update_manifest, options.folder, self.manifest_path, options.exclude, options.embedder
        )
        try:
            return update(compute, on_progress, options.view)
        except DamagedFile:  # It was found midway, and has been cleared.
            return update(compute, on_progress, options.view)

    def _landmarks(self) -> dict[str, int]:
        collection = self.collection()
        ids = collection.gallery.ids
        items = map(collection.item, ids[:: max(1, len(ids) // LANDMARKS)])
        return {item.id: item.path.stat().st_size for item in items if item.path.exists()}

    @property
    def gallery(self) -> Gallery:
        with self._lock:
            self._load()
            return self._gallery

    def collection(self, remember: bool = True) -> FolderCollection:
        """What is indexed at this moment. Without `remember`, no vector of a query's text is stored."""
        options = self.options
        embedder = options.embedder if remember else options.embedder.without_text_cache()
        with self._lock:
            self._load()
            gallery, catalogue = self._gallery, self.metadata.joined(self._gallery)
            if self._selection.catalogue is not catalogue:
                self._selection = Selection(gallery.ids, self._selection.facts, catalogue)
            return FolderCollection(
                options.folder, self._view, options.task, embedder, gallery, self._selection
            )

    def _load(self) -> None:
        """Reads the manifest again if it, the approximate index or the vectors have changed."""
        store = self.options.embedder.store
        approximate_version = file_version(self._approximate_folder / approximate.STATE)
        version = file_version(self.manifest_path), approximate_version, store.epoch
        if version == self._version:
            return
        manifest = Manifest.read(self.manifest_path)
        embedded = manifest.embedded
        rows_moved = manifest.align(store)
        if lost := embedded - manifest.embedded:
            log.warning(
                f"The cache has lost the vectors of {plural(lost, 'picture')}, which no search can "
                "find until `square index` has run."
            )
        ready = manifest.rows >= 0
        ids = manifest.names if ready.all() else [manifest.names[at] for at in np.flatnonzero(ready)]
        self._gallery = Gallery(ids, store.matrix(), manifest.rows[ready], manifest.keys[ready])
        if approximate_version and not rows_moved:
            self._gallery = approximate.LanceGallery(self._gallery, self._approximate_folder)
        self._selection = Selection(ids, manifest.facts[ready], None)
        self._view, self._version = manifest.view, version
