"""Filters and groupings, asked of a DuckDB that holds a view named `catalogue` and can reach nothing else."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from square.catalogue.filters import EXAMPLE, check_dates, checked
from square.errors import SquareError, first_line
from square.feeds.sql import ISO_DATE, find_column, quoted

# What one filter may take, beyond the table itself.
MAX_SECONDS = 5.0
MAX_MEMORY = 1 << 29
# The day, and the time by the writer's own clock.
_MOMENT = r"^\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?"


class Questions:
    """Any thread may call it."""

    def __init__(
        self, db: Any, columns: Sequence[str], notes: Mapping[str, str], undated: Sequence[str] = ()
    ) -> None:
        """`undated` names the columns that look like dates, and could not be read as dates."""
        self._db, self.columns, self.notes, self.undated = db, list(columns), notes, undated
        # One question at a time, so that a slow filter's interruption hits no other.
        self._lock = threading.Lock()
        self.matches = lru_cache(16)(self._matches)
        self.groups = lru_cache(4)(self._groups)
        self._holds_dates = lru_cache(64)(self._all_dates)
        self.named = lru_cache(16)(self._named)

    @property
    def max_seconds(self) -> float:
        return MAX_SECONDS

    def _named(self, where: str) -> list[str]:
        """The names in a filter, as they were typed."""
        with self._lock:
            return checked(self._db, where)[1]

    def _groups(self, column: str) -> NDArray[np.int64]:
        """A number for each row's value, or -1 for none."""
        name = quoted(find_column(column, self.columns))
        (groups,) = self._arrays(
            f"SELECT if(value IS NULL, -1, dense_rank() OVER (ORDER BY value))"
            f" FROM (SELECT {name} AS value, row_number() OVER () AS place FROM catalogue) ORDER BY place"
        )
        return np.asarray(groups, np.int64)

    def _matches(self, where: str) -> NDArray[np.bool_]:
        """Whether each row meets the condition."""
        with self._lock:
            statement, names = checked(self._db, where)
            names = [find_column(n, self.columns, ". In a filter, text goes in single quotes") for n in names]
            if undated := [name for name in names if name in self.undated]:
                raise SquareError(f"cannot apply the filter: {self.notes[undated[0]]}")
            timed = check_dates(self._db, statement, self._holds_dates)
            dates = set(filter(self._holds_dates, names))
        try:
            verdicts = self._verdicts(self._with_times(statement) if timed else statement, dates, timed)
        except duckdb.InterruptException:
            raise SquareError(
                f"the filter took over {self.max_seconds:g} seconds; write a simpler one"
            ) from None
        except duckdb.Error as error:
            notes = [self.notes[name] for name in names if name in self.notes]
            reason = first_line(error).partition("Error: ")[2].partition(" - ")[0].rstrip(".")
            fix = notes[0] if notes else "compare numbers with numbers, and text with 'text'"
            raise SquareError(f"cannot apply the filter: {reason}; {fix}") from None
        # A column of 0 and 1 serves as no and yes.
        if verdicts.dtype.kind not in "biu" or not np.isin(np.ma.filled(verdicts, 0), (0, 1)).all():
            note = "".join(f"; {self.notes[name]}" for name in names[:1] if name in self.notes)
            raise SquareError(f"a filter must be true or false of each row, as {EXAMPLE} is{note}")
        return np.asarray(np.ma.filled(verdicts, 0), bool)

    def _verdicts(self, statement: str, dates: set[str], timed: bool) -> Any:
        """Dates are stored as text. They are days, or moments if the filter names a time."""
        if dates:
            condition, _, source = statement.rpartition("\nFROM ")
            kind = "TIMESTAMP" if timed else "DATE"
            casts = ", ".join(
                f"try_cast(regexp_extract({name}::VARCHAR, '{_MOMENT}') AS {kind}) AS {name}"
                for name in map(quoted, dates)
            )
            # `added like '2024%'` and `added >= '2024-03'` are about the text.
            with suppress(duckdb.BinderException, duckdb.ConversionException):
                return self._arrays(
                    f"{condition}\nFROM (SELECT * REPLACE ({casts}) FROM {source})", self.max_seconds
                )[0]
        return self._arrays(statement, self.max_seconds)[0]

    def _with_times(self, statement: str) -> str:
        """The statement for a filter that names a time of day."""
        return statement

    def _all_dates(self, column: str) -> bool:
        name = quoted(find_column(column, self.columns))
        dated = f"regexp_matches({name}::VARCHAR, '{ISO_DATE}')"
        first = self._db.execute(f"SELECT {dated} FROM catalogue WHERE {name} IS NOT NULL LIMIT 1").fetchall()
        return (
            first == [(True,)]
            and not self._db.execute(f"FROM catalogue WHERE NOT {dated} LIMIT 1").fetchall()
        )

    def _arrays(self, statement: str, seconds: float = 3600) -> list[Any]:
        with self._lock:
            timer = threading.Timer(seconds, self._db.interrupt)
            timer.start()
            try:
                return list(self._db.execute(statement).fetchnumpy().values())
            finally:
                timer.cancel()
                timer.join()


def seal(db: Any) -> Any:
    used = db.execute("SELECT sum(memory_usage_bytes) FROM duckdb_memory()").fetchall()[0][0]
    db.execute(f"SET memory_limit='{2 * used + MAX_MEMORY}B'")
    db.execute("SET enable_external_access=false")
    db.execute("SET lock_configuration=true")
    return db
