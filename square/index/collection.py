"""A folder as the pipeline searches it."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from square.catalogue.selection import Selection
from square.gallery.exact import Gallery
from square.gallery.scope import Scope
from square.item import Item, View, split_id
from square.pipeline.collection import Collection
from square.query import Query
from square.regions.layers import Layers
from square.regions.people import People
from square.store.embedder import Embedder
from square.values import as_box, as_seconds


class FolderCollection(Collection):
    """What is indexed at one moment. Later updates do not change it."""

    def __init__(
        self,
        folder: Path,
        view: View,
        task: str,
        embedder: Embedder,
        gallery: Gallery,
        selection: Selection,
        layers: Layers | None = None,
        people: People | None = None,
    ) -> None:
        super().__init__(embedder, gallery, layers, people)
        self.folder = folder
        # How its pictures were embedded, and the task of a query that names none.
        self.view, self.task = view, task
        self._selection = selection

    @property
    def selection(self) -> Selection:
        return self._selection

    @property
    def hides(self) -> bool:
        return self._selection.hides

    def file_id(self, name: str) -> str:
        """The id of the file that an id names, or that it names a region or a frame of."""
        return name if "#" not in name or name in self.gallery.positions else split_id(name)[0]

    def item(self, name: str) -> Item:
        if self.file_id(name) == name:
            return Item(name, self.folder / name, self.view)
        file, box, time = split_id(name)
        view = replace(self.view, box=as_box(box), time=as_seconds(time, "t") if time else None)
        return Item(name, self.folder / file, view)

    def positions_of(self, picture: Item) -> list[int]:
        """It goes by the file's content, so it finds a picture under any name that the folder has for it."""
        (row,) = self.embedder.rows_of([picture], self.view)
        return np.flatnonzero(self.gallery.rows == row).tolist()

    def file_scope(self, query: Query) -> Scope:
        """A picture that the query names is no result. A video's frame leaves the rest of the video in."""
        scope = super().file_scope(query)
        files = [item for item in query.pictures if item.view.time is None]
        if files:
            is_excluded = np.isin(self.gallery.rows, self.embedder.rows_of(files, self.view))
            is_excluded[scope.excluded] = True
            scope = replace(scope, excluded=np.flatnonzero(is_excluded))
        return self._selection.with_sharing(scope, query)
