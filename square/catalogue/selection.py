"""`--where` and `--group-by` for one state of a folder. DuckDB is imported only once one of them is used."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from square.catalogue.pairs import Pairs, split_ungrouped
from square.errors import SquareError
from square.facts.table import COLUMNS, PLACE_COLUMNS, UNREAD, Facts, as_dict, completed
from square.gallery.exact import Mask, Positions
from square.gallery.scope import Scope
from square.gallery.sharing import Sharing
from square.query import Query
from square.system.memo import memoized
from square.system.progress import plural

if TYPE_CHECKING:
    from square.catalogue.lookup import Catalogue
    from square.catalogue.photos import PhotoTable
    from square.catalogue.queryable import QueryableTable


class Selection:
    """`withheld` names the photos' facts that it neither gives out nor filters by."""

    def __init__(
        self, ids: Sequence[str], facts: Facts, catalogue: "Catalogue | None", withheld: Sequence[str] = ()
    ) -> None:
        self.ids, self.facts, self.catalogue, self.withheld = ids, completed(facts), catalogue, withheld
        self._passing = memoized(self._passing_pairs, 16)
        self._sharing = memoized(self._shared_pairs, 4)
        self._notes = memoized(self._write_notes, 16)
        self._undated = memoized(self._find_undated, 16)

    @cached_property
    def hides(self) -> bool:
        """Whether some products are results only if a filter asks for them."""
        return bool(self.catalogue and self.catalogue.hidden_variants)

    @cached_property
    def without_places(self) -> "Selection":
        return Selection(self.ids, self.facts, self.catalogue, PLACE_COLUMNS)

    def photo(self, position: int) -> dict[str, Any]:
        facts = as_dict(self.facts[position])
        return {name: value for name, value in facts.items() if name not in self.withheld}

    def undated(self, where: str) -> Mask | None:
        """The pictures that might pass the filter if they had a date. None if it asks for no date."""
        return self._undated(where)

    def _find_undated(self, where: str) -> Mask | None:
        if "taken" not in self.named_facts(where):
            return None
        might_pass = self._photos.undecided(where)[: len(self._pairs.links)] & self._shown(where)
        return self._pairs.passing(might_pass)[0] & np.isnat(self.facts["taken"]) & ~self.mask(where)

    def named_facts(self, where: str) -> list[str]:
        """The photos' own columns that a filter names."""
        if not where:
            return []
        names = (name.strip().lower() for name in self._table_for(where).named(where))
        return [name for name in dict.fromkeys(names) if self._names_photo_column([name])]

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
        return self.records_of(self.links(positions, where))

    def links(self, positions: Positions, where: str = "") -> list[int]:
        """For each of these pictures, its link to the variant that passed the filter."""
        if not self.catalogue:
            return [-1] * len(positions)
        return list(self._pairs.links[self._chosen_pairs(where)[positions]].tolist())

    def records_of(self, links: Sequence[int]) -> list[dict[str, Any]]:
        return self.catalogue.table.records(links) if self.catalogue else [{} for _ in links]

    def sharing(self, query: Query) -> Sharing | None:
        """The pairs to choose among, if this query groups or excludes products that share a picture."""
        if not self.catalogue:
            return None
        return self._sharing(query.where, query.group_by, len(self.catalogue.marked_links(query.exclude)) > 0)

    def with_sharing(self, scope: Scope, query: Query) -> Scope:
        if not (self.catalogue and (sharing := self.sharing(query))):
            return scope
        links = self.catalogue.marked_links(query.exclude)
        # A product's picture is still a result for another product, even if it is the reference.
        named = [at for at in scope.excluded if self.ids[at] in query.exclude]
        pictures = np.union1d(np.setdiff1d(scope.excluded, self.catalogue.images[links]), named).astype(
            np.intp
        )
        groups = np.empty(0, np.int64)
        if query.group_by and scope.groups is not None:
            groups = np.concatenate([scope.groups[pictures], self._groups_of_links(query.group_by, links)])
        sharing = replace(sharing, excluded_pictures=pictures, excluded_links=links, excluded_groups=groups)
        return replace(scope, sharing=sharing)

    def _shared_pairs(self, where: str, column: str, always: bool) -> Sharing | None:
        """None if each picture is in one group alone, unless `always`."""
        assert self.catalogue
        by_catalogue = bool(column) and not self._names_photo_column([column])
        if not always and not (by_catalogue and self.catalogue.table.shares_pictures):
            return None
        passed = self._pairs.by_image(self._verdicts(where))
        pictures, links = self._pairs.images[passed], self._pairs.links[passed]
        if by_catalogue:
            groups = self.catalogue.table.groups(column)[links]
            groups = np.where(groups < 0, -1 - pictures, groups)
        else:
            groups = self.groups(column, where)[pictures] if column else pictures
        is_shared = (np.diff(pictures) == 0) & (np.diff(groups) != 0)
        return Sharing(pictures, links, groups) if always or is_shared.any() else None

    def _groups_of_links(self, column: str, links: Positions) -> NDArray[np.int64]:
        if not self.catalogue or self._names_photo_column([column]):
            return np.empty(0, np.int64)
        groups = self.catalogue.table.groups(column)[links]
        return groups[groups >= 0]

    def _passing_pairs(self, where: str) -> tuple[Mask, Positions]:
        return self._pairs.passing(self._verdicts(where))

    def notes(self, where: str) -> list[str]:
        """Says which variants a filter leaves out only because their stock or price is unknown."""
        return self._notes(where)

    def _write_notes(self, where: str) -> list[str]:
        if not (self.catalogue and where):
            return []
        table, notes = self.catalogue.table, []
        count = len(self.catalogue.images)
        undecided = self._table_for(where).undecided(where)[:count] & (self.catalogue.images >= 0)
        for name in self.named(where):
            if name.lower() == "in_stock" or name in table.unfilled:
                is_empty = table.matches(f'"{name}" is null')[:count]
                links = np.flatnonzero(undecided & is_empty & self._shown(where)[:count])
                if left_out := len(np.unique(table.variants_of(links))):
                    reason = f" {table.unfilled[name][1]}" if name in table.unfilled else ""
                    notes.append(
                        f"The filter leaves out {plural(left_out, 'variant')} whose {name} is unknown. "
                        f"To keep them, ask `{name} is null` too.{reason}"
                    )
        return notes

    def named(self, where: str) -> list[str]:
        """The catalogue's columns that a filter names."""
        if not (self.catalogue and where):
            return []
        known = {name.lower(): name for name in self.catalogue.table.columns}
        names = (known.get(name.strip().lower()) for name in self.catalogue.table.named(where))
        return list(dict.fromkeys(filter(None, names)))

    def _chosen_pairs(self, where: str) -> Positions:
        """For each picture, its pair with the variant that passed the filter."""
        return self._passing(where)[1] if where or self.hides else self._pairs.first

    def _verdicts(self, where: str) -> Mask:
        """Whether each pair passes the filter, and is not hidden from it."""
        if not where:
            return self._shown(where)
        table = self._table_for(where)
        is_catalogue = self.catalogue and table is self.catalogue.table
        rows = self._pairs.links if is_catalogue else slice(len(self._pairs.links))
        return table.matches(where)[rows] & self._shown(where)

    def _shown(self, where: str) -> Mask:
        """Whether each pair is on sale, unless the filter names a column that tells it."""
        if self.catalogue and self.hides:
            table = self.catalogue.table
            if not any(name.lower() in table.publishing for name in self.named(where)):
                return table.shown[self._pairs.links]
        return np.ones(len(self._pairs.links), bool)

    def _table_for(self, where: str) -> "QueryableTable":
        if self.catalogue and not self._names_photo_column(self.catalogue.table.named(where)):
            return self.catalogue.table
        self._check_photo_columns(self._photos.named(where))
        return self._photos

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
        named = {name.strip().lower() for name in names if name not in unknown}
        if withheld := named.intersection(self.withheld):
            raise SquareError(f"behind a token, a filter on {min(withheld)} needs --allow-downloads")
        if unread := named & self._unread_columns:
            raise SquareError(f"this index has no column {min(unread)} yet; `square index` adds it")

    @cached_property
    def _unread_columns(self) -> set[str]:
        """Those that the release which made this index did not read."""
        if (self.facts["width"] == UNREAD).any():
            return set(COLUMNS) - {"folder"}
        return {"taken_from", "keywords", *PLACE_COLUMNS} if None in self.facts["keywords"] else set()

    @cached_property
    def _pairs(self) -> Pairs:
        return self.catalogue.pairs if self.catalogue else Pairs(len(self.ids), np.empty(0, np.intp))

    @cached_property
    def _photos(self) -> "PhotoTable":
        from square.catalogue.photos import PhotoTable

        # A link with no image (-1) gets the last image's facts. Its result is never read.
        positions = self._pairs.images if len(self.ids) else np.empty(0, np.intp)
        table = self.catalogue.table if self.catalogue else None
        columns = [name for name in COLUMNS if name not in self.withheld]
        return PhotoTable(self.ids, self.facts, table, positions, columns)
