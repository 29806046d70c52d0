"""Loads a product file of any format into DuckDB, with every cell as text."""

import csv
import glob
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb

from square.errors import SquareError, first_line
from square.feeds.records import SAVE_AS, BadQuotes, Records, csv_records, no_products, workbook_records
from square.feeds.sql import NOTHING, connect, literal, quoted

MAX_BYTES = 1 << 30
MAX_COLUMNS = 1000
# Past this, DuckDB works on disk.
MEMORY = "2GB"
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
JSON = (".jsonl", ".ndjson", ".json")
PARQUET = (".parquet", ".pq")
SAMPLE = 100
# With buffers this small, a file of a few megabytes is shared among the cores.
_BUFFER = "buffer_size=4000000"
_BLANKS = " \t\r\n\xa0"


@dataclass(frozen=True)
class Cells:
    """The table `cells`, in the file's order. An empty cell is NULL."""

    path: Path
    db: Any
    # The table's column for each heading.
    columns: dict[str, str]

    @property
    def is_csv(self) -> bool:
        return self.path.suffix.lower() not in (*WORKBOOKS, *JSON, *PARQUET)

    def heading(self, *keys: str) -> str | None:
        return next((self._by_key[key] for key in keys if key in self._by_key), None)

    @cached_property
    def _by_key(self) -> dict[str, str]:
        return {key_of(name): name for name in reversed(self.columns)}

    def column(self, *keys: str, of: str = "") -> str:
        """SQL for the first column that has one of these keys, in the table called `of`."""
        name = self.heading(*keys)
        return f"{of}{'.' * bool(of)}{self.columns[name]}" if name else NOTHING

    def samples(self) -> dict[str, list[str]]:
        """Each column's first filled cells."""
        first = "SELECT {0} FROM cells WHERE {0} IS NOT NULL LIMIT {1}"
        return {
            name: [cell for (cell,) in self.db.execute(first.format(column, SAMPLE)).fetchall()]
            for name, column in self.columns.items()
        }

    def place(self, name: str, value: str) -> str:
        """Where a value is, for a message."""
        line = None
        if self.is_csv and name in self.columns:
            with suppress(SquareError):
                number = int(self.columns[name].removeprefix("c"))
                line = next((n for n, row in csv_records(self.path).body if row[number] == value), None)
        return f"line {line}: " * bool(line) + f"{value[:80]!r} in the column {name}"


def key_of(heading: str) -> str:
    """Exports write one heading as `image_link`, `Image Link` or `g:image_link`."""
    return re.sub(r"^g:|[\W_]", "", heading.lower())


@contextmanager
def read_cells(path: Path) -> Iterator[Cells]:
    suffix = path.suffix.lower()
    if suffix == ".numbers":
        raise SquareError(f"{path} is a Numbers document; {SAVE_AS}")
    with TemporaryDirectory() as scratch, connect(temp_directory=scratch, memory_limit=MEMORY) as db:
        try:
            if _size(db, path) > MAX_BYTES:
                raise SquareError(f"{path} holds more than {MAX_BYTES >> 30} GiB; leave out some columns")
            if suffix in WORKBOOKS:
                header = _load_records(db, path, workbook_records(path), Path(scratch))
            elif suffix in JSON:
                header = _load_json(db, path)
            elif suffix in PARQUET:
                header = _load_parquet(db, path)
            else:
                header = _load_csv(db, path, Path(scratch))
            if not db.execute("FROM cells LIMIT 1").fetchall():
                raise no_products(path)
            yield Cells(path, db, _named(db, header))
        except duckdb.Error as error:
            raise SquareError(f"cannot read {path}: {first_line(error).partition('Error: ')[2]}") from None


def _size(db: Any, path: Path) -> int:
    """In bytes, once it is unpacked."""
    if path.suffix.lower() in PARQUET:
        total = f"SELECT sum(total_uncompressed_size) FROM parquet_metadata({_file(path)})"
        return int(db.execute(total).fetchone()[0] or 0)
    if path.suffix.lower() in WORKBOOKS and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return sum(member.file_size for member in archive.infolist())
    return path.stat().st_size


def _load_csv(db: Any, path: Path, scratch: Path) -> list[str]:
    try:
        records = csv_records(path)
        if records.header_line == 1 and "\n" not in "".join(records.header):
            # DuckDB reads a tidy file by itself. Any other is tidied first, or its fault is named.
            with suppress(duckdb.InvalidInputException):
                return _load_tidy(
                    db, path, path, records.header, f"delim={literal(records.delimiter)}, skip=1, {_BUFFER}"
                )
        return _load_records(db, path, records, scratch)
    except BadQuotes as error:
        if error.delimiter != "\t":
            raise
        # In a plain TSV file, a quote is a character like any other.
        return _load_records(db, path, csv_records(path, quoting=False), scratch)


def _load_records(db: Any, path: Path, records: Records, scratch: Path) -> list[str]:
    tidy, longest = scratch / "tidy.csv", 1 << 19
    with tidy.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
        for _, row in records.body:
            longest = max(longest, writer.writerow(row))
    return _load_tidy(db, path, tidy, records.header, f"delim=',', max_line_size={4 * longest}")


def _load_tidy(db: Any, path: Path, tidy: Path, header: list[str], options: str) -> list[str]:
    types = {f"c{n}": "VARCHAR" for n in range(len(header))}
    options += """, auto_detect=false, header=false, quote='"', escape='"', hive_partitioning=false"""
    # Files that were joined together repeat their header.
    is_header = " AND ".join(
        f"c{n} IS NOT DISTINCT FROM {literal(cell)}" for n, cell in enumerate(header[:50]) if cell
    )
    rows = f"(FROM read_csv({_file(tidy)}, columns={types}, {options}) WHERE NOT ({is_header}))"
    return _create(db, path, header, list(types), rows)


def _load_json(db: Any, path: Path) -> list[str]:
    layout = "auto" if path.suffix.lower() == ".json" else "newline_delimited"
    rows = f"read_json_objects({_file(path)}, format='{layout}', hive_partitioning=false)"
    keys = f"SELECT unnest(json_keys(json)) AS key FROM {rows}"
    first_seen = f"SELECT key FROM (SELECT key, row_number() OVER () AS place FROM ({keys})) GROUP BY key"
    header = [
        key for (key,) in db.execute(f"{first_seen} ORDER BY min(place) LIMIT {MAX_COLUMNS + 1}").fetchall()
    ]
    if not header:
        raise no_products(path)
    pointers = ", ".join(literal("/" + key.replace("~", "~0").replace("/", "~1")) for key in header)
    rows = f"(SELECT json_extract_string(json, [{pointers}]) AS found FROM {rows})"
    return _create(db, path, header, [f"found[{n + 1}]" for n in range(len(header))], rows)


def _load_parquet(db: Any, path: Path) -> list[str]:
    rows = f"read_parquet({_file(path)}, hive_partitioning=false)"
    types = {
        name: kind for name, kind, *_ in db.execute(f"DESCRIBE FROM {rows}").fetchall() if "BLOB" not in kind
    }
    values = [
        f"to_json({quoted(name)})::VARCHAR"
        if re.search(r"\[|STRUCT|MAP", kind)
        else f"{quoted(name)}::VARCHAR"
        for name, kind in types.items()
    ]
    return _create(db, path, list(types), values, rows)


def _create(db: Any, path: Path, header: list[str], values: list[str], rows: str) -> list[str]:
    if len(header) > MAX_COLUMNS:
        raise SquareError(f"{path} has more than {MAX_COLUMNS:,} columns; leave some out")
    trimmed = ", ".join(f"{_trimmed(value)} AS c{n}" for n, value in enumerate(values))
    filled = ", ".join(f"c{n}" for n in range(len(values)))
    db.execute(
        f"CREATE TABLE cells AS FROM (SELECT {trimmed} FROM {rows}) WHERE coalesce({filled}) IS NOT NULL"
    )
    return header


def _trimmed(cell: str) -> str:
    """Trimming is slow, and few cells need it."""
    untidy = f"{cell} < '!' OR right({cell}, 1) < '!' OR contains({cell}, chr(160))"
    return f"if({untidy}, nullif(trim({cell}, {literal(_BLANKS)}), ''), {cell})"


def _named(db: Any, header: list[str]) -> dict[str, str]:
    """A repeated heading gets a number. An empty column is dropped if it has no heading of its own."""
    names = [" ".join(title.split()) for title in header]
    lowered = [name.lower() for name in names]
    kept: dict[str, tuple[str, str]] = {}
    for n, name in enumerate(names):
        needless = not name or name.lower() in kept or name.lower() in lowered[n + 1 :]
        if needless and not db.execute(f"FROM cells WHERE c{n} IS NOT NULL LIMIT 1").fetchall():
            continue
        name = unique = name or f"column{n + 1}"
        for copy in range(2, len(names) + 2):
            if unique.lower() not in kept:
                break
            unique = f"{name}_{copy}"
        kept[unique.lower()] = unique, f"c{n}"
    return dict(kept.values())


def _file(path: Path) -> str:
    return literal(glob.escape(str(path)))
