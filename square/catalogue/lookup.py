"""A catalogue joined to a gallery, so that its rows can be found by the images' positions."""

import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property
from itertools import compress
from pathlib import Path

import numpy as np

from square.catalogue.matching import ImageNames, Unmatched
from square.catalogue.pairs import Pairs
from square.catalogue.table import FORMAT, Table
from square.gallery.exact import Mask, Positions
from square.system.files import NPZ_DAMAGE, replacing

# No picture's id starts with a slash.
_MARK = "/product/"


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
        images = self.images[self._links_of(variants)]
        return list(dict.fromkeys(images[images >= 0].tolist()))

    def to_exclude(self, name: str, ids: Sequence[str], whole_product: bool) -> list[str]:
        """The ids that leave a product or variant out of a search.

        Pictures that another product has too stay in. The product's mark then stands for its pairs with them.
        """
        pictures = self.pictures(name, whole_product) or []
        unshared = [ids[at] for at in pictures if not self._is_shared[at]]
        if len(unshared) == len(pictures):
            return unshared
        return [*unshared, f"{_MARK}{self.table.product_ids[self.table.by_id[name][0]]}"]

    def marked_links(self, excluded: Iterable[str]) -> Positions:
        """The links of the products whose marks are among these ids."""
        products = [name.removeprefix(_MARK) for name in excluded if name.startswith(_MARK)]
        return self._links_of([variant for name in products for variant in self.table.by_id.get(name, ())])

    def _links_of(self, variants: Sequence[int]) -> Positions:
        starts = self.table.starts
        return np.array([link for n in variants for link in range(starts[n], starts[n + 1])], np.intp)

    @cached_property
    def _is_shared(self) -> Mask:
        """Whether each image shows more than one product."""
        shared = np.zeros(len(self.rows), bool)
        if self.table.shares_pictures and self.table.products:
            links = np.flatnonzero(self.images >= 0)
            products, images = np.array(self.table.product_ids, object), self.images[links]
            own, first = (products[self.table.variants_of(some)] for some in (links, self.rows[images]))
            shared[images[own != first]] = True
        return shared

    @property
    def hidden_variants(self) -> int:
        return int((~self.table.shown[self.table.starts[:-1]]).sum()) if self.table.publishing else 0

    @property
    def hidden_products(self) -> int:
        """How many products have no variant that is shown."""
        if not self.hidden_variants:
            return 0
        products, shown = self.table.product_ids[:-1], self.table.shown[self.table.starts[:-1]]
        return len(set(products) - set(compress(products, shown)))


def _match_images(table: Table, ids: Sequence[str], memo: Path) -> tuple[Positions, Unmatched]:
    """Matching a million names takes many seconds, so the last result is kept in `memo`."""
    stamp = f"{FORMAT} {table.id} {hashlib.sha256(os.fsencode(chr(0).join(ids))).hexdigest()}"
    with suppress(*NPZ_DAMAGE), np.load(memo, allow_pickle=False) as kept:
        if str(kept["stamp"]) == stamp:
            return kept["images"], Unmatched(**json.loads(str(kept["problems"])))
    variants = table.variants_of(np.arange(table.starts[-1]))
    images, problems = ImageNames(ids).match(table.stream_pictures(), variants)
    with replacing(memo) as file:
        np.savez(file, stamp=stamp, images=images, problems=json.dumps(asdict(problems)))
    return images, problems
