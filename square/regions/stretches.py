"""Makes one result of the neighbouring frames that match. docs/regions.md describes both ways."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from square.gallery.exact import Gallery, Positions, joined_ranges
from square.gallery.scoring import Scorer
from square.regions.places import Places

# Neighbouring frames whose vectors have a lower cosine than this lie on two sides of a cut.
SAME_SHOT = 0.8
# A frame matches unless it falls below the best one by this share of that one's lead over a typical picture,
# and also by this share of the spread of pictures' scores.
LEAD_SHARE, SPREAD_SHARE = 0.25, 0.5
# How many pictures show what is typical, and how many are scored at once on the way through a video.
SAMPLED, BLOCK = 128, 64

# A person in another frame is taken for the same one from this cosine on.
SAME_PERSON = 0.85
# A person may be out of sight for this many seconds.
MAX_GAP = 2.0

EARLIER, LATER = -1, 1


class Stretches(ABC):
    """One query's stretches. Each is a list of items, one from each frame, around its best item."""

    def __init__(self, gallery: Gallery, places: Places, scorer: Scorer) -> None:
        self.gallery, self.places, self.scorer = gallery, places, scorer

    @abstractmethod
    def follow(self, best: int, direction: int) -> Iterator[int]:
        """The items that continue this one in earlier or in later frames, the nearest first."""

    @abstractmethod
    def claim(self, position: int) -> int:
        """What an item takes up, and no other result may have."""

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

    def __init__(self, gallery: Gallery, places: Places, scorer: Scorer) -> None:
        super().__init__(gallery, places, scorer)
        self._blocks: dict[int, list[tuple[int, float]]] = {}

    def claim(self, position: int) -> int:
        return int(self.places.pictures[position])

    def follow(self, best: int, direction: int) -> Iterator[int]:
        picture = self.claim(best)
        _, best_score = self._best_of(picture)
        typical, spread = self._statistics
        least_score = best_score - max(LEAD_SHARE * (best_score - typical), SPREAD_SHARE * spread)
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

    @cached_property
    def _statistics(self) -> tuple[float, float]:
        """The median and the spread of the pictures' scores."""
        count = self.places.picture_count
        scores = [score for _, score in self._best_of_each(np.arange(0, count, 1 + count // SAMPLED))]
        return float(np.median(scores)), float(np.std(scores))

    def _best_of_each(self, pictures: Positions) -> list[tuple[int, float]]:
        starts = self.places.starts[pictures]
        counts = self.places.starts[pictures + 1] - starts
        scores = self.gallery.scores(self.scorer, joined_ranges(starts, counts))
        by_picture = zip(starts.tolist(), np.split(scores, np.cumsum(counts)[:-1]), strict=True)
        return [(start + int(own.argmax()), float(own.max())) for start, own in by_picture]


class PersonStretches(Stretches):
    """For people. A stretch follows one person, by appearance, until they leave."""

    def claim(self, position: int) -> int:
        return position

    def follow(self, best: int, direction: int) -> Iterator[int]:
        places = self.places
        picture = last_seen = int(places.pictures[best])
        first_people = places.in_picture(picture)
        first_vectors, own = self.gallery.vectors(first_people), best - first_people[0]
        while places.seconds_between(last_seen, picture + direction) <= MAX_GAP:
            picture += direction
            people = places.in_picture(picture)
            cosines = self.gallery.vectors(people) @ first_vectors.T
            nearest = cosines[:, own].argmax()
            # Whoever is more like a bystander of the first frame is that bystander.
            if cosines[nearest, own] >= SAME_PERSON and cosines[nearest].argmax() == own:
                last_seen = picture
                yield int(people[nearest])
