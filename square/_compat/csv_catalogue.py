"""The first release's functions for a CSV file, for programs that call them. square itself uses `feeds`."""

import csv
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from square.catalogue.table import write_parquet
from square.errors import SquareError
from square.feeds.cells import read_cells
from square.feeds.records import csv_records
from square.feeds.sql import connect, literal
from square.feeds.values import infer_types
from square.feeds.variants import variants_from_rows

Reading = Mapping[str, Any]


@dataclass(frozen=True)
class Sheet:
    path: Path
    lines: list[int]
    cells: dict[str, list[str]]

    def mistake(self, column: str, value: str, problem: str) -> SquareError:
        return SquareError(f"{self.path}, {self.place(column, value)} {problem}")

    def place(self, column: str, value: str) -> str:
        return f"line {self.lines[self.cells[column].index(value)]}: {value[:80]!r} in the column {column}"


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    values: list[Any]
    note: str = ""


def read_sheet(path: Path) -> Sheet:
    with read_cells(path) as cells:
        rows = cells.db.execute(f"SELECT {', '.join(cells.columns.values())} FROM cells").fetchall()
    columns = {name: [row[n] or "" for row in rows] for n, name in enumerate(cells.columns)}
    return Sheet(path, [line for line, _ in csv_records(path).body], columns)


def typed_columns(sheet: Sheet, path_column: str) -> list[Column]:
    with read_cells(sheet.path) as cells:
        columns = infer_types(variants_from_rows(cells, [path_column]))
        found = cells.db.execute(
            f"SELECT {', '.join(column.sql for column in columns.values())} FROM variants"
        )
        kinds, rows = [str(kind) for _, kind, *_ in found.description], found.fetchall()
    return [
        Column(name, kinds[n], [row[n] for row in rows], column.note)
        for n, (name, column) in enumerate(columns.items())
    ]


def write_table(path: Path, lines: Sequence[int], columns: Sequence[Column], path_column: str) -> None:
    """Writes format 1."""
    about = {"format": 1, "names": [column.name for column in columns], "path_column": path_column}
    about["notes"] = {column.name: column.note for column in columns if column.note}
    types = {"line": "BIGINT"} | {f"c{n}": column.type for n, column in enumerate(columns)}
    with TemporaryDirectory() as scratch, connect() as db:
        with (plain := Path(scratch, "plain.csv")).open("w", encoding="utf-8", newline="") as out:
            csv.writer(out, lineterminator="\n").writerows(
                zip(lines, *(column.values for column in columns), strict=True)
            )
        options = f"""columns={types}, auto_detect=false, header=false, quote='"', escape='"'"""
        write_parquet(db, f"FROM read_csv({literal(plain)}, {options}, hive_partitioning=false)", about, path)
