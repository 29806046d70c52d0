"""A list of vectors, kept as their keys and as their rows in a store."""

import numpy as np
from numpy.typing import NDArray

from square.store.vectors import VectorStore


class StoredRows:
    # Each entry's key, and its row in the store. The row is negative for an entry that has no vector.
    keys: NDArray[np.bytes_]
    rows: NDArray[np.int64]
    # The store's, when these rows were taken from it.
    epoch: str

    @property
    def embedded(self) -> int:
        """How many of the entries have a vector."""
        return int((self.rows >= 0).sum())

    def align(self, store: VectorStore) -> bool:
        """Finds each vector again by its key, unless the store is as it was. Says whether any has moved."""
        epoch, embedded = store.epoch, np.flatnonzero(self.rows >= 0)
        # An older copy of the store has the same epoch, but lacks the newest row.
        newest = embedded[[self.rows[embedded].argmax()]] if len(embedded) else embedded
        if self.epoch == epoch and np.array_equal(self._rows_in(store, newest), self.rows[newest]):
            return False
        before = self.rows[embedded]
        self.rows[embedded] = self._rows_in(store, embedded)
        # A manifest from before there were epochs has none, so only its rows can tell.
        moved = bool(self.epoch) or not np.array_equal(before, self.rows[embedded])
        self.epoch = epoch
        return moved

    def _rows_in(self, store: VectorStore, positions: NDArray[np.intp]) -> NDArray[np.int64]:
        return store.rows([key.decode() for key in self.keys[positions]])
