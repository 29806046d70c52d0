"""Joins a collection's files to the table of their parts, and gives each query its layer."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from square.gallery.exact import Gallery, Positions
from square.gallery.tiled import TiledGallery
from square.item import is_video
from square.regions.finding import PartKind
from square.regions.layer import Layer, PartLayer
from square.regions.places import PartIds, Places
from square.regions.table import PartTable, whole_photos

# Is given a layer's name and its gallery, and may put an approximate index in front of that.
Accelerate = Callable[[str, Gallery], Gallery]


class Layers:
    def __init__(
        self, files: Gallery, table: PartTable | None = None, accelerate: Accelerate = lambda _, exact: exact
    ) -> None:
        self.files, self.table, self._accelerate = files, table or PartTable.of(), accelerate

    def for_task(self, is_person_task: bool) -> Layer:
        return (self.people if is_person_task else None) or self.pictures

    @cached_property
    def pictures(self) -> Layer:
        """The photos and the videos' frames, each followed by its tiles."""
        files, table = self.files, self.table
        owners, parts = self._parts(people=False)
        if not len(parts):
            return Layer(self._accelerate("pictures", files))
        photos = np.flatnonzero([not is_video(name) for name in files.ids])
        order = np.argsort(np.concatenate([photos, owners]), kind="stable")

        def in_order(of_photos: np.ndarray, of_parts: np.ndarray) -> np.ndarray:
            return np.concatenate([of_photos, of_parts])[order]

        places = Places(in_order(photos, owners), in_order(whole_photos(len(photos)), table.parts[parts]))
        ids = PartIds(files.ids, places)
        rows = in_order(files.rows[photos], table.rows[parts])
        keys = in_order(files.keys[photos], table.keys[parts])
        if (places.parts["kind"] == PartKind.TILE).any():
            # A picture's first item is the whole of it.
            wholes = places.starts[places.pictures]
            gallery: Gallery = TiledGallery(ids, files.matrix, rows, keys, wholes)
        else:
            gallery = Gallery(ids, files.matrix, rows, keys)
        return PartLayer(self._accelerate("pictures", gallery), places, files.ids, of_people=False)

    @cached_property
    def people(self) -> Layer | None:
        """None where no person has been embedded."""
        files, table = self.files, self.table
        owners, parts = self._parts(people=True)
        if not len(parts):
            return None
        places = Places(owners, table.parts[parts])
        gallery = Gallery(PartIds(files.ids, places), files.matrix, table.rows[parts], table.keys[parts])
        return PartLayer(self._accelerate("people", gallery), places, files.ids, of_people=True)

    def _parts(self, people: bool) -> tuple[Positions, Positions]:
        """The people, or all other parts: each one's file, and its place in the table."""
        if not len(self.table.parts):
            return np.empty(0, np.intp), np.empty(0, np.intp)
        owners, parts = self.table.embedded_parts(self.files.keys)
        wanted = (self.table.parts["kind"][parts] == PartKind.PERSON) == people
        return owners[wanted], parts[wanted]
