"""Groups results where one picture may show several products, so that none of them hides another."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from square.data import Vectors
from square.gallery.exact import Gallery, Mask, Positions, joined_ranges
from square.gallery.scoring import Scorer


def _none() -> Positions:
    return np.empty(0, np.intp)


@dataclass(frozen=True)
class Sharing:
    """The pairs of a picture and a catalogue's link that may be results, by picture and preference."""

    pictures: Positions
    links: Positions
    groups: NDArray[np.int64]
    # What one query leaves out.
    excluded_pictures: Positions = field(default_factory=_none)
    excluded_links: Positions = field(default_factory=_none)
    excluded_groups: NDArray[np.int64] = field(default_factory=_none)

    def of_parts(self, files: Positions) -> "Sharing":
        """The same for a gallery of the pictures' parts. `files` gives each part's picture."""
        starts, ends = (np.searchsorted(self.pictures, files, side) for side in ("left", "right"))
        pairs = joined_ranges(starts, ends - starts)
        return replace(
            self,
            pictures=np.repeat(np.arange(len(files)), ends - starts),
            links=self.links[pairs],
            groups=self.groups[pairs],
            excluded_pictures=np.flatnonzero(np.isin(files, self.excluded_pictures)),
        )

    def assign(self, ranking: Positions) -> list[list[int]]:
        """For each picture, a link for each group of which it is the best picture."""
        assigned: list[list[int]] = [[] for _ in ranking]
        for place, pair in self._best_pairs(ranking):
            assigned[place].append(int(self.links[pair]))
        return assigned

    def best(
        self,
        gallery: Gallery,
        scorer: Scorer,
        k: int,
        mask: Mask | None,
        ranking: Positions,
        look_further: bool,
    ) -> tuple[Positions, Vectors]:
        """The best `k` pictures that are some group's best. `ranking` is the start of the whole ranking."""
        while True:
            found = self._best_pairs(ranking)
            ranking = ranking[sorted({place for place, _ in found})]
            if len(ranking) >= k or not look_further:
                break
            # Large groups filled the list. Look again without them.
            done = np.concatenate([self.excluded_groups, self.groups[[pair for _, pair in found]]])
            is_open = ~np.isin(self.groups, done) & ~np.isin(self.links, self.excluded_links)
            left = np.bincount(self.pictures[is_open], minlength=len(gallery)) > 0
            left[self.excluded_pictures] = False
            left = left if mask is None else left & mask
            further = next(gallery.search([scorer], 8 * k, left))[0] if left.any() else _none()
            ranking, look_further = np.concatenate([ranking, further]), len(further) == 8 * k
        return gallery.order(scorer, ranking[:k])

    def _best_pairs(self, ranking: Positions) -> list[tuple[int, int]]:
        """Each group's first pair, with the place of its picture in the ranking."""
        starts, ends = (np.searchsorted(self.pictures, ranking, side).tolist() for side in ("left", "right"))
        seen, excluded_links = set(self.excluded_groups.tolist()), set(self.excluded_links.tolist())
        found = []
        for place in np.flatnonzero(~np.isin(ranking, self.excluded_pictures)).tolist():
            for pair in range(starts[place], ends[place]):
                if self.groups[pair] not in seen and self.links[pair] not in excluded_links:
                    seen.add(self.groups[pair])
                    found.append((place, pair))
        return found
