"""The stored copy of a catalogue, and the questions that a search asks of it."""

import csv
import json
import shutil
import tempfile
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import duckdb

from square.catalogue import questions
from square.catalogue.matching import Join, Names
from square.catalogue.questions import Questions, connect, find_column, quoted, seal
from square.catalogue.values import Column
from square.errors import SquareError, first_line
from square.system.files import check_format, replacing

FORMAT = 1
MAX_SECONDS, MAX_MEMORY = questions.MAX_SECONDS, questions.MAX_MEMORY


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
    with tempfile.TemporaryDirectory() as scratch, connect() as db:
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


class Table(Questions):
    """Held in memory by a DuckDB that can reach nothing else. Any thread may call it.

    One more row follows the catalogue's own, with no values: row -1, that of an image with no row.
    """

    def __init__(self, path: Path) -> None:
        db = connect()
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
        self._path_column: str = about["path_column"]
        self.count: int = db.execute("SELECT count(*) FROM stored").fetchall()[0][0]
        db.execute("INSERT INTO stored (line) VALUES (NULL)")
        names = ", ".join(f"c{n} AS {quoted(name)}" for n, name in enumerate(about["names"]))
        db.execute(f"CREATE VIEW catalogue AS SELECT {names} FROM stored")
        super().__init__(seal(db), about["names"], about["notes"])

    @property
    def max_seconds(self) -> float:
        return MAX_SECONDS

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

    def cursor(self) -> Any:
        """Another connection, which sees the table `stored`."""
        return self._db.cursor()

    def _stored(self, column: str) -> str:
        return f"c{self.columns.index(find_column(column, self.columns))}"


def _text(value: object) -> str:
    return "'" + str(value).replace("'", "''") + "'"
