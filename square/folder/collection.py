"""A folder as the pipeline searches it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from square.folder.copies import leaders
from square.folder.facts import Facts, as_dict
from square.gallery.exact import Gallery, Mask, Positions
from square.gallery.scope import Scope
from square.item import Item
from square.query import Query
from square.store.embedder import Embedder


@dataclass(frozen=True)
class FolderCollection:
    folder: Path
    embedder: Embedder
    gallery: Gallery
    # What the subfolder and the filter allow, and each picture's group.
    mask: Mask | None = None
    groups: NDArray[np.int64] | None = None
    facts: Facts | None = None
    # Gives these pictures' columns of the catalogue: those of the variant that passed the filter.
    records: Callable[[Positions], list[dict[str, Any]]] = lambda positions: [{} for _ in positions]
    # The catalogue's columns that the filter names.
    filtered: Sequence[str] = ()

    def item(self, name: str) -> Item:
        return Item(name, self.folder / name)

    def photo(self, position: int) -> dict[str, Any]:
        return {} if self.facts is None else as_dict(self.facts[position])

    def scope(self, query: Query) -> Scope:
        # A reference is not its own result, under any name. Neither is a picture that was marked as wrong.
        own = np.isin(self.gallery.rows, self.embedder.rows_of([*query.references, *query.unliked]))
        if query.exclude:
            own[Scope.of(query, self.gallery).excluded] = True
        return Scope(np.flatnonzero(own), self.mask, groups=self.groups)

    def leaders(self, positions: Positions) -> list[int]:
        def describe(position: int) -> tuple[Path, np.datetime64]:
            taken = np.datetime64("NaT") if self.facts is None else self.facts["taken"][position]
            return self.folder / self.gallery.ids[position], taken

        return leaders(self.gallery, positions, describe)


def subfolder_mask(gallery: Gallery, subfolder: str) -> Mask | None:
    prefix = subfolder.strip("/") + "/"
    return np.array([name.startswith(prefix) for name in gallery.ids], bool) if prefix != "/" else None
