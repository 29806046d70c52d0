"""A folder's catalogue, if it has one. Without one, DuckDB is not imported."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from square.errors import SquareError
from square.folder.settings import FolderSettings
from square.folder.updating import Summary
from square.gallery.exact import Gallery
from square.system.files import fingerprint
from square.system.progress import plural

if TYPE_CHECKING:
    from square.catalogue.lookup import Catalogue
    from square.catalogue.table import Table

# A CSV file; None for the one remembered; False for none.
Source = str | Path | Literal[False] | None


@dataclass(frozen=True)
class CatalogueSummary(Summary):
    rows: int
    rows_without_image: int
    images_without_row: int

    def __str__(self) -> str:
        return (
            f"{super().__str__()} Catalogue: {plural(self.rows, 'row')}, {self.rows_without_image:,} with no"
            f" image; {plural(self.images_without_row, 'image')} with no row."
        )


class Metadata:
    def __init__(self, settings: FolderSettings, cache: Path) -> None:
        self.settings = settings
        self.copy = cache / "catalogues" / f"{fingerprint(settings.folder)}.parquet"
        self._memo = self.copy.with_suffix(".npz")
        self._loaded: tuple[Any, Table] | None = None
        self._joined: tuple[Gallery, Catalogue] | None = None
        self._opening = threading.RLock()

    def update(
        self, source: Source, path_column: str | None, images: Callable[[], Sequence[str]]
    ) -> Path | None:
        """Reads the CSV file if it changed, and gives its path."""
        if source is False:
            self.copy.unlink(missing_ok=True)
            self._memo.unlink(missing_ok=True)
            self.settings.save(catalogue=None)
            source = None
        if source is None and not path_column and not self.settings.get("catalogue"):
            return None
        from square.catalogue.source import refresh

        return refresh(self.settings, self.copy, source, path_column, images)

    def counted(self, summary: Summary, csv: Path, gallery: Gallery) -> Summary:
        if (catalogue := self.joined(gallery)) is None:
            return summary
        if catalogue.conflict:
            raise SquareError(f"{csv}, {catalogue.conflict}")
        rows, images = catalogue.unmatched
        return CatalogueSummary(
            **vars(summary), rows=catalogue.table.count, rows_without_image=rows, images_without_row=images
        )

    def table(self) -> "Table | None":
        """The stored copy as it is now, whichever process wrote it."""
        with self._opening:
            if (version := file_version(self.copy)) is None:
                return None
            if self._loaded is None or self._loaded[0] != version:
                from square.catalogue.table import Table

                self._loaded = version, Table(self.copy)
            return self._loaded[1]

    def joined(self, gallery: Gallery) -> "Catalogue | None":
        with self._opening:
            if (table := self.table()) is None:
                return None
            if self._joined is None or self._joined[0] is not gallery or self._joined[1].table is not table:
                from square.catalogue.lookup import Catalogue

                self._joined = gallery, Catalogue(table, gallery.ids, self._memo)
            return self._joined[1]


def file_version(path: Path) -> tuple[int, int, int] | None:
    """Changes whenever the file is replaced."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
