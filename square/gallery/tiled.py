"""A gallery of pictures and their tiles, in which a tile is judged together with its picture."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from square.data import Vectors
from square.gallery.exact import Gallery, Positions
from square.gallery.scoring import Scorer

# A tile alone is easily mistaken for something else, so this share of its picture's score is added.
CONTEXT = 0.5


class TiledGallery(Gallery):
    """`wholes[n]` is the position of item `n`'s whole picture, which for a whole picture is `n`."""

    def __init__(
        self,
        ids: Sequence[str],
        matrix: Vectors,
        rows: NDArray[np.int64],
        keys: NDArray[np.bytes_],
        wholes: Positions,
    ) -> None:
        super().__init__(ids, matrix, rows, keys)
        self.wholes = wholes

    def scores(self, scorer: Scorer, positions: Positions) -> Vectors:
        return super().scores(scorer, positions) + self._context(scorer, positions)

    def explain(self, scorer: Scorer, positions: Positions) -> Mapping[str, Vectors]:
        return {**super().explain(scorer, positions), "whole picture": self._context(scorer, positions)}

    def scan(self, scorers: Sequence[Scorer], positions: Positions | None = None) -> Iterator[Vectors]:
        # Filters go by files, so a tile's picture is among the positions too.
        wholes = self.wholes if positions is None else np.searchsorted(positions, self.wholes[positions])
        for scores in super().scan(scorers, positions):
            yield scores + CONTEXT * scores[wholes]

    def _context(self, scorer: Scorer, positions: Positions) -> Vectors:
        wholes, of_each = np.unique(self.wholes[positions], return_inverse=True)
        return CONTEXT * super().scores(scorer, wholes)[of_each]
