"""Finds the pictures that an HTTP request names. No id is ever tried as a path."""

from dataclasses import dataclass, field
from typing import Any

from square.index.finder import FolderFinder
from square.parsing import Found
from square.web.library import UPLOAD, Library, UnknownPicture
from square.web.names import name_of


@dataclass(frozen=True)
class ServerFinder(FolderFinder):
    library: Library = field(kw_only=True)

    def find(self, picture: Any) -> Found:
        if picture.startswith(UPLOAD):
            return self.file(self.library.find(picture)[0])
        if found := self.find_id(self._name(picture)):
            return found
        raise UnknownPicture(f"{name_of(picture)[:200]} is not in the index")

    def ids_of(self, name: str) -> list[str]:
        return super().ids_of(self._name(name))

    def still_has(self, picture: str) -> bool:
        return picture.startswith(UPLOAD) or self.find_id(self._name(picture)) is not None

    def _name(self, given: str) -> str:
        """Pictures' ids are escaped, and products' ids are not."""
        name = name_of(given)
        return name if self.collection.file_id(name) in self.collection.gallery.positions else given
