"""Retired classes and members of catalogues and of the server's work queues."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from square.catalogue.lookup import Catalogue
from square.catalogue.matching import ImageNames
from square.catalogue.pairs import split_ungrouped
from square.catalogue.table import Table
from square.gallery.exact import Mask, Positions


@dataclass(frozen=True)
class Join:
    # Each image's first row, or -1.
    rows: NDArray[np.intp]
    conflict: str | None


def join_names(self: ImageNames, written: Sequence[str | None], lines: Sequence[int]) -> Join:
    images, problems = self.match(written, lines)
    rows = np.full(len(self.names), -1, np.intp)
    named, first = np.unique(images, return_index=True)
    rows[named[named >= 0]] = first[named >= 0]
    return Join(rows, problems.first_doubt)


def join_table(self: Table, names: Sequence[str]) -> Join:
    written = self.pictures()
    return join_names(ImageNames(names), written, range(len(written)))


conflict = property(lambda catalogue: catalogue.problems.first_doubt)


def mask(self: Catalogue, where: str) -> Mask:
    return self.passing(where)[0]


def groups(self: Catalogue, column: str) -> NDArray[np.int64]:
    return split_ungrouped(self.table.groups(column)[self.rows])


def records(self: Catalogue, positions: Positions) -> list[dict[str, Any]]:
    return self.table.records(self.rows[positions].tolist())


def close_queue(self: object) -> None:
    """A queue holds nothing: its threads are anyio's."""
