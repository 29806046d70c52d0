"""The pictures that the server knows by id, and their copies for a browser."""

import io
from pathlib import Path
from typing import Any
from urllib.parse import quote

from PIL import Image
from starlette.exceptions import HTTPException

from square.errors import ImageError, SquareError
from square.index import Index
from square.index.collection import FolderCollection
from square.item import Box, Item, View
from square.pictures import images
from square.pictures.decoding import decode
from square.store.embedder import view_key
from square.store.file_cache import content_name, open_file_cache, uploads
from square.system.digests import file_digests
from square.web.names import name_of
from square.web.schemas import MAX_UPLOAD_PIXELS

SIDES = {"thumbnail": 400, "large": 2000}
UPLOAD = "upload:"


def addresses(picture_id: str, key: str) -> dict[str, Any]:
    """`v` changes with the content, so a browser may keep a picture for good."""
    query = f"id={quote(picture_id)}&v={key[:12]}"
    return {"id": picture_id, **{size: f"/api/image?{query}&size={size}" for size in SIDES}}


class UnknownPicture(SquareError):
    """An id that the server does not know, or no longer does."""


class Library:
    """No id is ever used as a path: it is looked up in the index or among the uploads."""

    def __init__(self, index: Index) -> None:
        self.index = index
        self.uploads = uploads(index.cache)
        self.thumbnails = open_file_cache(index.cache, "thumbnails", 1_000_000_000)
        self.grids = open_file_cache(index.cache, "grids", 100_000_000)
        # Whether clients may learn where a photo was taken.
        self.shows_places = True

    def collection(self, remember: bool = True) -> FolderCollection:
        return self.index.storage.collection(remember, self.shows_places)

    def find(self, picture_id: str) -> tuple[Path, str]:
        """The file, and a key that changes with its content."""
        item, key = self.item(picture_id)
        return item.path, key

    def item(self, picture_id: str) -> tuple[Item, str]:
        """Like `find`, with the region or the frame that the id names."""
        if picture_id.startswith(UPLOAD):
            name = picture_id.removeprefix(UPLOAD)
            if path := self.uploads.get(name):
                return Item(picture_id, path), name
            raise UnknownPicture("that upload is no longer kept; upload the picture again")
        collection, name = self.collection(), name_of(picture_id)
        position = collection.gallery.positions.get(collection.file_id(name))
        if position is None:
            raise UnknownPicture(f"{name[:200]} is not in the index")
        return collection.item(name), collection.gallery.keys[position].decode()

    def file(self, picture_id: str) -> Path | None:
        """The picture's file, or None if it is no longer there."""
        try:
            path, _ = self.find(picture_id)
        except UnknownPicture:
            return None
        return path if path.is_file() else None

    def jpeg(self, picture_id: str, size: str, box: Box | None = None) -> bytes:
        """Drawn afresh, so that it is upright, in sRGB, and says nothing of where it was taken."""
        item, key = self.item(picture_id)
        path, view = item.path, View(box=box, time=item.view.time)
        if size == "thumbnail" and (kept := self.thumbnails.get(view_key(key, view))):
            return kept.read_bytes()
        # A thumbnail is kept under the hash of the file as it is now, which need not be the index's key.
        (digest,) = file_digests([path], self.index.cache)
        if isinstance(digest, OSError):
            raise UnknownPicture(f"cannot read {name_of(picture_id)}: {digest.strerror}")
        key = view_key(digest, view)
        if size == "thumbnail" and (kept := self.thumbnails.get(key)):
            return kept.read_bytes()
        data = images.jpeg_bytes(images.thumbnail(path, view, SIDES[size]), 85)
        if size == "thumbnail":
            self.thumbnails.put(key, data)
        return data

    def people(self, picture_id: str) -> list[Box]:
        people = self.index.options.people
        if people is None:
            raise SquareError("this folder's people are not indexed; start the server with --regions people")
        item, _ = self.item(picture_id)
        return people.boxes(item)

    def upload(self, data: bytes) -> str:
        """Keeps the very bytes, so that a picture from the folder is known as itself."""
        _check_header(data)
        name = content_name(data)
        try:
            self.index.embedder.images([Item(name, self.uploads.put(name, data))])
        except ImageError as error:
            self.uploads.drop(name)
            raise HTTPException(415, f"cannot read the upload: {error.reason}") from None
        return UPLOAD + name

    def keep_grid(self, grid: Image.Image) -> str:
        data = images.jpeg_bytes(grid)
        name = content_name(data)
        self.grids.put(name, data)
        return name


def _check_header(data: bytes) -> None:
    """Refuses too large a picture before it is decoded."""

    def admit(pixels: int, cost: int) -> None:
        if pixels > MAX_UPLOAD_PIXELS:
            raise Image.DecompressionBombError
        raise _Admitted

    try:
        decode(io.BytesIO(data), None, admit)
    except _Admitted:
        pass
    except Image.DecompressionBombError:
        raise HTTPException(
            413, f"an upload may have at most {MAX_UPLOAD_PIXELS // 10**6} megapixels"
        ) from None
    except Exception:  # Decoders raise nearly every built-in type on damaged files.
        raise HTTPException(415, "the upload is not an image in a format that square reads") from None


class _Admitted(BaseException):
    """Stops the decoding once the header has passed."""
