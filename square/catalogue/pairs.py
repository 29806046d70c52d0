"""Images and variants are many to many."""

import numpy as np
from numpy.typing import NDArray

from square.gallery.exact import Mask, Positions


class Pairs:
    """Images with their variants. A filter judges each pair, so that one variant must meet all of it.

    There is a pair for each link of the catalogue, and then one with link -1 for each image that has none.
    """

    def __init__(self, count: int, images: Positions, main: Positions | None = None) -> None:
        """`main` holds the links that are a variant's first picture. They count before the others."""
        alone = np.flatnonzero(np.bincount(images[images >= 0], minlength=count) == 0)
        self.images = np.concatenate([images, alone])
        self.links = np.concatenate([np.arange(len(images)), np.full(len(alone), -1)])
        is_main = np.zeros(len(self.images), bool)
        is_main[main if main is not None else []] = True
        self._order = np.argsort(~is_main, kind="stable")
        # Each image's first pair.
        self.first = self._first_of(self.images >= 0, count)

    def passing(self, verdicts: Mask) -> tuple[Mask, Positions]:
        """Whether each image has a pair that passed, and the first such pair, or else its first of all."""
        chosen = self._first_of(verdicts & (self.images >= 0), len(self.first))
        mask = chosen < len(self.images)
        return mask, np.where(mask, chosen, self.first)

    def _first_of(self, some: Mask, count: int) -> Positions:
        """For an image with none of these pairs, the number of all pairs."""
        places = np.flatnonzero(some[self._order])
        first = np.full(count, len(self.images))
        np.minimum.at(first, self.images[self._order[places]], places)
        return np.append(self._order, len(self.images))[first]


def own_groups(groups: NDArray[np.int64]) -> NDArray[np.int64]:
    """An image with no value is a group of its own."""
    return np.where(groups < 0, -1 - np.arange(len(groups)), groups)
