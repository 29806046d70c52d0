"""Turns a file's rows into variants, each with all its columns and all its pictures."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from square.errors import SquareError
from square.feeds.cells import Cells, read_cells
from square.feeds.pictures import picture_columns, picture_list
from square.feeds.platforms import PLATFORMS, Layout
from square.feeds.products import create_variants
from square.feeds.sql import NO_PICTURES, find_column, has_rows


@dataclass(frozen=True)
class Variants:
    """Describes the DuckDB table `variants`, which has a row for each variant.

    Beside `columns`, as text, a row has its `pictures`, `pictured` (whether it has any) and product `ids`.
    """

    cells: Cells
    columns: dict[str, str]
    # The headings of the columns that name pictures.
    picture_columns: list[str]
    platform: str = ""
    products: int | None = None
    # These columns hold a list, with a value for each of `pictures`.
    of_picture: list[str] = field(default_factory=list)
    base_url: str = ""

    def pictures(self) -> Iterator[str]:
        """Every picture's name, as often as it is used."""
        found = self.cells.db.cursor().execute("SELECT unnest(pictures) FROM variants")
        while rows := found.fetchmany(2048):
            yield from (name for (name,) in rows)


@contextmanager
def read_variants(
    path: Path, path_column: str | None = None, remembered: str | None = None
) -> Iterator[Variants]:
    """Reads the file by its platform's layout if it has one, and otherwise as one variant for each row.

    `path_column` names the pictures' column. Without it, the `remembered` one does, if it is still there.
    """
    with read_cells(path) as cells:
        if not path_column and remembered in cells.columns:
            path_column = remembered
        chosen = [find_column(path_column, list(cells.columns))] if path_column else []
        layout = next(filter(None, (platform(cells) for platform in PLATFORMS)), None)
        in_layout = _picture_headings(cells, layout) if layout else []
        if layout and set(chosen) <= set(in_layout) and _has_any_cell(cells, in_layout):
            columns, products = create_variants(cells, layout)
            of_picture = list(layout.of_picture)
            yield Variants(cells, columns, in_layout, layout.name, products, of_picture, layout.base_url)
        else:
            yield variants_from_rows(cells, chosen or picture_columns(cells.samples()))


def _picture_headings(cells: Cells, layout: Layout) -> list[str]:
    """The headings of the columns from which the layout takes pictures."""
    used = re.findall(r"\bc\d+\b", layout.own + layout.further + layout.shared)
    return [name for name, column in cells.columns.items() if column in used]


def _has_any_cell(cells: Cells, headings: list[str]) -> bool:
    columns = ", ".join(cells.columns[name] for name in headings)
    return has_rows(cells.db, f"FROM cells WHERE coalesce({columns}) IS NOT NULL")


def variants_from_rows(cells: Cells, named: list[str]) -> Variants:
    """Each row is one variant, with the pictures in the `named` columns."""
    if not named:
        raise SquareError(
            f"cannot tell which column of {cells.path} names the images; "
            f"give --path-column one of {', '.join(cells.columns)}"
        )
    pictures = " || ".join(picture_list(cells.columns[name]) for name in named)
    pictured = f"coalesce({', '.join(cells.columns[name] for name in named)}) IS NOT NULL"
    cells.db.execute(f"""CREATE VIEW variants AS
        SELECT {pictures} AS pictures, {pictured} AS pictured, {NO_PICTURES} AS ids, * FROM cells""")
    return Variants(cells, cells.columns, named)
