"""A catalogue as one gallery sees it: by the images' positions."""

import hashlib
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from square.catalogue.matching import Join
from square.catalogue.table import FORMAT, Table
from square.gallery.exact import Mask, Positions
from square.system.files import NPZ_DAMAGE, replacing


class Catalogue:
    def __init__(self, table: Table, ids: Sequence[str], memo: Path) -> None:
        self.table = table
        join = _join(table, ids, memo)
        self.rows, self.conflict = join.rows, join.conflict

    @property
    def unmatched(self) -> tuple[int, int]:
        """How many rows have no image, and how many images no row."""
        matched = int((self.rows >= 0).sum())
        return self.table.count - matched, len(self.rows) - matched

    def mask(self, where: str) -> Mask:
        return self.table.matches(where)[self.rows]

    def groups(self, column: str) -> NDArray[np.int64]:
        """A number for each image's product. An image with no value is a product of its own."""
        groups = self.table.groups(column)[self.rows]
        return np.where(groups < 0, -1 - np.arange(len(groups)), groups)

    def records(self, positions: Positions) -> list[dict[str, Any]]:
        return self.table.records(self.rows[positions].tolist())


def _join(table: Table, ids: Sequence[str], memo: Path) -> Join:
    """Matching a million names takes many seconds, so the last result is kept in `memo`."""
    stamp = f"{FORMAT} {table.id} {hashlib.sha256(os.fsencode(chr(0).join(ids))).hexdigest()}"
    with suppress(*NPZ_DAMAGE), np.load(memo, allow_pickle=False) as kept:
        if str(kept["stamp"]) == stamp:
            return Join(kept["rows"], json.loads(str(kept["conflict"])))
    join = table.join(ids)
    with replacing(memo) as file:
        np.savez(file, stamp=stamp, rows=join.rows, conflict=json.dumps(join.conflict))
    return join
