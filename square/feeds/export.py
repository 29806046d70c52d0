"""A product file together with its layout. It turns the layout's headings and expressions into SQL."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb

from square.errors import SquareError
from square.feeds.cells import Cells
from square.feeds.headings import SHIPPED, Headings
from square.feeds.sql import NULL_TEXT, find_column, literal, reason_of
from square.filters import define_expression

if TYPE_CHECKING:
    from square.feeds.layout import Layout

# DuckDB cannot move the lists that it is gathering to disk, so a streamed file takes so many rows at a time.
BATCH = 20_000
IN_BATCH = "<in this batch>"


@dataclass(frozen=True)
class Argument:
    """A name in an expression: `Price`, the product's own `product.Price`, or `has.Price`."""

    name: str
    qualifier: str = ""


@dataclass(frozen=True)
class Expression:
    macro: str
    arguments: list[Argument]

    def sql(self, values: Iterable[str]) -> str:
        return f"{self.macro}({', '.join(values)})"


class Export:
    """In its SQL, `v` is a row of the table `cells`, and `p` the row of its product."""

    def __init__(self, cells: Cells, layout: "Layout", path: Path) -> None:
        self.cells, self.db, self.layout, self.path = cells, cells.db, layout, path
        self.is_shipped = path.parent == SHIPPED
        self.headings = Headings(cells.columns, layout.headings)
        with self.errors_in("requires"):
            for names in layout.requires:
                if not self.headings.all(*names):
                    find_column(" or ".join(names), list(cells.columns))

    @contextmanager
    def errors_in(self, key: str) -> Iterator[None]:
        """Reports a mistake as one in this key of the layout."""
        try:
            yield
        except SquareError as error:
            raise SquareError(f"{self.path}, {key}: {error}") from None
        except (duckdb.BinderException, duckdb.ConversionException) as error:
            advice = "every cell is text here, so compare it with text in single quotes"
            raise SquareError(f"{self.path}, {key}: {reason_of(error)}; {advice}") from None
        except duckdb.InvalidInputException as error:
            raise SquareError(f"{self.path}, {key}: {reason_of(error)}") from None

    def create_in_batches(self, table: str, query: str) -> None:
        """Creates a table from a query whose rows are limited by the condition `IN_BATCH`."""
        conditions = ["true"]
        if self.cells.streamed_bytes:
            (count,) = self.db.execute("SELECT count(*) FROM cells").fetchone()
            conditions = [f"row BETWEEN {first} AND {first + BATCH - 1}" for first in range(0, count, BATCH)]
        for n, condition in enumerate(conditions):
            verb = f"INSERT INTO {table}" if n else f"CREATE TABLE {table} AS"
            self.db.execute(f"{verb} {query.replace(IN_BATCH, condition)}")

    def find(self, *names: str, advice: str = "") -> list[str]:
        """The headings that fit. Unless the layout says which ones it `requires`, it requires them all."""
        for name in names:
            if not self.layout.requires and not self.headings.first(name):
                find_column(name, list(self.cells.columns), advice)
        return self.headings.all(*names)

    def heading_of(self, argument: Argument) -> str | None:
        return next(iter(self.find(argument.name, advice=". Text goes in single quotes")), None)

    def column(self, name: str, of: str = "v") -> str:
        found = self.find(name)
        return f"{of}.{self.cells.columns[found[0]]}" if found else NULL_TEXT

    def define(self, expression: str) -> Expression:
        if expression.strip().lower() in map(str.lower, self.cells.columns):
            return Expression("", [Argument(expression.strip())])  # A heading alone needs no quotes.
        macro, dotted_names = define_expression(self.db, expression)
        arguments = []
        for first, *rest in dotted_names:
            if rest and first.lower() in ("product", "has"):
                arguments.append(Argument("_".join(rest), first.lower()))
            else:
                arguments.append(Argument("_".join([first, *rest])))
        return Expression(macro, arguments)

    def sql(self, text: str, number: str = "#") -> str:
        """SQL for an expression on the cells as text. `number` takes the place of `#` in its headings."""
        expression, values = self.define(text), []
        for argument in expression.arguments:
            name = argument.name.replace("#", number)
            if argument.qualifier == "has":
                values.append(str(bool(self.headings.first(name))))
            elif heading := self.heading_of(Argument(name)):
                values.append(self.column(heading, "p" if argument.qualifier else "v"))
            else:
                values.append(NULL_TEXT)
        self.db.execute(f"SELECT {expression.sql(values)} FROM cells v, cells p LIMIT 0")
        return expression.sql(values)


def replaced(cell: str, replacements: Mapping[str, str]) -> str:
    for pattern, text in replacements.items():
        cell = f"regexp_replace({cell}, {literal(pattern)}, {literal(text)}, 'g')"
    return f"nullif({cell}, '')"
