"""A part of a data set as the pipeline searches it."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from square.catalogue.selection import Selection
from square.datasets import Part
from square.errors import ImageError, SquareError
from square.facts import table as facts
from square.facts.reader import read_photo
from square.facts.sidecars import find_sidecars
from square.gallery.exact import Gallery
from square.item import Item
from square.pipeline.collection import Collection
from square.regions.finding import find_parts
from square.regions.layers import Layers
from square.regions.options import NO_REGIONS, RegionOptions
from square.regions.people import People
from square.regions.table import PartTable
from square.store.embedder import Embedder
from square.store.given import GivenVectors
from square.system.progress import plural


class PartCollection(Collection):
    """Embeds whatever the cache lacks of the part's images, and of their regions."""

    def __init__(self, part: Part, embedder: Embedder, options: RegionOptions = NO_REGIONS) -> None:
        super().__init__(embedder, part_gallery(part, embedder))
        self.part = part
        if options:
            people = People(options.detector, embedder.cache)
            table = _region_table(part, self.gallery, embedder, options, people)
            # The store has grown by the regions' vectors.
            self.gallery.matrix = embedder.store.matrix()
            self.layers, self.people = Layers(self.gallery, table), people if options.people else None

    def item(self, name: str) -> Item:
        return self.part.item(name)

    @cached_property
    def selection(self) -> Selection:
        paths = [item.path for item in self.part.items]
        rows = [facts.as_row(photo) for photo in map(read_photo, paths, find_sidecars(paths))]
        return Selection(self.gallery.ids, np.array(rows, facts.DTYPE), None)


def part_gallery(part: Part, embedder: Embedder) -> Gallery:
    """An image without a vector is an error, since leaving it out would change the scores."""
    # Vectors that were computed elsewhere need no files.
    needs_files = not isinstance(embedder, GivenVectors)
    errors = {item.path: "no such file" for item in part.items if needs_files and not item.path.exists()}
    if not errors:
        embedded = embedder.embed(part.items)
        errors = {part.items[position].path: reason for position, reason in embedded.errors.items()}
    if not errors:
        return Gallery(
            [item.id for item in part.items], embedder.store.matrix(), embedded.rows, embedded.keys
        )
    path, reason = next(iter(errors.items()))
    if not needs_files:
        raise SquareError(f"{reason}; it lacks {plural(len(errors), 'image')} in all")
    raise SquareError(
        f"cannot read {plural(len(errors), 'image')}, first {path} ({reason}); "
        "`square check` lists them, and --skip-missing goes on without them"
    )


def _region_table(
    part: Part, files: Gallery, embedder: Embedder, options: RegionOptions, people: People
) -> PartTable:
    if any(item.view.crop for item in part.items):
        raise SquareError(f"{part.name} has crops of its own, so it goes without --regions")
    found = []
    for result in find_parts(part.items, options, people, lambda done, total: None):
        if isinstance(result, ImageError):
            raise result
        found.append(result)
    embedded = embedder.require([region.item for file in found for region in file.parts])
    return replace(PartTable.of(files.keys.tolist(), found), keys=embedded.keys, rows=embedded.rows)


def check_filter(where: str, group_by: str) -> None:
    """Raises what a search would about these two, with no pictures read."""
    selection = Selection([], facts.unread(0), None)
    if where:
        selection.mask(where)
    if group_by:
        selection.groups(group_by)
