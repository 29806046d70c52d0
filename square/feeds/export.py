"""A product file together with its layout. It turns the layout's headings and expressions into SQL."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb

from square.errors import SquareError, first_line
from square.feeds.cells import Cells
from square.feeds.headings import SHIPPED, Headings
from square.feeds.sql import NULL_TEXT, find_column, literal
from square.filters import define_expression

if TYPE_CHECKING:
    from square.feeds.layout import Layout


class Export:
    """In its SQL, `v` is a row of the table `cells`, and `p` the row of its product."""

    def __init__(self, cells: Cells, layout: "Layout", path: Path) -> None:
        self.cells, self.db, self.layout, self.path = cells, cells.db, layout, path
        self.is_shipped = path.parent == SHIPPED
        self.headings = Headings(cells.columns, layout.headings)
        with self.blaming("requires"):
            for names in layout.requires:
                if not self.headings.all(*names):
                    find_column(" or ".join(names), list(cells.columns))

    @contextmanager
    def blaming(self, key: str) -> Iterator[None]:
        """Reports a mistake as one in this key of the layout."""
        try:
            yield
        except (SquareError, duckdb.Error) as error:
            reason = first_line(error).partition("Error: ")[2] if isinstance(error, duckdb.Error) else error
            raise SquareError(f"{self.path}, {key}: {reason}") from None

    def find(self, *names: str) -> list[str]:
        """The headings that fit. Unless the layout says which ones it `requires`, it requires them all."""
        for name in names:
            if not self.layout.requires and not self.headings.first(name):
                find_column(name, list(self.cells.columns), ". Text goes in single quotes")
        return self.headings.all(*names)

    def column(self, name: str, of: str = "v") -> str:
        found = self.find(name)
        return f"{of}.{self.cells.columns[found[0]]}" if found else NULL_TEXT

    def define(self, expression: str) -> tuple[str, list[tuple[str, str]]]:
        """Makes a macro of an expression. Returns its name, and each argument's qualifier and heading."""
        if expression.strip().lower() in map(str.lower, self.cells.columns):
            return "", [("", expression.strip())]  # A heading alone needs no quotes.
        macro, columns = define_expression(self.db, expression)
        arguments = []
        for first, *rest in columns:
            is_qualified = rest and first.lower() in ("product", "has")
            arguments.append(
                (first.lower(), "_".join(rest)) if is_qualified else ("", "_".join([first, *rest]))
            )
        return macro, arguments

    def sql(self, expression: str, number: str = "#") -> str:
        """SQL for an expression on the cells as text. `number` takes the place of `#` in its headings."""
        macro, arguments = self.define(expression)
        values = []
        for qualifier, name in arguments:
            if qualifier == "has":
                values.append(str(bool(self.headings.first(name))))
            else:
                values.append(self.column(name.replace("#", number), "p" if qualifier else "v"))
        sql = f"{macro}({', '.join(values)})"
        self.db.execute(f"SELECT {sql} FROM cells v, cells p LIMIT 0")
        return sql


def replaced(cell: str, replacements: Mapping[str, str]) -> str:
    for pattern, text in replacements.items():
        cell = f"regexp_replace({cell}, {literal(pattern)}, {literal(text)}, 'g')"
    return f"nullif({cell}, '')"
