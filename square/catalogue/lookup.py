"""A catalogue as one gallery sees it: by the images' positions."""

import hashlib
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from square.catalogue.matching import Names, Unmatched
from square.catalogue.pairs import Pairs, own_groups
from square.catalogue.table import FORMAT, Table
from square.gallery.exact import Mask, Positions
from square.system.files import NPZ_DAMAGE, replacing


class Catalogue:
    def __init__(self, table: Table, ids: Sequence[str], memo: Path) -> None:
        self.table = table
        # Each link's image, or -1.
        self.images, self.problems = _matched(table, ids, memo)
        self.pairs = Pairs(len(ids), self.images, table.starts[:-1])
        # Each image's first link, or -1.
        self.rows = self.pairs.links[self.pairs.first]

    @property
    def conflict(self) -> str | None:
        return self.problems.first_doubt

    @property
    def unmatched(self) -> tuple[int, int]:
        """How many rows have no image, and how many images no row."""
        pictured = np.unique(self.table.variants_of(np.flatnonzero(self.images >= 0)))
        return self.table.count - len(pictured), int((self.rows < 0).sum())

    def mask(self, where: str) -> Mask:
        return self.passing(where)[0]

    def passing(self, where: str) -> tuple[Mask, Positions]:
        return self.pairs.passing(self.table.matches(where)[self.pairs.links])

    def groups(self, column: str) -> NDArray[np.int64]:
        return own_groups(self.table.groups(column)[self.rows])

    def records(self, positions: Positions) -> list[dict[str, Any]]:
        return self.table.records(self.rows[positions].tolist())

    def pictures(self, name: str, whole_product: bool = False) -> list[int] | None:
        """The images of the product or variant with this id, its main one first. None for an unknown id."""
        table = self.table
        if (variants := table.by_id.get(name)) is None:
            return None
        if whole_product and (product := table.product_ids[variants[0]]):
            variants = table.by_id[product]
        images = (self.images[table.starts[n] : table.starts[n + 1]].tolist() for n in variants)
        return list(dict.fromkeys(image for some in images for image in some if image >= 0))


def _matched(table: Table, ids: Sequence[str], memo: Path) -> tuple[Positions, Unmatched]:
    """Matching a million names takes many seconds, so the last result is kept in `memo`."""
    stamp = f"{FORMAT} {table.id} {hashlib.sha256(os.fsencode(chr(0).join(ids))).hexdigest()}"
    with suppress(*NPZ_DAMAGE), np.load(memo, allow_pickle=False) as kept:
        if str(kept["stamp"]) == stamp:
            return kept["images"], Unmatched(**json.loads(str(kept["problems"])))
    written = table.pictures()
    images, problems = Names(ids).match(written, table.variants_of(np.arange(len(written))))
    with replacing(memo) as file:
        np.savez(file, stamp=stamp, images=images, problems=json.dumps(asdict(problems)))
    return images, problems
