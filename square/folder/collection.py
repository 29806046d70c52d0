"""A folder as the pipeline searches it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from square.data import Item, Query
from square.gallery.exact import Gallery, Mask
from square.gallery.scope import Scope
from square.store.embedder import Embedder


@dataclass(frozen=True)
class FolderCollection:
    folder: Path
    embedder: Embedder
    gallery: Gallery
    # What the subfolder and the filter allow, and each picture's group.
    mask: Mask | None = None
    groups: NDArray[np.int64] | None = None

    def item(self, name: str) -> Item:
        return Item(name, self.folder / name)

    def scope(self, query: Query) -> Scope:
        # A reference is not its own result, under any name.
        own = np.isin(self.gallery.rows, self.embedder.rows_of(query.references))
        return Scope(np.flatnonzero(own), self.mask, groups=self.groups)


def subfolder_mask(gallery: Gallery, subfolder: str) -> Mask | None:
    prefix = subfolder.strip("/") + "/"
    return np.array([name.startswith(prefix) for name in gallery.ids], bool) if prefix != "/" else None
