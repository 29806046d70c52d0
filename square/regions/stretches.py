"""Makes one result of the neighbouring frames that match. docs/regions.md describes both ways."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile

import numpy as np

from square.data import Vectors
from square.gallery.exact import Gallery, Mask, Positions, joined_ranges
from square.gallery.scoring import Scorer
from square.regions.places import Places

# Neighbouring frames whose vectors have a lower cosine than this lie on two sides of a cut.
SAME_SHOT = 0.8
# How many pictures show what is typical, and how many are scored at once on the way through a video.
SAMPLED, BLOCK = 128, 64

# From the first of these cosines on, someone is taken for the same person if they are within reach and still
# match the query. About one stranger in six has it too. From the second on, their look is enough.
SIMILAR, IDENTICAL = 0.9, 0.96
# A result shows its stretch's first frame. So up to this many are dropped, until one has this cosine.
MAX_UNCLEAR, CLEAR = 2, 0.93
# In a second, a person's box moves by at most so many of its own widths and heights.
REACH = (4.0, 0.75)
# A person may be out of sight for this many seconds.
MAX_GAP = 2.0

EARLIER, LATER = -1, 1


class Stretches(ABC):
    """One query's stretches. Each is a list of items, one from each frame, around its best item."""

    # A frame matches unless it falls below the best one by this share of that one's lead over a typical
    # result, and also by this share of the spread of the scores.
    lead_share: float
    spread_share: float

    def __init__(self, gallery: Gallery, places: Places, scorer: Scorer) -> None:
        self.gallery, self.places, self.scorer = gallery, places, scorer

    @abstractmethod
    def follow(self, best: int, direction: int) -> Iterator[int]:
        """The items that continue this one in earlier or in later frames, the nearest first."""

    @abstractmethod
    def claim(self, position: int) -> int:
        """What an item takes up, and no other result may have."""

    @abstractmethod
    def typical_scores(self) -> Vectors:
        """The scores of a sample of whatever may be a result."""

    def least_score(self, best_score: float) -> float:
        """What a neighbouring frame must score to match too."""
        typical, spread = self._statistics
        return best_score - max(self.lead_share * (best_score - typical), self.spread_share * spread)

    @cached_property
    def _statistics(self) -> tuple[float, float]:
        scores = self.typical_scores()
        return float(np.median(scores)), float(np.std(scores))

    def around(self, best: int) -> list[int]:
        earlier = list(self.follow(best, EARLIER))
        return [*reversed(earlier), best, *self.follow(best, LATER)]

    def leaders(self, ranking: Positions, excluded: Positions) -> Iterator[int]:
        """The places in a ranking of the photos, and of each stretch's best item.

        A stretch that reaches a better one is part of it. One that reaches an excluded item is no result.
        """
        claimed = set(map(self.claim, excluded.tolist()))
        spans = set()
        for place, position in enumerate(ranking.tolist()):
            if not self.places.in_video[position]:
                yield place
            elif self.claim(position) not in claimed:
                stretch, is_separate = self._unclaimed_around(position, claimed)
                claimed.update(map(self.claim, stretch))
                # Two people who are in just the same frames give one result, as they do in a photo.
                span = self.places.pictures[min(stretch)], self.places.pictures[max(stretch)]
                if is_separate and span not in spans:
                    spans.add(span)
                    yield place

    def _unclaimed_around(self, best: int, claimed: set[int]) -> tuple[list[int], bool]:
        """The stretch up to where it meets a claimed item, and whether it meets none."""
        stretch, is_separate = [best], True
        for direction in (EARLIER, LATER):
            for position in self.follow(best, direction):
                if self.claim(position) in claimed:
                    is_separate = False
                    break
                stretch.append(position)
        return stretch, is_separate


class SceneStretches(Stretches):
    """For whole frames and their tiles. A stretch ends at a cut, or where the score falls."""

    lead_share, spread_share = 0.25, 0.5

    def __init__(self, gallery: Gallery, places: Places, scorer: Scorer) -> None:
        super().__init__(gallery, places, scorer)
        self._blocks: dict[int, list[tuple[int, float]]] = {}

    def claim(self, position: int) -> int:
        return int(self.places.pictures[position])

    def follow(self, best: int, direction: int) -> Iterator[int]:
        picture = self.claim(best)
        _, best_score = self._best_of(picture)
        least_score = self.least_score(best_score)
        while self._same_shot(picture, picture + direction):
            picture += direction
            position, score = self._best_of(picture)
            if score < least_score:
                return
            yield position

    def _same_shot(self, picture: int, other: int) -> bool:
        if self.places.seconds_between(picture, other) > 0:
            return False
        frame, other_frame = self.gallery.vectors(self.places.starts[[picture, other]])
        return bool(frame @ other_frame >= SAME_SHOT)

    def _best_of(self, picture: int) -> tuple[int, float]:
        """A picture's best item, and its score."""
        block, place = divmod(picture, BLOCK)
        if block not in self._blocks:
            end = min(BLOCK * (block + 1), self.places.picture_count)
            self._blocks[block] = self._best_of_each(np.arange(BLOCK * block, end))
        return self._blocks[block][place]

    def typical_scores(self) -> Vectors:
        sampled = _evenly_spread(self.places.picture_count)
        return np.array([score for _, score in self._best_of_each(sampled)])

    def _best_of_each(self, pictures: Positions) -> list[tuple[int, float]]:
        starts = self.places.starts[pictures]
        counts = self.places.starts[pictures + 1] - starts
        scores = self.gallery.scores(self.scorer, joined_ranges(starts, counts))
        by_picture = zip(starts.tolist(), np.split(scores, np.cumsum(counts)[:-1]), strict=True)
        return [(start + int(own.argmax()), float(own.max())) for start, own in by_picture]


class PersonStretches(Stretches):
    """For people. A stretch follows one person from frame to frame, by appearance and place."""

    # A person's score varies much with their pose.
    lead_share, spread_share = 0.5, 1.0

    def claim(self, position: int) -> int:
        return position

    def typical_scores(self) -> Vectors:
        return self.gallery.scores(self.scorer, _evenly_spread(len(self.gallery)))

    def around(self, best: int) -> list[int]:
        """People often come into view half hidden."""
        stretch = super().around(best)
        look, *first_looks = self.gallery.vectors(np.array([best, *stretch[:MAX_UNCLEAR]]))
        unclear = list(takewhile(lambda other: other @ look < CLEAR, first_looks))
        return stretch[len(unclear) :]

    def follow(self, best: int, direction: int) -> Iterator[int]:
        places, gallery = self.places, self.gallery
        first = np.array([best])
        (look,), (best_score,) = gallery.vectors(first), gallery.scores(self.scorer, first)
        least_score = self.least_score(best_score)
        last_seen, picture = best, int(places.pictures[best]) + direction
        while places.seconds_between(places.pictures[last_seen], picture) <= MAX_GAP:
            people = places.in_picture(picture)
            # Always against the best frame. Going by the last one would drift from person to person.
            cosines = gallery.vectors(people) @ look
            is_same = (cosines >= SIMILAR) & self._within_reach(last_seen, people)
            is_same[is_same] = gallery.scores(self.scorer, people[is_same]) >= least_score
            is_same |= cosines >= IDENTICAL
            if is_same.any():
                last_seen = int(people[is_same][cosines[is_same].argmax()])
                yield last_seen
            picture += direction

    def _within_reach(self, person: int, others: Positions) -> Mask:
        start, ends = self.places.parts[person], self.places.parts[others]
        size = start["box"][2:] - start["box"][:2]
        seconds = max(1.0, abs(ends["time"][0] - start["time"]))
        # How far each side of the box has moved, so that a change of size counts too.
        moves = np.abs(ends["box"] - start["box"]).reshape(-1, 2, 2)
        return (moves <= seconds * size * REACH).all(axis=(1, 2))


def _evenly_spread(count: int) -> Positions:
    return np.arange(0, count, 1 + count // SAMPLED)
