"""Follows a picture whose file has been renamed or moved, so that an old address gives the same search."""

import os

import numpy as np

from square.index.collection import FolderCollection
from square.store.embedder import vector_key
from square.system.digests import last_digest
from square.web import schemas
from square.web.library import UPLOAD, Library, addresses
from square.web.names import id_of, name_of
from square.web.results import pictures


def picture_now(library: Library, picture_id: str) -> schemas.Picture | None:
    """The picture that an id stands for or once stood for. None if it has gone."""
    if picture_id.startswith(UPLOAD):
        if not library.file(picture_id):
            return None
        return schemas.Picture(**addresses(picture_id, picture_id[-12:]), item=picture_id, name="", path="")
    collection, name = library.collection(), name_of(picture_id)
    names = [name]
    if not library.file(picture_id):  # A region or a frame follows its file.
        file = collection.file_id(name)
        names = [successor + name.removeprefix(file) for successor in _successors(collection, file)]
    present = [name for name in names if library.file(id_of(name))]
    return next(iter(pictures(collection, present[:1])), None)


def _successors(collection: FolderCollection, name: str) -> list[str]:
    """The indexed pictures with the content that this name last had."""
    old_path = os.path.abspath(collection.folder) + os.sep + name.replace("/", os.sep)
    digest = last_digest(old_path, collection.embedder.cache)
    if digest is None:
        return []
    gallery, key = collection.gallery, vector_key(digest, collection.item(name))
    return gallery.names(np.flatnonzero(gallery.keys == key.encode()))
