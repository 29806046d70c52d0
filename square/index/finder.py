"""Finds the pictures that a folder's query names: by id, as products, as files, or in memory."""

import io
import os
from dataclasses import dataclass
from numbers import Real
from pathlib import Path

import numpy as np
from PIL.Image import Image

from square.errors import ImageError, SquareError
from square.gallery.scoring import Scorer
from square.index.collection import FolderCollection
from square.index.hits import Hit
from square.item import Item, is_video
from square.parsing import Found
from square.pictures import images
from square.store.file_cache import uploads
from square.values import as_text

# A picture in memory is compared, pixel by pixel, with up to so many indexed ones that are this near.
TWINS, TWIN_COSINE = 4, 0.95


@dataclass(frozen=True)
class FolderFinder:
    collection: FolderCollection
    # Whether a text is first of all a file's path, as in a single search, or an id, as in a batch.
    files_first: bool = False

    def find(self, picture: object) -> Found:
        if isinstance(picture, Real) and not self.files_first:
            picture = as_text(picture, "reference")  # JSON may give an id as a number.
        if isinstance(picture, Hit):
            return Found(self.file(picture.path).item.with_view(box=picture.box, time=picture.time))
        if not isinstance(picture, str):
            return self.file(self._as_path(picture))
        is_file = os.path.isfile(os.path.expanduser(picture))
        may_be_id = not (self.files_first and is_file)
        if may_be_id and (found := self.find_id(picture.strip().replace("\\", "/"))):
            return found
        if not is_file and not self.files_first:
            raise SquareError(f"{picture[:200]!r} is no picture in the folder, no product's id, and no file")
        return self.file(Path(picture))

    def find_id(self, name: str) -> Found | None:
        """An indexed picture, a region or a frame of one, or else a product."""
        if (file := self.collection.file_id(name)) in self.collection.gallery.positions:
            return Found(self.collection.item(name), [] if is_video(file) else [file])
        if self._product_pictures(name) is not None:
            return self.find_product(name)
        return None

    def find_product(self, name: str) -> Found:
        """Its main picture. The product is no result, in any variant."""
        pictures = self._product_pictures(name)
        if pictures is None:
            raise SquareError(f"no product has the id {name[:200]!r}")
        if not pictures:
            raise SquareError(f"no picture is indexed for the product {name[:200]!r}")
        return Found(self.collection.item(pictures[0]), self._to_exclude(name, whole=True))

    def ids_of(self, name: str) -> list[str]:
        if (file := self.collection.file_id(name)) in self.collection.gallery.positions:
            return [file]
        return self._to_exclude(name, whole=False)

    def file(self, path: Path) -> Found:
        """It is seen as the folder's own pictures were."""
        return Found(Item(str(path), Path(os.path.expanduser(path)), self.collection.view))

    def _to_exclude(self, name: str, whole: bool) -> list[str]:
        catalogue = self.collection.selection.catalogue
        return catalogue.to_exclude(name, self.collection.gallery.ids, whole) if catalogue else []

    def _product_pictures(self, name: str) -> list[str] | None:
        catalogue = self.collection.selection.catalogue
        positions = catalogue.pictures(name) if catalogue else None
        return None if positions is None else [self.collection.gallery.ids[at] for at in positions]

    def _as_path(self, picture: object) -> Path:
        """The stages and the cache work with files, so a picture in memory is saved among the uploads."""
        if isinstance(picture, os.PathLike):
            return Path(picture)
        if isinstance(picture, bytes | bytearray):
            images.load(io.BytesIO(picture), side=64)  # What is no picture is refused, and not kept.
            return uploads(self.collection.embedder.cache).add(bytes(picture))
        if isinstance(picture, Image):
            pixels, buffer = images.normalised(picture), io.BytesIO()
            pixels.save(buffer, "PNG", compress_level=1)
            path = uploads(self.collection.embedder.cache).add(buffer.getvalue())
            return self._indexed_twin(pixels, path) or path
        raise SquareError(f"a reference is a path, a PIL image, bytes or a Hit, not {type(picture).__name__}")

    def _indexed_twin(self, pixels: Image, path: Path) -> Path | None:
        """The indexed file that a picture was opened from, so that it is not its own result."""
        gallery = self.collection.gallery
        vector = self.collection.embedder.images([self.file(path).item])
        positions, cosines = next(gallery.search([Scorer(vector)], TWINS))
        for name in gallery.names(positions[cosines > TWIN_COSINE]):
            candidate = self.collection.item(name).path
            try:
                if np.array_equal(np.asarray(images.load(candidate)), np.asarray(pixels)):
                    return candidate
            except ImageError:
                continue
        return None
