"""Pairs each image with its variants: one image may show several variants, and one variant have several."""

import numpy as np
from numpy.typing import NDArray

from square.gallery.exact import Mask, Positions


class Pairs:
    """A filter is applied to each pair, so an image passes only if one of its variants meets all of it.

    There is a pair for each link of the catalogue, and then one with link -1 for each image that has none.
    """

    def __init__(self, count: int, images: Positions, main: Positions | None = None) -> None:
        """`images` holds each link's image, and `main` the links that are a variant's first picture."""
        unlinked = np.flatnonzero(np.bincount(images[images >= 0], minlength=count) == 0)
        self.images = np.concatenate([images, unlinked])
        self.links = np.concatenate([np.arange(len(images)), np.full(len(unlinked), -1)])
        is_main = np.zeros(len(self.images), bool)
        is_main[main if main is not None else []] = True
        # An image belongs first to the variants whose main picture it is.
        self._order = np.argsort(~is_main, kind="stable")
        # Each image's first pair.
        self.first = self._first_of(self.images >= 0, count)

    def passing(self, verdicts: Mask) -> tuple[Mask, Positions]:
        """Whether each image has a pair that passed, and its first such pair (or else its first pair)."""
        chosen = self._first_of(verdicts & (self.images >= 0), len(self.first))
        mask = chosen < len(self.images)
        return mask, np.where(mask, chosen, self.first)

    def by_image(self, verdicts: Mask) -> Positions:
        """The pairs that passed, in the order of their images and then of preference."""
        passed = self._order[(verdicts & (self.images >= 0))[self._order]]
        return passed[np.argsort(self.images[passed], kind="stable")]

    def _first_of(self, allowed: Mask, count: int) -> Positions:
        """Each image's first allowed pair. An image with none gets the number after the last pair."""
        places = np.flatnonzero(allowed[self._order])
        first = np.full(count, len(self.images))
        np.minimum.at(first, self.images[self._order[places]], places)
        return np.append(self._order, len(self.images))[first]


def split_ungrouped(groups: NDArray[np.int64]) -> NDArray[np.int64]:
    """Gives each image that is in no group (-1) a group of its own."""
    return np.where(groups < 0, -1 - np.arange(len(groups)), groups)
