"""Works out the columns that a layout describes, such as `price`, from the typed columns of its export."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date

import duckdb

from square.errors import SquareError
from square.feeds.export import Argument, Export
from square.feeds.sql import has_rows, reason_of
from square.feeds.values import TypedColumn
from square.feeds.variants import Variants

# What every export is to have, with their types.
FIELDS = {"price": "DOUBLE", "in_stock": "BOOLEAN", "published": "BOOLEAN"}


@dataclass
class Computed:
    """A catalogue's columns, with what went into those that were worked out."""

    columns: dict[str, TypedColumn]
    # For each of those, the columns that it came from.
    sources: dict[str, set[str]] = field(default_factory=dict)
    # For each of them, why it may be empty, and the fix.
    reasons: dict[str, str] = field(default_factory=dict)
    # Whether another day may give other values, as when a sale ends.
    depends_on_today: bool = False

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
        with export.errors_in(name):
            _Formula(export, computed, name, expression).add()
    for name, sql_type in FIELDS.items():
        if not (own := computed.named(name)):
            computed.columns[name] = TypedColumn(f"NULL::{sql_type}")
            computed.reasons[name] = f"The layout does not work it out; add a line for {name}."
        elif own not in computed.reasons:
            computed.reasons[own] = "The file leaves it empty; fill it in."
    return computed


class _Formula:
    """One of a layout's expressions, with each name in it resolved to a column or a constant."""

    def __init__(self, export: Export, computed: Computed, name: str, text: str) -> None:
        self.export, self.computed, self.name = export, computed, name
        self.expression = export.define(text)
        self.column_names: dict[Argument, str] = {}
        self.constants: dict[Argument, str] = {}
        # The names for which the file has no column. They are null.
        self.absent: list[str] = []
        self.names_today = False
        for argument in self.expression.arguments:
            self._resolve(argument)
        self.inputs = {name: computed.columns[name] for name in self.column_names.values()}

    def _resolve(self, argument: Argument) -> None:
        if argument.qualifier == "has":
            self.constants[argument] = str(bool(self.export.headings.first(argument.name)))
        elif not argument.qualifier and (column := self.computed.named(argument.name)):
            self.column_names[argument] = column
        elif argument.name.lower() == "today":
            self.constants[argument], self.names_today = f"DATE '{date.today()}'", True
        elif heading := self.export.heading_of(argument):
            self.column_names[argument] = f"product.{heading}" if argument.qualifier else heading
        else:
            self.absent.append(argument.name)

    def add(self) -> None:
        """Adds its column, or puts it in the place of the file's own."""
        computed, inputs = self.computed, self.inputs
        existing = self._existing_column()
        lacks_all_inputs = self.absent and not inputs
        if lacks_all_inputs and (existing or self.name not in FIELDS):
            return  # The file's own column stays. Only the FIELDS must be there in any case.
        target = existing or self.name
        computed.sources[target] = set(inputs).union(*(computed.sources.get(name, ()) for name in inputs))
        computed.reasons[target] = self._why_empty()
        try:
            sql, sql_type = self._checked_sql()
        except duckdb.Error as error:
            self._give_up(existing, error)
            return
        currency = next((column.currency for column in inputs.values() if column.currency), None)
        note = self._text_note if sql_type == "VARCHAR" else ""
        computed.columns[target] = TypedColumn(sql, currency, note, is_date=sql_type == "DATE")
        if self.names_today and any(map(self._holds_a_date, inputs.values())):
            computed.depends_on_today = True

    def _existing_column(self) -> str | None:
        """The column that this one replaces. The FIELDS keep their names in any language."""
        if self.name in FIELDS:
            return self.computed.named(self.name)
        return self.computed.named(self.name) or self.export.headings.first(self.name)

    @property
    def _text_note(self) -> str:
        """Why an input that looks like numbers or dates is text, if there is such a one."""
        return next((column.note for column in self.inputs.values() if column.note), "")

    def _give_up(self, existing: str | None, error: duckdb.Error) -> None:
        """A user's layout gets an error. With a shipped one, the column is null and the summary says why."""
        if not self.export.is_shipped:
            if self._text_note:
                raise SquareError(f"{self._text_note}; correct that cell") from None
            fix = "compare numbers with numbers, dates with dates, and text with 'text'"
            raise SquareError(f"{reason_of(error)}, among {', '.join(self.inputs)}; {fix}") from None
        target, problem = existing or self.name, self._text_note or reason_of(error)
        reason = f"It cannot be worked out: {problem}; correct the file, or give a --layout."
        self.computed.reasons[target] = reason
        if existing:
            is_explained_price = self.name == "price" and self.computed.columns[existing].note
            # Any other of the FIELDS would pass for the result if it stayed.
            if is_explained_price or self.name not in FIELDS:
                return
        self.computed.columns[target] = TypedColumn(f"NULL::{FIELDS.get(self.name, 'TEXT')}")

    def _why_empty(self) -> str:
        for column in self.inputs.values():
            if column.undated:
                return f"The column {column.note}."
        absent = list(dict.fromkeys(self.absent))
        other_fix = "give a --layout" if self.export.is_shipped else "change the layout"
        if not self.inputs:
            return f"The file has no column {' or '.join(absent)}; export one, or {other_fix}."
        present = dict.fromkeys(name.removeprefix("product.") for name in self.inputs)
        lacks = f", and from {', '.join(absent)}, which the file lacks" if absent else ""
        return f"It comes from {', '.join(present)}{lacks}; fill in or correct that, or {other_fix}."

    def _holds_a_date(self, column: TypedColumn) -> bool:
        return has_rows(self.export.db, f"FROM variants WHERE {column.sql}::VARCHAR LIKE '%20__-__-__%'")

    def _checked_sql(self) -> tuple[str, str]:
        """SQL that has run on every variant, and the type that the expression gives."""
        with suppress(duckdb.Error):
            return self._run("{0} IS NOT NULL")
        # A column is left as text if it holds only cells such as n/a, or none in a row with a picture.
        is_value = "pictured AND NOT is_missing({0}::VARCHAR)"
        with suppress(duckdb.Error):
            return self._run(is_value)
        # Dates are stored as text, which cannot be compared with `today`.
        return self._run(is_value, cast_dates=True)

    def _run(self, is_value: str, cast_dates: bool = False) -> tuple[str, str]:
        """A column in which no cell `is_value` has no type of its own, so NULL stands for it."""
        db, values = self.export.db, dict(self.constants)
        for argument, name in self.column_names.items():
            column = self.inputs[name]
            if has_rows(db, f"FROM variants WHERE {is_value.format(column.sql)}"):
                as_day = f"try_cast(left({column.sql}, 10) AS DATE)"
                values[argument] = as_day if cast_dates and column.is_date else column.sql
        sql = self.expression.sql(values.get(argument, "NULL") for argument in self.expression.arguments)
        for column in self.inputs.values():
            if column.undated:  # A date that could not be read must not count as no date.
                sql = f"if({column.sql} IS NULL, {sql}, NULL)"
        (sql_type,) = db.execute(f"SELECT typeof({sql}) FROM variants LIMIT 1").fetchone()
        sql = f"{sql}::BOOLEAN" if FIELDS.get(self.name) == "BOOLEAN" else _in_stored_type(sql, sql_type)
        db.execute(f"SELECT max({sql}) FROM variants")
        return sql, sql_type


def _in_stored_type(sql: str, sql_type: str) -> str:
    if sql_type in ("BOOLEAN", "BIGINT", "VARCHAR"):
        return sql
    if sql_type.startswith(("DATE", "TIME")):
        return f"{sql}::VARCHAR"
    return f"round({sql}::DOUBLE, 6)"
