"""What is searched: a folder, or a part of a data set."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from square.catalogue.selection import Selection
from square.data import Vectors
from square.facts.table import shutter_time
from square.folder.copies import leaders
from square.gallery.exact import Gallery, Mask, Positions
from square.gallery.scope import Scope
from square.gallery.scoring import Scorer
from square.item import Item, is_video
from square.query import Query
from square.regions.layer import Layer
from square.regions.layers import Layers
from square.regions.people import People
from square.store.embedder import Embedder
from square.system.progress import plural

# A photo's copies are first looked for among so many of its nearest pictures.
NEIGHBOURS = 40


class Collection(ABC):
    def __init__(
        self, embedder: Embedder, gallery: Gallery, layers: Layers | None = None, people: People | None = None
    ) -> None:
        self.embedder = embedder
        # One entry for each file. What a query ranks is its `layer`, which may have many for a file.
        self.gallery = gallery
        self.layers = layers or Layers(gallery)
        # Finds the people in a picture, where the collection has embedded its own.
        self.people = people
        self._last_filter: tuple[tuple[str, str, str], Scope] | None = None

    @abstractmethod
    def item(self, name: str) -> Item:
        """The file and view that an id of the gallery stands for."""

    @property
    @abstractmethod
    def selection(self) -> Selection:
        """What filters know of the items: their photos' facts, and a catalogue if there is one."""

    def vectors(self, items: Sequence[Item]) -> Vectors:
        if any(item.view.box or item.view.time is not None for item in items):
            return self.embedder.images(items)
        return self.gallery.vectors(self.gallery.find([item.id for item in items]))

    @property
    def hides(self) -> bool:
        """Whether some items are results only if a filter asks for them."""
        return False

    def positions_of(self, picture: Item) -> list[int]:
        """Where the gallery has this picture's file."""
        position = self.gallery.positions.get(picture.id)
        return [] if position is None else [position]

    def layer(self, query: Query) -> Layer:
        return self.layers.for_task(query.traits.person)

    def scope(self, query: Query) -> Scope:
        """Which items of its layer may be this query's results."""
        frames = [item for item in query.pictures if item.view.time is not None]
        moments = [(position, item.view.time) for item in frames for position in self.positions_of(item)]
        return self.layer(query).scope(self.file_scope(query), moments)

    def file_scope(self, query: Query) -> Scope:
        allowed = self.filtered(query.under, query.where, query.group_by)
        scope = replace(Scope.of(query, self.gallery), mask=allowed.mask, groups=allowed.groups)
        if query.distinct and query.unliked:
            # A result stood for its copies, so none of them may take its place.
            scope = replace(scope, excluded=np.union1d(scope.excluded, self._with_copies(query.unliked)))
        return scope

    def filtered(self, under: str = "", where: str = "", group_by: str = "") -> Scope:
        """The items that pass, and their groups. Queries with the same filter share one scan."""
        key = under, where, group_by
        if self._last_filter is None or self._last_filter[0] != key:
            mask = subfolder_mask(self.gallery, under)
            if where or self.hides:
                passing = self.selection.mask(where)
                mask = passing if mask is None else mask & passing
            groups = self.selection.groups(group_by, where) if group_by else None
            self._last_filter = key, Scope(mask=mask, groups=groups)
        return self._last_filter[1]

    def filter_notes(self, under: str, where: str) -> list[str]:
        """Says what a filter leaves out only because something about it is unknown."""
        if not where:
            return []
        notes, undated = self.selection.notes(where), self.selection.undated(where)
        if undated is None:
            return notes
        if (inside := subfolder_mask(self.gallery, under)) is not None:
            undated = undated & inside
        if count := int(undated.sum()):
            left_out = f"The filter leaves out {plural(count, 'picture')} with no date."
            return [*notes, f"{left_out} To find them, ask `taken is null`."]
        return notes

    def leaders(self, positions: Positions, layer: Layer | None = None) -> list[int]:
        """For each place in a ranking, the place of the best result that it is a copy of, or its own."""
        searched, facts = layer or self.layers.pictures, self.selection.facts

        def describe(position: int) -> tuple[Path, np.datetime64]:
            (file,) = searched.files(np.array([position]))
            return self.item(self.gallery.ids[file]).path, shutter_time(facts[file])

        return leaders(searched.gallery, searched.wholes(positions), describe, searched.view)

    def pixels(self, positions: Positions, layer: Layer) -> NDArray[np.int64]:
        """How many pixels each item's file has, or 0 where that is not known."""
        facts = self.selection.facts[layer.files(positions)]
        return np.maximum(facts["width"], 0).astype(np.int64) * facts["height"]

    def _with_copies(self, pictures: Sequence[Item]) -> Positions:
        """The positions of those that are indexed photos, and of their copies and burst frames."""
        photos = [at for item in pictures if not is_video(item.path) for at in self.positions_of(item)]
        scorers = [Scorer(vector[None]) for vector in self.gallery.vectors(np.array(photos, np.intp))]
        found: list[int] = []
        searches = self.gallery.search(scorers, NEIGHBOURS) if scorers else ()
        for photo, scorer, (nearest, _) in zip(photos, scorers, searches, strict=True):
            copies = self._copies_among(photo, nearest)
            # A long burst fills the list, and may go on below it.
            while 2 * len(copies) > len(nearest) and len(nearest) < len(self.gallery):
                nearest, _ = next(self.gallery.search([scorer], 4 * len(nearest)))
                copies = self._copies_among(photo, nearest)
            found += copies
        return np.array(found, np.intp)

    def _copies_among(self, photo: int, nearest: Positions) -> list[int]:
        """The photo itself is one of them."""
        others = [at for at in nearest.tolist() if at != photo and not is_video(self.gallery.ids[at])]
        positions = [photo, *others]
        found = self.leaders(np.array(positions, np.intp), Layer(self.gallery))
        return [at for at, leader in zip(positions, found, strict=True) if leader == 0]


def subfolder_mask(gallery: Gallery, subfolder: str) -> Mask | None:
    prefix = subfolder.strip("/") + "/"
    if prefix == "/":
        return None
    return np.array([name.startswith(prefix) for name in gallery.ids], bool)
