"""A part of a data set as the pipeline searches it."""

from functools import cached_property

import numpy as np

from square.catalogue.selection import Selection
from square.datasets import Part
from square.errors import SquareError
from square.folder import facts
from square.gallery.exact import Gallery
from square.item import Item
from square.pipeline.collection import Collection
from square.store.embedder import Embedder
from square.store.given import GivenVectors
from square.system.progress import plural


class PartCollection(Collection):
    """Embeds whatever the cache lacks of the part's images."""

    def __init__(self, part: Part, embedder: Embedder) -> None:
        super().__init__(embedder, part_gallery(part, embedder))
        self.part = part

    def item(self, name: str) -> Item:
        return self.part.item(name)

    @cached_property
    def selection(self) -> Selection:
        photos = np.array([facts.read_facts(item.path) for item in self.part.items], facts.DTYPE)
        return Selection(self.gallery.ids, photos, None)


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


def check_filter(where: str, group_by: str) -> None:
    """Raises what a search would about these two, with no pictures read."""
    selection = Selection([], facts.unread(0), None)
    if where:
        selection.mask(where)
    if group_by:
        selection.groups(group_by)
