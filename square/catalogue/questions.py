"""Filters and groupings, asked of a DuckDB that holds a view named `catalogue` and can reach nothing else."""

import threading
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from square.catalogue.filters import EXAMPLE, check_dates, checked
from square.errors import SquareError, first_line

# What one filter may take, beyond the table itself.
MAX_SECONDS = 5.0
MAX_MEMORY = 1 << 29
_DATE = r"^\d{4}-\d\d-\d\d($|[ T]\d)"


class Questions:
    """Any thread may call it."""

    def __init__(self, db: Any, columns: Sequence[str], notes: Mapping[str, str]) -> None:
        self._db, self.columns, self.notes = db, list(columns), notes
        # One question at a time, so that a slow filter's interruption hits no other.
        self._lock = threading.Lock()
        self.matches = lru_cache(16)(self._matches)
        self.groups = lru_cache(4)(self._groups)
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
            timed = check_dates(self._db, statement, self._holds_dates)
        try:
            (verdicts,) = self._arrays(self._with_times(statement) if timed else statement, self.max_seconds)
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

    def _with_times(self, statement: str) -> str:
        """The statement for a filter that names a time of day."""
        return statement

    def _holds_dates(self, column: str) -> bool:
        name = quoted(find_column(column, self.columns))
        dated = f"SELECT bool_and(regexp_matches({name}::VARCHAR, '{_DATE}')) FROM catalogue"
        return bool(self._db.execute(dated).fetchone()[0])

    def _arrays(self, statement: str, seconds: float = 3600) -> list[Any]:
        with self._lock:
            timer = threading.Timer(seconds, self._db.interrupt)
            timer.start()
            try:
                return list(self._db.execute(statement).fetchnumpy().values())
            finally:
                timer.cancel()
                timer.join()


def find_column(name: str, columns: Sequence[str], advice: str = "") -> str:
    for column in columns:
        if column.lower() == name.strip().lower():
            return column
    listed = ", ".join(column if column.isidentifier() else f'"{column}"' for column in columns)
    raise SquareError(f"unknown column {name}; the catalogue has {listed}{advice}")


def connect() -> Any:
    off = ("autoinstall_known_extensions", "autoload_known_extensions", "allow_community_extensions")
    return duckdb.connect(config={**dict.fromkeys(off, False), "temp_directory": ""})


def seal(db: Any) -> Any:
    used = db.execute("SELECT sum(memory_usage_bytes) FROM duckdb_memory()").fetchall()[0][0]
    db.execute(f"SET memory_limit='{2 * used + MAX_MEMORY}B'")
    db.execute("SET enable_external_access=false")
    db.execute("SET lock_configuration=true")
    return db


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
