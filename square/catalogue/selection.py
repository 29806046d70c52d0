"""`--where` and `--group-by` for one state of a folder. DuckDB is imported only once one of them is used."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from square.errors import SquareError
from square.folder.facts import COLUMNS, UNREAD, Facts
from square.gallery.exact import Mask

if TYPE_CHECKING:
    from square.catalogue.lookup import Catalogue
    from square.catalogue.photos import PhotoTable


class Selection:
    def __init__(self, ids: Sequence[str], facts: Facts, catalogue: "Catalogue | None") -> None:
        self.ids, self.facts, self.catalogue = ids, facts, catalogue

    def mask(self, where: str) -> Mask:
        if self.catalogue and not self._of_photos(self.catalogue.table.named(where)):
            return self.catalogue.mask(where)
        self._require(self._photos.named(where))
        return self._photos.matches(where)

    def groups(self, column: str) -> NDArray[np.int64]:
        """A number for each picture's group. A picture with no value is a group of its own."""
        if self.catalogue and not self._of_photos([column]):
            return self.catalogue.groups(column)
        self._require([column])
        groups = self._photos.groups(column)
        return np.where(groups < 0, -1 - np.arange(len(groups)), groups)

    def _of_photos(self, names: Sequence[str]) -> bool:
        """A catalogue's column of the same name wins."""
        theirs = self.catalogue.table.columns if self.catalogue else []
        return bool({name.strip().lower() for name in names} & set(COLUMNS) - set(map(str.lower, theirs)))

    def _require(self, names: Sequence[str]) -> None:
        if not self.catalogue and (unknown := [name for name in names if not self._of_photos([name])]):
            raise SquareError(
                f"unknown column {unknown[0]}; photos have {', '.join(COLUMNS)}, and text goes in single "
                "quotes. Other columns need a catalogue; add one with `square index --metadata FILE`"
            )
        if (self.facts["width"] == UNREAD).any() and [name.lower() for name in names] != ["folder"]:
            raise SquareError("this index does not know its photos' dates yet; `square index` adds them")

    @cached_property
    def _photos(self) -> "PhotoTable":
        from square.catalogue.photos import PhotoTable

        positions = np.arange(len(self.ids))
        table, rows = (self.catalogue.table, self.catalogue.rows) if self.catalogue else (None, positions)
        return PhotoTable(self.ids, self.facts, table, positions, rows)
