"""A layer is what one query ranks: the files themselves, their pictures and tiles, or their people.

A picture is a photo or one frame of a video. An item is anything that has a vector: a whole picture, a tile
or a person. A position is an item's place in the layer's gallery.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from square.data import Vectors
from square.gallery.exact import Gallery, Mask, Positions
from square.gallery.scope import Scope, search_within
from square.gallery.scoring import Scorer
from square.item import WHOLE, Box, View, part_id
from square.regions.finding import PartKind
from square.regions.places import Places
from square.regions.stretches import PersonStretches, SceneStretches, Stretches

# How many frames are looked at first, for each result that is wanted.
FRAMES = 8

# A file's position, and for a video perhaps a second.
Moment = tuple[int, float | None]


class Match(NamedTuple):
    """Where a result matched."""

    # The file's id, or for a video that of the stretch's first item.
    id: str
    box: Box | None = None
    # The seconds at which the stretch begins and ends.
    stretch: tuple[float, float] | None = None


class Layer:
    """The files themselves, each with one vector."""

    of_people = has_regions = False

    def __init__(self, gallery: Gallery) -> None:
        self.gallery = gallery

    def files(self, positions: Positions) -> Positions:
        """The positions of these items' files."""
        return positions

    def view(self, position: int) -> View:
        """The region and the frame that an item shows of its file."""
        return WHOLE

    def wholes(self, positions: Positions) -> Positions:
        """For each item, the one that `distinct` compares: its whole picture, or a person as they are."""
        return positions

    def scope(self, file_scope: Scope, frames: Sequence[Moment] = ()) -> Scope:
        """A scope of files as one of items. `frames` are excluded too."""
        return file_scope

    def search(
        self, scorers: Sequence[Scorer], scopes: Sequence[Scope], k: int
    ) -> Iterator[tuple[Positions, Vectors]]:
        """For each scorer, the best item of each of its best `k` results, with their scores."""
        return search_within(self.gallery, scorers, scopes, k)

    def matches(self, scorer: Scorer, positions: Positions) -> list[Match]:
        return [Match(name) for name in self.gallery.names(positions)]


class PartLayer(Layer):
    """Many items for each file. A photo gives one result, and a video one for each stretch."""

    def __init__(self, gallery: Gallery, places: Places, file_ids: Sequence[str], of_people: bool) -> None:
        super().__init__(gallery)
        self.places, self.file_ids, self.of_people = places, file_ids, of_people
        self.has_regions = bool((places.parts["kind"] != PartKind.WHOLE).any())
        self._has_videos = bool(places.in_video.any())
        self._last_filter: tuple[Scope, Scope] | None = None

    def files(self, positions: Positions) -> Positions:
        return self.places.files[positions]

    def view(self, position: int) -> View:
        return View(box=self.places.box(position), time=self.places.time(position))

    def wholes(self, positions: Positions) -> Positions:
        return positions if self.of_people else self.places.starts[self.places.pictures[positions]]

    def scope(self, file_scope: Scope, frames: Sequence[Moment] = ()) -> Scope:
        excluded = self._items_of([*((file, None) for file in file_scope.excluded.tolist()), *frames])
        candidates = None
        if file_scope.candidates is not None:
            candidates = self._items_of([(file, None) for file in file_scope.candidates.tolist()])
        sharing = file_scope.sharing and file_scope.sharing.of_parts(self.places.files)
        return replace(self._filtered(file_scope), excluded=excluded, candidates=candidates, sharing=sharing)

    def search(
        self, scorers: Sequence[Scorer], scopes: Sequence[Scope], k: int
    ) -> Iterator[tuple[Positions, Vectors]]:
        if not self._has_videos:
            yield from super().search(scorers, scopes, k)
            return
        rankings = super().search(scorers, scopes, FRAMES * k)
        for scorer, scope, (positions, scores) in zip(scorers, scopes, rankings, strict=True):
            stretches, depth = self._stretches(scorer), FRAMES * k
            while True:
                best = list(islice(stretches.leaders(positions, scope.excluded), k))
                if len(best) == k or len(positions) < depth:
                    break
                depth *= FRAMES  # A few long stretches have filled the list.
                positions, scores = next(super().search([scorer], [scope], depth))
            yield positions[best], scores[best]

    def matches(self, scorer: Scorer, positions: Positions) -> list[Match]:
        places, stretches, matches = self.places, self._stretches(scorer), []
        for position in positions.tolist():
            file_id = self.file_ids[places.files[position]]
            if not places.in_video[position]:
                matches.append(Match(file_id, places.box(position)))
                continue
            stretch = stretches.around(position)
            box, frames = places.box(stretch[0]), places.parts[stretch]
            time, until = float(frames["time"][0]), float(frames["until"][-1])
            matches.append(Match(part_id(file_id, box, time), box, (time, until)))
        return matches

    def best_vector(self, scorer: Scorer, moment: Moment) -> Vectors | None:
        """That of the item of a file or a frame that matches best. None where it has no item."""
        positions, _ = self.gallery.order(scorer, self.places.in_file(*moment))
        return self.gallery.vectors(positions[:1])[0] if len(positions) else None

    def _stretches(self, scorer: Scorer) -> Stretches:
        kind = PersonStretches if self.of_people else SceneStretches
        return kind(self.gallery, self.places, scorer)

    def _items_of(self, moments: Sequence[Moment]) -> Positions:
        return np.concatenate([np.empty(0, np.intp), *(self.places.in_file(*moment) for moment in moments)])

    def _filtered(self, file_scope: Scope) -> Scope:
        """The files' mask and groups for their items. Queries with the same mask can share one scan."""
        last = self._last_filter
        if last and last[0].mask is file_scope.mask and last[0].groups is file_scope.groups:
            return last[1]
        files = self.places.files
        mask: Mask | None = None if file_scope.mask is None else file_scope.mask[files]
        scope = Scope(
            mask=mask, groups=self._groups if file_scope.groups is None else file_scope.groups[files]
        )
        self._last_filter = file_scope, scope
        return scope

    @cached_property
    def _groups(self) -> NDArray[np.int64]:
        """Each picture is a group. In a video each person stays apart, to be followed through the frames."""
        places = self.places
        if not self.of_people:
            return places.pictures
        return np.where(places.in_video, places.picture_count + np.arange(len(places.files)), places.pictures)
