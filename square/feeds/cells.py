"""Loads a product file of any format into DuckDB, with every cell as text."""

import csv
import glob
import re
import unicodedata
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb

from square.errors import SquareError
from square.feeds.nested import flat_rows, is_wrapped, json_records, xml_records
from square.feeds.records import SAVE_AS, BadQuotes, Records, csv_records, no_products, workbook_records
from square.feeds.sql import connect, has_rows, literal, quoted, reason_of, trimmed

MAX_BYTES = 1 << 30
MAX_COLUMNS = 1000
# Past this, DuckDB works on disk.
MEMORY = "2GB"
# A streamed file gets half as many bytes as its rows take as text, and this much more.
SPARE_MEMORY, PER_COLUMN = 130_000_000, 1_000_000
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
JSON = (".jsonl", ".ndjson", ".json")
XML = (".xml", ".rss", ".atom")
PARQUET = (".parquet", ".pq")
ARCHIVES = (".zip", ".gz", ".tgz", ".bz2", ".7z")
# How many of a column's first cells are used to guess what it holds.
SAMPLE = 100
# With buffers this small, a file of a few megabytes is shared among the cores.
_BUFFER = "buffer_size=4000000"


@dataclass(frozen=True)
class Cells:
    """A product file as the DuckDB table `cells`, in the file's order. An empty cell is NULL."""

    path: Path
    db: Any
    # For each heading, its column in the table: c0, c1 and so on.
    columns: dict[str, str]
    # The only folder that the database can still reach.
    scratch: str | None = None
    # For a file that was streamed, the size of its rows as text.
    streamed_bytes: int = 0

    @property
    def is_csv(self) -> bool:
        return self.path.suffix.lower() not in (*WORKBOOKS, *JSON, *XML, *PARQUET)

    def make_room(self, columns: int) -> None:
        """Allows the memory for so many more columns than the file has."""
        if self.streamed_bytes:
            _limit_memory(self.db, self.streamed_bytes, len(self.columns) + columns)

    def samples(self) -> dict[str, list[str]]:
        """Each column's first filled cells."""
        samples = {}
        for name, column in self.columns.items():
            rows = self.db.execute(f"SELECT {column} FROM cells WHERE {column} IS NOT NULL LIMIT {SAMPLE}")
            samples[name] = [cell for (cell,) in rows.fetchall()]
        return samples

    def place(self, name: str, value: str) -> str:
        """Says where a value stands in the column `name`, for a message."""
        place = f"{value[:80]!r} in the column {name}"
        if self.is_csv and name in self.columns:
            position = int(self.columns[name].removeprefix("c"))
            with suppress(SquareError):
                for line, row in csv_records(self.path).body:
                    if row[position] == value:
                        return f"line {line}: {place}"
        return place


def heading_key(heading: str) -> str:
    """Reduces `image_link`, `Image Link` and `g:image_link` to one spelling: `imagelink`."""
    return re.sub(r"^g:|[\W_]", "", unicodedata.normalize("NFKD", heading.lower()))


def check_size(path: Path, size: int | None = None) -> None:
    if (size or path.stat().st_size) > MAX_BYTES:
        raise SquareError(f"{path} holds more than {MAX_BYTES >> 30} GiB; leave out some columns")


@contextmanager
def read_cells(path: Path, nesting: tuple[str, str] | None = None) -> Iterator[Cells]:
    """`nesting` is a layout's word on where the records are in JSON or XML, and the variants in a record."""
    suffix = path.suffix.lower()
    if suffix == ".numbers":
        raise SquareError(f"{path} is a Numbers document; {SAVE_AS}")
    if suffix in ARCHIVES:
        raise SquareError(f"{path} is an archive; unpack it, and give the file inside")
    with TemporaryDirectory() as scratch, connect(temp_directory=scratch, memory_limit=MEMORY) as db:
        flat = Path(scratch, "flat.jsonl")
        try:
            check_size(path, _unpacked_size(db, path))
            if suffix in WORKBOOKS:
                header = _load_records(db, path, workbook_records(path), Path(scratch))
            elif suffix in XML or (suffix in JSON and nesting) or (suffix == ".json" and is_wrapped(path)):
                header = _load_nested(db, path, *(nesting or ("", "")), flat)
            elif suffix in JSON:
                header = _load_json(db, path, path, _json_keys(db, path, path))
            elif suffix in PARQUET:
                header = _load_parquet(db, path)
            else:
                header = _load_csv(db, path, Path(scratch))
            if not has_rows(db, "FROM cells"):
                raise no_products(path)
            db.execute(f"SET allowed_directories=[{literal(scratch)}]; SET enable_external_access=false")
            streamed_bytes = flat.stat().st_size if flat.exists() else 0
            yield Cells(path, db, _columns_by_heading(db, header), scratch, streamed_bytes)
        except duckdb.Error as error:
            raise SquareError(f"cannot read {path}: {reason_of(error)}") from None


def _unpacked_size(db: Any, path: Path) -> int:
    if path.suffix.lower() in PARQUET:
        total = f"SELECT sum(total_uncompressed_size) FROM parquet_metadata({_path_literal(path)})"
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
            options = f"delim={literal(records.delimiter)}, skip=1, {_BUFFER}"
            with suppress(duckdb.InvalidInputException):
                return _load_tidy_csv(db, path, path, records.header, options)
        return _load_records(db, path, records, scratch)
    except BadQuotes as error:
        if error.delimiter != "\t":
            raise
        # In a plain TSV file, a quote is a character like any other.
        return _load_records(db, path, csv_records(path, quoting=False), scratch)


def _load_records(db: Any, path: Path, records: Records, scratch: Path) -> list[str]:
    """Writes the records out as a tidy CSV file, and loads that."""
    tidy, longest = scratch / "tidy.csv", 1 << 19
    with tidy.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
        for _, row in records.body:
            longest = max(longest, writer.writerow(row))
    return _load_tidy_csv(db, path, tidy, records.header, f"delim=',', max_line_size={4 * longest}")


def _load_tidy_csv(db: Any, path: Path, tidy: Path, header: list[str], options: str) -> list[str]:
    types = {f"c{n}": "VARCHAR" for n in range(len(header))}
    options += """, auto_detect=false, header=false, quote='"', escape='"', hive_partitioning=false"""
    # Files that were joined together repeat their header.
    is_header = " AND ".join(
        f"c{n} IS NOT DISTINCT FROM {literal(cell)}" for n, cell in enumerate(header[:50]) if cell
    )
    rows = f"(FROM read_csv({_path_literal(tidy)}, columns={types}, {options}) WHERE NOT ({is_header}))"
    return _create_cells(db, path, header, list(types), rows)


def _load_nested(db: Any, path: Path, where: str, variants: str, flat: Path) -> list[str]:
    is_xml = path.suffix.lower() in XML
    with flat.open("w", encoding="utf-8", errors="replace") as file:
        for record in xml_records(path, where) if is_xml else json_records(path, where, variants):
            file.writelines(flat_rows(record, variants))
    header = _json_keys(db, path, flat)
    if variants and variants not in header:
        raise SquareError(f"{path} has nothing under {variants!r}; correct that in the layout")
    _limit_memory(db, flat.stat().st_size, len(header))
    return _load_json(db, path, flat, header)


def _limit_memory(db: Any, streamed_bytes: int, columns: int) -> None:
    """Streaming takes most of the time, so one thread and a small memory cost little."""
    limit = streamed_bytes // 2 + SPARE_MEMORY + PER_COLUMN * columns
    db.execute(f"SET threads=1; SET memory_limit='{limit}B'")


def _json_objects(source: Path) -> str:
    form = "auto" if source.suffix.lower() == ".json" else "newline_delimited"
    return f"read_json_objects({_path_literal(source)}, format='{form}', hive_partitioning=false)"


def _json_keys(db: Any, path: Path, source: Path) -> list[str]:
    """Every key, in the order in which they first appear."""
    keys = f"SELECT unnest(json_keys(json)) AS key FROM {_json_objects(source)}"
    found = db.execute(f"""SELECT key FROM (SELECT key, row_number() OVER () AS place FROM ({keys}))
        GROUP BY key ORDER BY min(place) LIMIT {MAX_COLUMNS + 1}""")
    header = [key for (key,) in found.fetchall()]
    if not header:
        raise no_products(path)
    return header


def _load_json(db: Any, path: Path, source: Path, header: list[str]) -> list[str]:
    pointers = ", ".join(literal("/" + key.replace("~", "~0").replace("/", "~1")) for key in header)
    rows = f"(SELECT json_extract_string(json, [{pointers}]) AS found FROM {_json_objects(source)})"
    return _create_cells(db, path, header, [f"found[{n + 1}]" for n in range(len(header))], rows)


def _load_parquet(db: Any, path: Path) -> list[str]:
    rows = f"read_parquet({_path_literal(path)}, hive_partitioning=false)"
    values = {}
    for name, column_type, *_ in db.execute(f"DESCRIBE FROM {rows}").fetchall():
        if "BLOB" not in column_type:
            is_nested = re.search(r"\[|STRUCT|MAP", column_type)
            values[name] = f"to_json({quoted(name)})::VARCHAR" if is_nested else f"{quoted(name)}::VARCHAR"
    return _create_cells(db, path, list(values), list(values.values()), rows)


def _create_cells(db: Any, path: Path, header: list[str], values: list[str], rows: str) -> list[str]:
    """Selects `values` from `rows` into the table `cells`, without blank rows. Returns the header."""
    if len(header) > MAX_COLUMNS:
        raise SquareError(f"{path} has more than {MAX_COLUMNS:,} columns; leave some out")
    cells = ", ".join(f"{trimmed(value)} AS c{n}" for n, value in enumerate(values))
    columns = ", ".join(f"c{n}" for n in range(len(values)))
    db.execute(f"""CREATE TABLE cells AS FROM (SELECT {cells} FROM {rows})
        WHERE coalesce({columns}) IS NOT NULL""")
    return header


def _columns_by_heading(db: Any, header: list[str]) -> dict[str, str]:
    """Numbers repeated headings, and drops an empty column whose heading is blank or repeated."""
    names = [" ".join(title.split()) for title in header]
    lowered = [name.lower() for name in names]
    columns, taken = {}, set()
    for n, name in enumerate(names):
        repeated = name.lower() in taken or name.lower() in lowered[n + 1 :]
        if (repeated or not name) and not has_rows(db, f"FROM cells WHERE c{n} IS NOT NULL"):
            continue
        name = name or f"column{n + 1}"
        unique, copy = name, 2
        while unique.lower() in taken:
            unique, copy = f"{name}_{copy}", copy + 1
        taken.add(unique.lower())
        columns[unique] = f"c{n}"
    return columns


def _path_literal(path: Path) -> str:
    return literal(glob.escape(str(path)))
