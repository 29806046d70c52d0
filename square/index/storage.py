"""A folder's files in the cache: its manifest, its parts, its approximate index and its catalogue."""

import shutil
import threading
from functools import cached_property
from pathlib import Path

import numpy as np

from square.catalogue.metadata import Metadata, Source, file_version
from square.catalogue.selection import Selection
from square.errors import DamagedFile, SquareError
from square.folder.manifest import Manifest
from square.folder.parts import PartUpdate, table_path
from square.folder.raw_files import shared_facts
from square.folder.updating import Summary, update_manifest
from square.gallery import approximate
from square.gallery.exact import Gallery
from square.index.collection import FolderCollection
from square.index.options import IndexOptions
from square.item import WHOLE
from square.regions.layers import Layers
from square.regions.people import People
from square.regions.table import PartTable
from square.sqaf.default import Default
from square.store.local import Compute
from square.system.files import fingerprint, locked
from square.system.progress import OnProgress, log, plural

# This many files' names and sizes are remembered, by which a folder is known again once it has moved.
LANDMARKS = 8


class IndexStorage:
    def __init__(self, options: IndexOptions) -> None:
        self.options, self.settings = options, options.settings
        self.metadata = Metadata(self.settings, options.cache)
        self._lock = threading.Lock()
        # What `_load` last read, and the version of the files that it read it from.
        self._version: object = None
        self._gallery: Gallery
        self._layers: Layers
        self._selection: Selection
        self._view = WHOLE

    @cached_property
    def manifest_path(self) -> Path:
        # Beside the vectors whose rows it names, so that the two are only ever deleted together.
        vectors = self.options.embedder.store.folder.parent
        return vectors / "folders" / f"{fingerprint(self.settings.folder)}.npz"

    def _approximate_folder(self, layer: str = "pictures") -> Path:
        folder = self.manifest_path.with_suffix(".approximate")
        return folder if layer == "pictures" else folder / layer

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
                shutil.rmtree(self._approximate_folder(), ignore_errors=True)
            if search:
                self.settings.save(search=search)
            try:
                summary = self._embed(compute, on_progress)
            except DamagedFile:  # It was found midway, and has been cleared.
                summary = self._embed(compute, on_progress)
            if is_approximate:
                self._update_approximate()
        if summary.embedded or not self.settings.get("landmarks"):
            self.settings.save(landmarks=self._landmarks())
        if summary.embedded:
            options.embedder.warm(Default.vocabulary())
        return self.metadata.counted(summary, product_file, self.gallery) if product_file else summary

    def use_catalogue(
        self, metadata: Source, path_column: str | None, layout: str | Path | None = None
    ) -> Path | None:
        return self.metadata.update(metadata, path_column, lambda: self.options.scan().names, layout)

    def _embed(self, compute: Compute, on_progress: OnProgress) -> Summary:
        """Embeds the files, and then their regions and frames."""
        options, path = self.options, self.manifest_path
        folder, embedder, parts = options.folder, options.embedder, options.parts
        summary = update_manifest(
            folder, path, options.exclude, embedder, compute, on_progress, options.view, parts.videos
        )
        if not parts:
            table_path(path).unlink(missing_ok=True)
            return summary
        people = options.people or People(parts.detector, options.cache)
        return PartUpdate(folder, path, parts, people, embedder, compute, on_progress).run(summary)

    def _update_approximate(self) -> None:
        layers = self.collection().layers
        approximate.update(layers.pictures.gallery, self._approximate_folder())
        if layers.people:
            approximate.update(layers.people.gallery, self._approximate_folder("people"))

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

    def collection(self, remember: bool = True, places: bool = True) -> FolderCollection:
        """What is indexed at this moment.

        Without `remember`, no vector of a query's text is stored. Without `places`, no result or filter tells
        where a photo was taken.
        """
        options = self.options
        embedder = options.embedder if remember else options.embedder.without_text_cache()
        with self._lock:
            self._load()
            gallery, catalogue = self._gallery, self.metadata.joined(self._gallery)
            if self._selection.catalogue is not catalogue:
                self._selection = Selection(gallery.ids, self._selection.facts, catalogue)
            return FolderCollection(
                options.folder,
                self._view,
                options.task,
                embedder,
                gallery,
                self._selection if places else self._selection.without_places,
                self._layers,
                options.people,
            )

    def _load(self) -> None:
        """Reads the manifest and the parts again if they, their vectors or their index have changed."""
        store, parts_path = self.options.embedder.store, table_path(self.manifest_path)
        states = [self._approximate_folder(layer) / approximate.STATE for layer in ("pictures", "people")]
        epoch = store.epoch
        version = [file_version(path) for path in (self.manifest_path, parts_path, *states)], epoch
        if version == self._version:
            return
        manifest, parts = Manifest.read(self.manifest_path), PartTable.read(parts_path)
        embedded = manifest.embedded + parts.embedded
        rows_moved, matrix = [manifest.align(store), parts.align(store)], store.matrix()
        if store.epoch != epoch:  # Pruning has renumbered the rows meanwhile.
            self._load()
            return
        if lost := embedded - manifest.embedded - parts.embedded:
            log.warning(
                f"The cache has lost the vectors of {plural(lost, 'picture')}, which no search can "
                "find until `square index` has run."
            )

        def accelerated(layer: str, exact: Gallery) -> Gallery:
            folder = self._approximate_folder(layer)
            is_usable = (folder / approximate.STATE).exists() and not any(rows_moved)
            return approximate.LanceGallery(exact, folder) if is_usable else exact

        ready = manifest.rows >= 0
        ids = manifest.names if ready.all() else [manifest.names[at] for at in np.flatnonzero(ready)]
        files = Gallery(ids, matrix, manifest.rows[ready], manifest.keys[ready])
        facts = shared_facts(manifest) if ready.all() else shared_facts(manifest)[ready]
        self._layers = Layers(files, parts, accelerated)
        # Without parts, the files are what is searched.
        self._gallery = files if len(parts.files) else self._layers.pictures.gallery
        if not np.isnan(parts.files["duration"]).all():
            facts["duration"] = parts.durations(files.keys)
        self._selection = Selection(ids, facts, None)
        self._view, self._version = manifest.view, version
