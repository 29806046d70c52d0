"""`--where` and `--group-by` for one state of a folder. DuckDB is imported only once one of them is used."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from square.catalogue.pairs import Pairs, split_ungrouped
from square.errors import SquareError
from square.folder.facts import COLUMNS, UNREAD, Facts
from square.gallery.exact import Mask, Positions

if TYPE_CHECKING:
    from square.catalogue.lookup import Catalogue
    from square.catalogue.photos import PhotoTable


class Selection:
    def __init__(self, ids: Sequence[str], facts: Facts, catalogue: "Catalogue | None") -> None:
        self.ids, self.facts, self.catalogue = ids, facts, catalogue
        self._passing = lru_cache(16)(self._apply_filter)

    def mask(self, where: str) -> Mask:
        return self._passing(where)[0]

    def groups(self, column: str, where: str = "") -> NDArray[np.int64]:
        """A number for each picture's group, which is that of the variant that passed the filter."""
        if self.catalogue and not self._names_photo_column([column]):
            links = self._pairs.links[self._chosen_pairs(where)]
            return split_ungrouped(self.catalogue.table.groups(column)[links])
        self._check_photo_columns([column])
        return split_ungrouped(self._photos.groups(column)[self._pairs.first])

    def records(self, positions: Positions, where: str = "") -> list[dict[str, Any]]:
        """For each of these pictures, the columns of the variant that passed the filter."""
        if not self.catalogue:
            return [{} for _ in positions]
        links = self._pairs.links[self._chosen_pairs(where)[positions]]
        return self.catalogue.table.records(links.tolist())

    def named(self, where: str) -> list[str]:
        """The catalogue's columns that a filter names."""
        if not (self.catalogue and where):
            return []
        known = {name.lower(): name for name in self.catalogue.table.columns}
        names = (known.get(name.strip().lower()) for name in self.catalogue.table.named(where))
        return list(dict.fromkeys(filter(None, names)))

    def _chosen_pairs(self, where: str) -> Positions:
        """For each picture, its pair with the variant that passed the filter."""
        return self._passing(where)[1] if where else self._pairs.first

    def _apply_filter(self, where: str) -> tuple[Mask, Positions]:
        if self.catalogue and not self._names_photo_column(self.catalogue.table.named(where)):
            return self.catalogue.passing(where)
        self._check_photo_columns(self._photos.named(where))
        return self._pairs.passing(self._photos.matches(where)[: len(self._pairs.links)])

    def _names_photo_column(self, names: Sequence[str]) -> bool:
        """Whether any name is that of a photo's own fact. A catalogue's column of the same name wins."""
        hidden = {name.lower() for name in self.catalogue.table.columns} if self.catalogue else set()
        return any(name.strip().lower() in set(COLUMNS) - hidden for name in names)

    def _check_photo_columns(self, names: Sequence[str]) -> None:
        unknown = [name for name in names if not self._names_photo_column([name])]
        if unknown and not self.catalogue:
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

        # A link with no image (-1) gets the last image's facts. Its result is never read.
        positions = self._pairs.images if len(self.ids) else np.empty(0, np.intp)
        return PhotoTable(self.ids, self.facts, self.catalogue.table if self.catalogue else None, positions)
