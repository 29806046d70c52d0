"""Works out the columns that a layout describes, such as `price`, from the typed columns of its export."""

from dataclasses import dataclass, field
from datetime import date

import duckdb

from square.errors import SquareError, first_line
from square.feeds.export import Export
from square.feeds.sql import has_rows
from square.feeds.values import TypedColumn
from square.feeds.variants import Variants

# What every export is to have, with their types.
FIELDS = {"price": "DOUBLE", "in_stock": "BOOLEAN", "published": "BOOLEAN"}
_ABSENT = "(NULL)"


@dataclass
class Computed:
    """A catalogue's columns, with what went into those that were worked out."""

    columns: dict[str, TypedColumn]
    # For each of those, the columns that it came from.
    sources: dict[str, set[str]] = field(default_factory=dict)
    # For each of them, why it may be empty, and the fix.
    reasons: dict[str, str] = field(default_factory=dict)

    def named(self, name: str) -> str | None:
        return next((column for column in self.columns if column.lower() == name.lower()), None)

    @property
    def about_publishing(self) -> list[str]:
        """The columns by which a filter asks for hidden products."""
        price, in_stock, published = (self.sources.get(self.named(name) or "", set()) for name in FIELDS)
        names = {name.removeprefix("product.") for name in published - price - in_stock}
        return sorted({"published", *map(str.lower, names)})


def compute_columns(variants: Variants, typed: dict[str, TypedColumn]) -> Computed:
    """Each expression sees the columns above it. It takes the place of a column of the same name."""
    computed = Computed(dict(typed))
    if not (export := variants.export):
        return computed
    for name, expression in export.layout.computed.items():
        with export.blaming(name):
            _compute(export, computed, name, expression)
    for name, sql_type in FIELDS.items():
        if not (own := computed.named(name)):
            computed.columns[name] = TypedColumn(f"NULL::{sql_type}")
            computed.reasons[name] = f"The layout does not work it out; add a line for {name}."
        elif own not in computed.reasons:
            computed.reasons[own] = "The file leaves it empty; fill it in."
    return computed


def _compute(export: Export, computed: Computed, name: str, expression: str) -> None:
    macro, arguments = export.define(expression)
    sources = [_source(export, computed, *argument) for argument in arguments]
    present = {source: computed.columns[source] for source in sources if source in computed.columns}
    target = computed.named(name) or (None if name in FIELDS else export.headings.first(name))
    if arguments and not present and (target or name not in FIELDS):
        return  # The file has none of its sources. A column of its own by this name stays.
    target = target or name
    computed.sources[target] = set(present).union(*(computed.sources.get(source, ()) for source in present))
    reason = _reason(arguments, sources, present)
    try:
        sql = _checked_sql(export, name, macro, sources, present)
    except duckdb.Error as error:
        notes = [column.note for column in present.values() if column.note]
        problem = notes[0] if notes else first_line(error).partition("Error: ")[2].rstrip(".")
        if not export.is_shipped:
            raise SquareError(f"{problem}; compare numbers with numbers, and text with 'text'") from None
        reason = f"It cannot be worked out: {problem}; correct the file, or give a --layout."
        sql = (
            computed.columns[target].sql
            if target in computed.columns
            else f"NULL::{FIELDS.get(name, 'TEXT')}"
        )
    currency = next((column.currency for column in present.values() if column.currency), None)
    note = next((column.note for column in present.values() if column.doubtful), "")
    computed.columns[target] = TypedColumn(sql, currency, note)
    computed.reasons[target] = reason


def _source(export: Export, computed: Computed, qualifier: str, name: str) -> str:
    """The column that an argument stands for, or else its value as SQL."""
    if qualifier == "has":
        return f"({bool(export.headings.first(name))})"
    if not qualifier and (column := computed.named(name)):
        return column
    if name.lower() == "today":
        return f"(DATE '{date.today()}')"
    for heading in export.find(name):
        return f"product.{heading}" if qualifier else heading
    return _ABSENT


def _reason(arguments: list[tuple[str, str]], sources: list[str], present: dict[str, TypedColumn]) -> str:
    for column in present.values():
        if column.undated:
            return f"The column {column.note}."
    absent = [name for (_, name), source in zip(arguments, sources, strict=True) if source == _ABSENT]
    read = dict.fromkeys([*absent, *(name.removeprefix("product.") for name in present)])
    if not present:
        return f"The file has no column {' or '.join(read)}; export one, or give a --layout."
    lacks = f", of which the file lacks {', '.join(dict.fromkeys(absent))}" if absent else ""
    return f"It comes from {', '.join(read)}{lacks}; fill in what is missing, or give a --layout."


def _checked_sql(
    export: Export, name: str, macro: str, sources: list[str], present: dict[str, TypedColumn]
) -> str:
    """SQL that has run on every variant. A column with no value has no type, so NULL stands for it."""

    def attempt(is_value: str) -> str:
        values = dict.fromkeys(present, "NULL")
        for source, column in present.items():
            if has_rows(export.db, f"FROM variants WHERE {is_value.format(column.sql)}"):
                values[source] = column.sql
        sql = f"{macro}({', '.join(values.get(source, source) for source in sources)})"
        # A date that could not be read must not count as no date.
        for column in present.values():
            sql = f"if({column.sql} IS NULL, {sql}, NULL)" if column.undated else sql
        sql = _in_stored_type(export, name, sql)
        export.db.execute(f"SELECT max({sql}) FROM variants")
        return sql

    try:
        return attempt("{0} IS NOT NULL")
    except duckdb.Error:
        # Types are told only from rows that have a picture, and not from cells such as n/a.
        return attempt("pictured AND NOT is_missing({0}::VARCHAR)")


def _in_stored_type(export: Export, name: str, sql: str) -> str:
    found = export.db.execute(f"SELECT typeof({sql}) FROM variants LIMIT 1").fetchone()[0]
    if FIELDS.get(name) == "BOOLEAN":
        return f"{sql}::BOOLEAN"
    if found in ("BOOLEAN", "BIGINT", "VARCHAR"):
        return sql
    if found.startswith(("DATE", "TIME")):
        return f"{sql}::VARCHAR"
    return f"round({sql}::DOUBLE, 6)"
