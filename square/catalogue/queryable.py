"""Runs filters and groupings on a DuckDB that holds a view named `catalogue` and can reach nothing else."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from square.errors import SquareError
from square.feeds.sql import ISO_DATE, find_column, has_rows, quoted, reason_of
from square.filters import EXAMPLE, check_dates, parse_filter
from square.system.memo import memoized

# What one filter may take, beyond the table itself.
MAX_SECONDS = 5.0
MAX_MEMORY = 1 << 29
# It leaves out any time zone, so that a time is compared as it was written.
_DATE_AND_TIME = r"^\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?"


class QueryableTable:
    """`matches(where)`, `groups(column)` and `named(where)` cache their results. Any thread may call them."""

    def __init__(
        self, db: Any, columns: Sequence[str], notes: Mapping[str, str], undated: Sequence[str] = ()
    ) -> None:
        """`undated` names the columns that look like dates, and could not be read as dates."""
        self._db, self.columns, self.notes, self.undated = db, list(columns), notes, undated
        # One query at a time, so that a slow filter's interruption hits no other.
        self._lock = threading.Lock()
        self._verdicts = memoized(self._apply, 16)
        self._groups = memoized(self._number_values, 4)
        self._holds_dates = memoized(self._is_date_column, 64)
        self._named = memoized(self._parse_names, 16)

    @property
    def max_seconds(self) -> float:
        return MAX_SECONDS

    def named(self, where: str) -> list[str]:
        """The names of the columns in a filter, as they were typed."""
        return self._named(where)

    def _parse_names(self, where: str) -> list[str]:
        with self._lock:
            return parse_filter(self._db, where)[1]

    def groups(self, column: str) -> NDArray[np.int64]:
        """A number for each row's value, or -1 for none."""
        return self._groups(column)

    def _number_values(self, column: str) -> NDArray[np.int64]:
        name = quoted(find_column(column, self.columns))
        (groups,) = self._arrays(
            f"SELECT if(value IS NULL, -1, dense_rank() OVER (ORDER BY value))"
            f" FROM (SELECT {name} AS value, row_number() OVER () AS place FROM catalogue) ORDER BY place"
        )
        return np.asarray(groups, np.int64)

    def matches(self, where: str) -> NDArray[np.bool_]:
        """Whether each row meets the condition."""
        return self._verdicts(where)[0]

    def undecided(self, where: str) -> NDArray[np.bool_]:
        """The rows that fail the condition only because a cell is empty."""
        return self._verdicts(where)[1]

    def _apply(self, where: str) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        with self._lock:
            statement, names = parse_filter(self._db, where)
            names = [find_column(n, self.columns, ". In a filter, text goes in single quotes") for n in names]
            if undated := [name for name in names if name in self.undated]:
                raise SquareError(f"cannot apply the filter: {self.notes[undated[0]]}")
            names_time = check_dates(self._db, statement, self._holds_dates)
            date_columns = set(filter(self._holds_dates, names))
        try:
            verdicts = self._evaluate(statement, date_columns, names_time)
        except duckdb.InterruptException:
            limit = f"{self.max_seconds:g} seconds"
            raise SquareError(f"the filter took over {limit}; write a simpler one") from None
        except duckdb.Error as error:
            notes = [self.notes[name] for name in names if name in self.notes]
            reason = reason_of(error)
            fix = notes[0] if notes else "compare numbers with numbers, and text with 'text'"
            raise SquareError(f"cannot apply the filter: {reason}; {fix}") from None
        # A column of 0 and 1 serves as no and yes.
        if verdicts.dtype.kind not in "biu" or not np.isin(np.ma.filled(verdicts, 0), (0, 1)).all():
            note = f"; {self.notes[names[0]]}" if names and names[0] in self.notes else ""
            raise SquareError(f"a filter must be true or false of each row, as {EXAMPLE} is{note}")
        return np.asarray(np.ma.filled(verdicts, 0), bool), np.ma.getmaskarray(verdicts)

    def _evaluate(self, statement: str, date_columns: set[str], names_time: bool) -> Any:
        """Runs a filter. Dates are stored as text, so it casts them to days, or to times if it names one."""
        if names_time:
            statement = self._with_times(statement)
        if date_columns:
            condition, _, source = statement.rpartition("\nFROM ")
            sql_type = "TIMESTAMP" if names_time else "DATE"
            casts = ", ".join(
                f"try_cast(regexp_extract({name}::VARCHAR, '{_DATE_AND_TIME}') AS {sql_type}) AS {name}"
                for name in map(quoted, date_columns)
            )
            with_dates = f"{condition}\nFROM (SELECT * REPLACE ({casts}) FROM {source})"
            # `added like '2024%'` and `added >= '2024-03'` fail here, and are then run on the text.
            with suppress(duckdb.BinderException, duckdb.ConversionException):
                return self._arrays(with_dates, self.max_seconds)[0]
        return self._arrays(statement, self.max_seconds)[0]

    def _with_times(self, statement: str) -> str:
        """The statement for a filter that names a time of day."""
        return statement

    def _is_date_column(self, column: str) -> bool:
        name = quoted(find_column(column, self.columns))
        is_date = f"regexp_matches({name}::VARCHAR, '{ISO_DATE}')"
        first = self._db.execute(f"SELECT {is_date} FROM catalogue WHERE {name} IS NOT NULL LIMIT 1")
        return first.fetchall() == [(True,)] and not has_rows(self._db, f"FROM catalogue WHERE NOT {is_date}")

    def _arrays(self, statement: str, seconds: float = 3600) -> list[Any]:
        """Runs a statement with a time limit, and returns each column as an array."""
        with self._lock:
            timer = threading.Timer(seconds, self._db.interrupt)
            timer.start()
            try:
                return list(self._db.execute(statement).fetchnumpy().values())
            finally:
                timer.cancel()
                timer.join()


def lock_down(db: Any) -> Any:
    """Limits the database's memory, and takes away its access to files for good."""
    used = db.execute("SELECT sum(memory_usage_bytes) FROM duckdb_memory()").fetchall()[0][0]
    db.execute(f"SET memory_limit='{2 * used + MAX_MEMORY}B'")
    db.execute("SET enable_external_access=false")
    db.execute("SET lock_configuration=true")
    return db
