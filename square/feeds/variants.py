"""Turns a file's rows into variants, each with all its columns and all its pictures."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from square.errors import SquareError
from square.feeds.cells import JSON, Cells, check_size, read_cells
from square.feeds.export import Export
from square.feeds.headings import shipped_json_layout, shipped_layout
from square.feeds.pictures import picture_columns, picture_list
from square.feeds.products import create_variants
from square.feeds.sql import NO_PICTURES, find_column, has_rows

if TYPE_CHECKING:
    from square.feeds.layout import Layout


@dataclass(frozen=True)
class Variants:
    """Describes the DuckDB table `variants`, which has a row for each variant.

    Beside `columns`, as text, a row has its `pictures`, `pictured` (whether it has any) and product `ids`.
    """

    cells: Cells
    columns: dict[str, str]
    # The headings of the columns that name pictures.
    picture_columns: list[str]
    # The layout's name.
    platform: str = ""
    products: int | None = None
    # These columns hold a list, with a value for each of `pictures`.
    of_picture: list[str] = field(default_factory=list)
    base_url: str = ""
    export: Export | None = None

    def is_internal(self, name: str) -> bool:
        """Whether this column is the product's own cell, which only a layout's expressions read."""
        return name.startswith("product.") and name not in self.cells.columns

    def pictures(self) -> Iterator[str]:
        """Every picture's name, as often as it is used."""
        found = self.cells.db.cursor().execute("SELECT unnest(pictures) FROM variants")
        while rows := found.fetchmany(2048):
            yield from (name for (name,) in rows)


@contextmanager
def read_variants(
    path: Path, path_column: str | None = None, remembered: str | None = None, layout: Path | None = None
) -> Iterator[Variants]:
    """Reads the file by this layout, or by a shipped one that fits, or else as one variant for each row.

    `path_column` names the pictures' column. Without it, the `remembered` one does, if it is still there.
    """
    check_size(path)
    if not layout and path.suffix.lower() in JSON:
        layout = shipped_json_layout(path)
    rules = _read(layout) if layout else None
    with read_cells(path, (rules.records, rules.variants) if rules else None) as cells:
        if not path_column and (remembered or "").lower() in map(str.lower, cells.columns):
            path_column = remembered
        chosen = [find_column(path_column, list(cells.columns))] if path_column else []
        if layout := layout or shipped_layout(list(cells.columns)):
            yield _variants_of(Export(cells, rules or _read(layout), layout), chosen)
        else:
            yield variants_from_rows(cells, chosen or picture_columns(cells.samples()))


def _read(path: Path) -> "Layout":
    # A plain table is spared the import of pydantic.
    from square.feeds.layout import read_layout

    return read_layout(path)


def _variants_of(export: Export, chosen: list[str]) -> Variants:
    """The `chosen` column, or a guess, takes the place of the layout's if those give no picture."""
    cells, pictures = export.cells, export.layout.pictures
    if export.layout.variants and export.layout.variants not in cells.columns:
        raise SquareError(f"{export.path}, variants: it is for JSON and XML; for a table, write `rows`")
    with export.errors_in("pictures"):
        named = export.find(*pictures.own, *pictures.shared, *pictures.further)
    has_pictures = has_rows(cells.db, f"FROM cells WHERE {_any_filled(cells, named)}")
    if not has_pictures or not set(chosen) <= set(named):
        named = _required(cells, chosen or picture_columns(cells.samples()))
        pictures.own, pictures.further, pictures.shared, pictures.details = named, [], [], []
    columns, of_picture = create_variants(export)
    (products,) = cells.db.execute("SELECT count(DISTINCT product) FROM variant_rows").fetchone()
    return Variants(
        cells, columns, named, export.layout.name, products, of_picture, pictures.base_url, export
    )


def variants_from_rows(cells: Cells, named: list[str]) -> Variants:
    """Each row is one variant, with the pictures in the `named` columns."""
    pictures = " || ".join(picture_list(cells.columns[name]) for name in _required(cells, named))
    cells.db.execute(f"""CREATE VIEW variants AS SELECT {pictures} AS pictures,
        {_any_filled(cells, named)} AS pictured, {NO_PICTURES} AS ids, * FROM cells""")
    return Variants(cells, cells.columns, named)


def _any_filled(cells: Cells, headings: list[str]) -> str:
    return " OR ".join(f"{cells.columns[name]} IS NOT NULL" for name in headings) or "false"


def _required(cells: Cells, picture_headings: list[str]) -> list[str]:
    if not picture_headings:
        raise SquareError(
            f"cannot tell which column of {cells.path} names the images; "
            f"give a --layout, or --path-column one of {', '.join(cells.columns)}"
        )
    return picture_headings
