"""A folder's catalogue, if it has one. Without one, DuckDB is not imported."""

import gc
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from square.folder.settings import FolderSettings
from square.folder.updating import Summary
from square.gallery.exact import Gallery
from square.system.files import fingerprint
from square.system.progress import plural

if TYPE_CHECKING:
    from square.catalogue.lookup import Catalogue
    from square.catalogue.table import Table

# A product file; None for the one remembered; False for none.
Source = str | Path | Literal[False] | None
_FEEDS = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx", ".xml")


@dataclass(frozen=True)
class CatalogueSummary(Summary):
    rows: int
    rows_without_image: int
    images_without_row: int
    # For a platform's export, its name and how many products its rows are variants of.
    platform: str = ""
    products: int | None = None
    # What became of the names that matched no image, in words.
    unmatched: str = ""
    # The drafts and hidden products, and all the hidden variants. A search leaves them out.
    hidden_products: int = 0
    hidden_variants: int = 0
    # For price, in_stock and published, where some variants lack them, a sentence with the cause and the fix.
    unfilled: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        pictures = self.images - self.images_without_row
        counts = plural(self.rows, "row")
        if self.platform:
            products = plural(self.products or 0, "product")
            article = "an" if self.platform[0].lower() in "aeiou" else "a"
            counts = f"{article} {self.platform} export of {products} in {plural(self.rows, 'variant')}"
        one_picture_each = not self.platform and pictures == self.rows - self.rows_without_image
        matched = "" if one_picture_each else f" {plural(pictures, 'picture')} matched;"
        sentences = [
            f"{super().__str__()} Catalogue: {counts}, {self.rows_without_image:,} with no image;{matched}"
            f" {plural(self.images_without_row, 'image')} with no row{self.unmatched}."
        ]
        if self.hidden_variants:
            sentences.append(
                f"Drafts or hidden: {plural(self.hidden_products, 'product')}, and "
                f"{plural(self.hidden_variants, 'variant')} in all. Only a filter such as `not published` "
                "finds them."
            )
        return " ".join([*sentences, *self.unfilled.values()])


def feed_in(folder: Path) -> Path | None:
    """A file at the top of the folder that may be its catalogue."""
    found = (path for path in folder.glob("[!.]*") if path.suffix.lower() in _FEEDS)
    return min(found, default=None)


class Metadata:
    def __init__(self, settings: FolderSettings, cache: Path) -> None:
        self.settings = settings
        self.copy = cache / "catalogues" / f"{fingerprint(settings.folder)}.parquet"
        self._memo = self.copy.with_suffix(".npz")
        # The table and the catalogue that were last opened, with the file and the gallery that they are for.
        self._table: Table | None = None
        self._version: tuple[int, int, int] | None = None
        self._catalogue: Catalogue | None = None
        self._gallery: Gallery | None = None
        self._opening = threading.RLock()

    def update(
        self,
        source: Source,
        path_column: str | None,
        images: Callable[[], Sequence[str]],
        layout: str | Path | None = None,
    ) -> Path | None:
        """Reads the product file if it changed, and returns its path. `images` lists the folder."""
        if source is False:
            self.copy.unlink(missing_ok=True)
            self._memo.unlink(missing_ok=True)
            self.settings.save(catalogue=None)
            source = None
        if source is None and not (path_column or layout) and not self.settings.get("catalogue"):
            return None
        from square.catalogue.source import refresh

        return refresh(self.settings, self.copy, source, path_column, images, layout)

    def counted(self, summary: Summary, csv: Path, gallery: Gallery) -> Summary:
        """The summary with the catalogue's counts added, if there is a catalogue."""
        if (catalogue := self.joined(gallery)) is None:
            return summary
        table, problems = catalogue.table, catalogue.problems
        unmatched = ""
        # Where each row names one picture, the count of rows with no image already says this.
        if problems.absent and (table.platform or len(catalogue.images) > table.count):
            example = str(problems.first_absent)[:200]
            unmatched += f"; {plural(problems.absent, 'picture')} not in the folder, such as {example}"
        if problems.doubtful:
            unmatched += f"; {plural(problems.doubtful, 'name')} left out, as {problems.first_doubt}"
        rows_without_image, images_without_row = catalogue.unmatched
        return CatalogueSummary(
            **vars(summary),
            rows=table.count,
            rows_without_image=rows_without_image,
            images_without_row=images_without_row,
            platform=table.platform,
            products=table.products,
            unmatched=unmatched,
            hidden_products=catalogue.hidden_products,
            hidden_variants=catalogue.hidden_variants,
            unfilled={
                name.lower(): f"{name} is unknown for {plural(count, 'variant')}. {reason}"
                for name, (count, reason) in table.unfilled.items()
            },
        )

    def table(self) -> "Table | None":
        """The stored copy as it is now, whichever process wrote it."""
        with self._opening:
            if (version := file_version(self.copy)) is None:
                return None
            if version != self._version:
                from square.catalogue.table import Table

                if self._table:
                    # A failed query's traceback holds an old table in a cycle, which only a collection frees.
                    gc.collect()
                self._table, self._version = Table(self.copy), version
            return self._table

    def joined(self, gallery: Gallery) -> "Catalogue | None":
        """The catalogue by this gallery's positions."""
        with self._opening:
            if (table := self.table()) is None:
                return None
            if not self._catalogue or self._catalogue.table is not table or self._gallery is not gallery:
                from square.catalogue.lookup import Catalogue

                self._catalogue, self._gallery = Catalogue(table, gallery.ids, self._memo), gallery
            return self._catalogue


def file_version(path: Path) -> tuple[int, int, int] | None:
    """Changes whenever the file is replaced or edited, even if its modification time is put back."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_mtime_ns + status.st_ctime_ns, status.st_size
