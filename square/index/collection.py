"""A folder as the pipeline searches it."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from square.catalogue.selection import Selection
from square.gallery.exact import Gallery
from square.gallery.scope import Scope
from square.item import Item, View
from square.pipeline.collection import Collection
from square.query import Query
from square.store.embedder import Embedder


class FolderCollection(Collection):
    """What is indexed at one moment. Later updates do not change it."""

    def __init__(
        self, folder: Path, view: View, task: str, embedder: Embedder, gallery: Gallery, selection: Selection
    ) -> None:
        super().__init__(embedder, gallery)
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

    def item(self, name: str) -> Item:
        return Item(name, self.folder / name, self.view)

    def scope(self, query: Query) -> Scope:
        """A picture that the query names is no result, under any name that the folder has for it."""
        scope = super().scope(query)
        if query.pictures:
            own_rows = self.embedder.rows_of(query.pictures, self.view)
            is_excluded = np.isin(self.gallery.rows, own_rows)
            is_excluded[scope.excluded] = True
            scope = replace(scope, excluded=np.flatnonzero(is_excluded))
        return self._selection.with_sharing(scope, query)
