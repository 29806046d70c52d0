"""`--where` and `--group-by` for one state of a folder. DuckDB is imported only once one of them is used."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from square.catalogue.pairs import Pairs, own_groups
from square.errors import SquareError
from square.folder.facts import COLUMNS, UNREAD, Facts
from square.gallery.exact import Mask, Positions

if TYPE_CHECKING:
    from square.catalogue.lookup import Catalogue
    from square.catalogue.photos import PhotoTable


class Selection:
    def __init__(self, ids: Sequence[str], facts: Facts, catalogue: "Catalogue | None") -> None:
        self.ids, self.facts, self.catalogue = ids, facts, catalogue
        self._passing = lru_cache(16)(self._judged)

    def mask(self, where: str) -> Mask:
        return self._passing(where)[0]

    def groups(self, column: str, where: str = "") -> NDArray[np.int64]:
        """A number for each picture's group, which is that of the variant that passed the filter."""
        if self.catalogue and not self._of_photos([column]):
            return own_groups(self.catalogue.table.groups(column)[self._pairs.links[self._chosen(where)]])
        self._require([column])
        return own_groups(self._photos.groups(column)[self._pairs.first])

    def records(self, positions: Positions, where: str = "") -> list[dict[str, Any]]:
        """For each of these pictures, the columns of the variant that passed the filter."""
        if not self.catalogue:
            return [{} for _ in positions]
        return self.catalogue.table.records(self._pairs.links[self._chosen(where)[positions]].tolist())

    def named(self, where: str) -> list[str]:
        """The catalogue's columns that a filter names."""
        if not (self.catalogue and where):
            return []
        known = {name.lower(): name for name in self.catalogue.table.columns}
        names = (known.get(name.strip().lower()) for name in self.catalogue.table.named(where))
        return list(dict.fromkeys(filter(None, names)))

    def _chosen(self, where: str) -> Positions:
        return self._passing(where)[1] if where else self._pairs.first

    def _judged(self, where: str) -> tuple[Mask, Positions]:
        if self.catalogue and not self._of_photos(self.catalogue.table.named(where)):
            return self.catalogue.passing(where)
        self._require(self._photos.named(where))
        return self._pairs.passing(self._photos.matches(where)[: len(self._pairs.links)])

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
    def _pairs(self) -> Pairs:
        return self.catalogue.pairs if self.catalogue else Pairs(len(self.ids), np.empty(0, np.intp))

    @cached_property
    def _photos(self) -> "PhotoTable":
        from square.catalogue.photos import PhotoTable

        # A link with no image borrows the last one's facts, and its verdict is never read.
        positions = self._pairs.images if len(self.ids) else np.empty(0, np.intp)
        return PhotoTable(self.ids, self.facts, self.catalogue.table if self.catalogue else None, positions)
