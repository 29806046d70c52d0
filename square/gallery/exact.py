"""Exact search over memory-mapped vectors, a block at a time."""

import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import NamedTuple

import numpy as np
from more_itertools import chunked
from numpy.typing import NDArray

from square.data import Vectors, tie_key
from square.gallery.scoring import Sample, Scorer

Positions = NDArray[np.intp]
Mask = NDArray[np.bool_]

BLOCK = 16_384
TILE = 64
FEW_PROBES = 8
# How many scores one pass over the vectors may hold.
MAX_SCORES = 1 << 25
# A matrix product rounds differently at different positions. Scores this close are computed again.
SLACK = 1e-4


class _Block(NamedTuple):
    """Which rows of the matrix to read at once, which of those are wanted, and where their scores go."""

    rows: slice | Positions
    wanted: slice | Positions
    targets: slice | Positions


class Gallery:
    """Item `n` has the id `ids[n]`, the vector `matrix[rows[n]]` and the content hash `keys[n]`."""

    def __init__(
        self, ids: Sequence[str], matrix: Vectors, rows: NDArray[np.int64], keys: NDArray[np.bytes_]
    ) -> None:
        self.ids = ids
        self.matrix = matrix
        self.rows = rows
        self.keys = keys

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.ids)}

    def find(self, names: Sequence[str]) -> Positions:
        return np.array([self.positions[name] for name in names], np.intp)

    def names(self, positions: Positions) -> list[str]:
        return [self.ids[position] for position in positions.tolist()]

    @cached_property
    def sample(self) -> Sample:
        """The items with the lowest content hashes: the same in any order, and stable as files are added."""
        lowest = np.arange(len(self))
        if len(self) > Sample.SIZE:
            # Sorting every hash is slow, so their first 8 bytes, as numbers, choose which to sort.
            prefixes = self.keys.astype("S8").view(">u8").astype(np.uint64)
            lowest = np.flatnonzero(prefixes <= np.partition(prefixes, Sample.SIZE)[Sample.SIZE])
        return Sample(self.vectors(lowest[np.argsort(self.keys[lowest])][: Sample.SIZE]))

    def vectors(self, positions: Positions | slice = slice(None)) -> Vectors:
        return self.matrix[self.rows[positions]]

    def search(
        self, scorers: Sequence[Scorer], k: int, mask: Mask | None = None
    ) -> Iterator[tuple[Positions, Vectors]]:
        """Each scorer's best `k` positions among those that `mask` allows, with their scores."""
        allowed = None if mask is None else np.flatnonzero(mask)
        for scorer, scores in zip(scorers, self.scan(scorers, allowed), strict=True):
            shortlist = np.arange(len(scores))
            if k < len(scores):
                kth_score = np.partition(scores, -k)[-k]
                shortlist = np.flatnonzero(scores >= kth_score - SLACK * max(1, abs(kth_score)))
            positions, exact = self.order(scorer, shortlist if allowed is None else allowed[shortlist])
            yield positions[:k], exact[:k]

    def scores(self, scorer: Scorer, positions: Positions) -> Vectors:
        """These items' scores, which do not depend on which others were asked for."""
        scores = np.empty(len(positions), np.float32)
        probes = scorer.probes.astype(np.float64)
        for start in range(0, len(positions), BLOCK):
            block = slice(start, start + BLOCK)
            scores[block] = scorer.combine((probes @ self.vectors(positions[block]).T).astype(np.float32))
        return scores

    def explain(self, scorer: Scorer, positions: Positions) -> Mapping[str, Vectors]:
        """The named terms that add up to these items' scores."""
        return scorer.explain(self.vectors(positions))

    def order(self, scorer: Scorer, positions: Positions) -> tuple[Positions, Vectors]:
        """These positions best first, with their scores."""
        scores = self.scores(scorer, positions)
        best = np.argsort(-scores)
        tied = np.flatnonzero(np.diff(scores[best]) == 0)
        if len(tied):
            # Only the tied items get a key, because making one is slow.
            tie_keys = np.zeros(len(positions), "S8")
            for place in best[np.union1d(tied, tied + 1)]:
                tie_keys[place] = tie_key(self.ids[positions[place]])
            best = np.lexsort((tie_keys, -scores))
        return positions[best], scores[best]

    def rank_of(self, scorer: Scorer, scores: Vectors, position: int) -> int:
        """An item's 1-based rank, given the scorer's row of `scan`."""
        slack = SLACK * max(1, abs(scores[position]))
        above = scores > scores[position] + slack
        near, _ = self.order(scorer, np.flatnonzero(~above & (scores >= scores[position] - slack)))
        return int(above.sum() + np.flatnonzero(near == position)[0]) + 1

    def scan(self, scorers: Sequence[Scorer], positions: Positions | None = None) -> Iterator[Vectors]:
        """Each scorer's scores for the whole gallery, or for `positions`."""
        blocks = self._all_blocks if positions is None else _blocks(self.rows[positions])
        count = len(self if positions is None else positions)
        for group in chunked(scorers, min(512, max(1, MAX_SCORES // max(1, count)))):
            probes = np.concatenate([scorer.probes for scorer in group])
            bounds = np.cumsum([0, *(len(scorer.probes) for scorer in group)])
            scores = np.empty((len(group), count), np.float32)
            for block, dots in zip(blocks, self._products(probes, blocks), strict=True):
                for n, scorer in enumerate(group):
                    scores[n, block.targets] = scorer.combine(dots[bounds[n] : bounds[n + 1]])[block.wanted]
            yield from scores

    def _products(self, probes: Vectors, blocks: list[_Block]) -> Iterator[Vectors]:
        if len(probes) > FEW_PROBES or len(blocks) == 1:
            yield from (probes @ self.matrix[block.rows].T for block in blocks)
            return
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            yield from pool.map(lambda block: _tiled_dots(probes, self.matrix[block.rows]), blocks)

    @cached_property
    def _all_blocks(self) -> list[_Block]:
        return _blocks(self.rows)


def joined_ranges(starts: NDArray[np.int64], counts: NDArray[np.int64]) -> Positions:
    """For each start in turn, so many consecutive positions."""
    offsets = np.cumsum(counts) - counts
    return np.repeat(starts - offsets, counts) + np.arange(counts.sum())


def _blocks(rows: NDArray[np.int64]) -> list[_Block]:
    """Walks the rows in file order. A dense stretch is read in place, and a sparse one is gathered."""
    order = np.argsort(rows, kind="stable")
    blocks = []
    for start in range(0, len(rows), BLOCK):
        targets = order[start : start + BLOCK]
        wanted = rows[targets]
        first, last = wanted[0], wanted[-1]
        if last - first < 2 * len(wanted):
            blocks.append(_Block(slice(first, last + 1), _as_slice(wanted - first), _as_slice(targets)))
        else:
            blocks.append(_Block(wanted, slice(None), _as_slice(targets)))
    return blocks


def _as_slice(index: Positions) -> slice | Positions:
    """Consecutive positions as a slice, with which numpy copies nothing."""
    return slice(index[0], index[-1] + 1) if (np.diff(index) == 1).all() else index


def _tiled_dots(probes: Vectors, vectors: Vectors) -> Vectors:
    """`probes @ vectors.T`, quicker for a few probes, where BLAS spends most of its time copying.

    Each tile of vectors is read from memory once, and meets the other probes while it is in the CPU's cache.
    """
    whole = len(vectors) - len(vectors) % TILE
    tiles = vectors[:whole].reshape(-1, 1, TILE, vectors.shape[1])
    dots = np.matmul(tiles, probes[None, :, :, None]).transpose(1, 0, 2, 3).reshape(len(probes), whole)
    return np.hstack([dots, probes @ vectors[whole:].T])
