"""A catalogue joined to a gallery, so that its rows can be found by the images' positions."""

import hashlib
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np

from square.catalogue.matching import ImageNames, Unmatched
from square.catalogue.pairs import Pairs
from square.catalogue.table import FORMAT, Table
from square.gallery.exact import Mask, Positions
from square.system.files import NPZ_DAMAGE, replacing


class Catalogue:
    def __init__(self, table: Table, ids: Sequence[str], memo: Path) -> None:
        self.table = table
        # Each link's image, or -1. `Table` says what a link is.
        self.images, self.problems = _match_images(table, ids, memo)
        self.pairs = Pairs(len(ids), self.images, table.starts[:-1])
        # Each image's first link, or -1.
        self.rows = self.pairs.links[self.pairs.first]

    @property
    def unmatched(self) -> tuple[int, int]:
        """How many rows have no image, and how many images no row."""
        pictured = np.unique(self.table.variants_of(np.flatnonzero(self.images >= 0)))
        return self.table.count - len(pictured), int((self.rows < 0).sum())

    def passing(self, where: str) -> tuple[Mask, Positions]:
        """Whether each image passes the filter, and its pair with the variant that does."""
        return self.pairs.passing(self.table.matches(where)[self.pairs.links])

    def pictures(self, name: str, whole_product: bool = False) -> list[int] | None:
        """The images of the product or variant with this id, its main one first. None for an unknown id."""
        table = self.table
        if name not in table.by_id:
            return None
        variants = table.by_id[name]
        if whole_product and (product := table.product_ids[variants[0]]):
            variants = table.by_id[product]
        images = np.concatenate([self.images[table.starts[n] : table.starts[n + 1]] for n in variants])
        return list(dict.fromkeys(images[images >= 0].tolist()))


def _match_images(table: Table, ids: Sequence[str], memo: Path) -> tuple[Positions, Unmatched]:
    """Matching a million names takes many seconds, so the last result is kept in `memo`."""
    stamp = f"{FORMAT} {table.id} {hashlib.sha256(os.fsencode(chr(0).join(ids))).hexdigest()}"
    with suppress(*NPZ_DAMAGE), np.load(memo, allow_pickle=False) as kept:
        if str(kept["stamp"]) == stamp:
            return kept["images"], Unmatched(**json.loads(str(kept["problems"])))
    written = table.pictures()
    images, problems = ImageNames(ids).match(written, table.variants_of(np.arange(len(written))))
    with replacing(memo) as file:
        np.savez(file, stamp=stamp, images=images, problems=json.dumps(asdict(problems)))
    return images, problems
