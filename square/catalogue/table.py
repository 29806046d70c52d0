"""The stored copy of a catalogue, and the questions that a search asks of it."""

import csv
import json
import shutil
import tempfile
import threading
import uuid
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from square.catalogue.filters import EXAMPLE, checked
from square.catalogue.matching import Join, Names
from square.catalogue.values import Column
from square.errors import SquareError, first_line
from square.system.files import check_format, replacing

FORMAT = 1
# What one filter may take, beyond the table itself.
MAX_SECONDS = 5.0
MAX_MEMORY = 1 << 29


def write_table(path: Path, lines: Sequence[int], columns: Sequence[Column], path_column: str) -> None:
    """A Parquet file whose columns are `line`, `c0`, `c1` and so on. Its metadata holds their names."""
    about = {
        "format": FORMAT,
        "id": uuid.uuid4().hex,
        "names": [column.name for column in columns],
        "notes": {column.name: column.note for column in columns if column.note},
        "path_column": path_column,
    }
    types = {"line": "BIGINT"} | {f"c{n}": column.type for n, column in enumerate(columns)}
    with tempfile.TemporaryDirectory() as scratch, _connect() as db:
        plain, packed = Path(scratch, "plain.csv"), Path(scratch, "packed.parquet")
        with plain.open("w", encoding="utf-8", newline="") as out:
            csv.writer(out, lineterminator="\n").writerows(
                zip(lines, *(column.values for column in columns), strict=True)
            )
        db.execute(
            f"COPY (FROM read_csv({_text(plain)}, columns={types}, auto_detect=false, header=false,"
            f""" delim=',', quote='"', escape='"', hive_partitioning=false))"""
            f" TO {_text(packed)} (KV_METADATA {{square: {_text(json.dumps(about))}}})"
        )
        with packed.open("rb") as source, replacing(path) as file:
            shutil.copyfileobj(source, file)


class Table:
    """Held in memory by a DuckDB that can reach nothing else. Any thread may call it.

    One more row follows the catalogue's own, with no values: row -1, that of an image with no row.
    """

    def __init__(self, path: Path) -> None:
        self._db = db = _connect()
        try:
            found = db.execute(f"SELECT value FROM parquet_kv_metadata({_text(path)}) WHERE key='square'")
            about = json.loads(found.fetchall()[0][0])
            check_format(f"the catalogue {path}", about["format"], FORMAT)
            db.execute(f"CREATE TABLE stored AS FROM read_parquet({_text(path)}, hive_partitioning=false)")
        except duckdb.Error as error:
            raise SquareError(
                f"cannot read the stored catalogue {path} ({first_line(error)}); give --metadata again"
            ) from None
        self.id: str = about["id"]
        self.columns: list[str] = about["names"]
        self._notes: dict[str, str] = about["notes"]
        self._path_column: str = about["path_column"]
        self.count: int = db.execute("SELECT count(*) FROM stored").fetchall()[0][0]
        db.execute("INSERT INTO stored (line) VALUES (NULL)")
        names = ", ".join(
            f'c{n} AS "{name.replace(chr(34), 2 * chr(34))}"' for n, name in enumerate(self.columns)
        )
        db.execute(f"CREATE VIEW catalogue AS SELECT {names} FROM stored")
        used = db.execute("SELECT sum(memory_usage_bytes) FROM duckdb_memory()").fetchall()[0][0]
        db.execute(f"SET memory_limit='{2 * used + MAX_MEMORY}B'")
        db.execute("SET enable_external_access=false")
        db.execute("SET lock_configuration=true")
        # One question at a time, so that a slow filter's interruption hits no other.
        self._lock = threading.Lock()
        self.matches = lru_cache(16)(self._matches)
        self.groups = lru_cache(4)(self._groups)

    def join(self, names: Sequence[str]) -> Join:
        found = self._arrays(f"SELECT line, {self._stored(self._path_column)} FROM stored")
        lines, written = (column[:-1].tolist() for column in found)
        return Names(names).join(written, lines)

    def records(self, rows: Sequence[int]) -> list[dict[str, Any]]:
        """Each row's values by column. Row -1 has none."""
        with self._lock:
            wanted = ", ".join(map(str, [-1, *rows]))
            found = self._db.execute(f"SELECT rowid, * EXCLUDE line FROM stored WHERE rowid IN ({wanted})")
            values = {row: dict(zip(self.columns, rest, strict=True)) for row, *rest in found.fetchall()}
        return [values.get(row, {}) for row in rows]

    def _groups(self, column: str) -> NDArray[np.int64]:
        """A number for each row's value, or -1 for none."""
        name = self._stored(column)
        (groups,) = self._arrays(
            f"SELECT if({name} IS NULL, -1, dense_rank() OVER (ORDER BY {name})) FROM stored ORDER BY rowid"
        )
        return np.asarray(groups, np.int64)

    def _matches(self, where: str) -> NDArray[np.bool_]:
        """Whether each row meets the condition."""
        with self._lock:
            statement, names = checked(self._db, where)
        names = [
            find_column(name, self.columns, ". In a filter, text goes in single quotes") for name in names
        ]
        try:
            (verdicts,) = self._arrays(statement, MAX_SECONDS)
        except duckdb.InterruptException:
            raise SquareError(f"the filter took over {MAX_SECONDS:g} seconds; write a simpler one") from None
        except duckdb.Error as error:
            notes = [self._notes[name] for name in names if name in self._notes]
            reason = first_line(error).partition("Error: ")[2].partition(" - ")[0].rstrip(".")
            fix = notes[0] if notes else "compare numbers with numbers, and text with 'text'"
            raise SquareError(f"cannot apply the filter: {reason}; {fix}") from None
        # A column of 0 and 1 serves as no and yes.
        if verdicts.dtype.kind not in "biu" or not np.isin(np.ma.filled(verdicts, 0), (0, 1)).all():
            note = "".join(f"; {self._notes[name]}" for name in names[:1] if name in self._notes)
            raise SquareError(f"a filter must be true or false of each row, as {EXAMPLE} is{note}")
        return np.asarray(np.ma.filled(verdicts, 0), bool)

    def _stored(self, column: str) -> str:
        return f"c{self.columns.index(find_column(column, self.columns))}"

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


def _connect() -> Any:
    off = ("autoinstall_known_extensions", "autoload_known_extensions", "allow_community_extensions")
    return duckdb.connect(config={**dict.fromkeys(off, False), "temp_directory": ""})


def _text(value: object) -> str:
    return "'" + str(value).replace("'", "''") + "'"
