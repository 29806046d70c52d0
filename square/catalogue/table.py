"""Writes and reads the stored copy of a catalogue: a row for each variant, with the names of its pictures."""

import json
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from more_itertools import map_reduce
from numpy.typing import NDArray

from square.catalogue import queryable
from square.catalogue.computed import FIELDS, Computed, compute_columns
from square.catalogue.queryable import QueryableTable, lock_down
from square.errors import SquareError, first_line
from square.feeds.cells import heading_key
from square.feeds.products import IDS
from square.feeds.sql import NO_PICTURES, connect, literal, quoted
from square.feeds.values import PRICE, TypedColumn
from square.feeds.variants import Variants
from square.system import checksums
from square.system.files import check_format, replacing

FORMAT = 3
MAX_SECONDS = queryable.MAX_SECONDS
ROW_GROUP = 122_880
_FAST_WRITE = "WRITE_BLOOM_FILTER false, DICTIONARY_SIZE_LIMIT 512"
_TITLE_KEYS = ("title", "name", "productname", "producttitle", "titel", "titre", "nom", "nombre")


def store(path: Path, variants: Variants, columns: Mapping[str, TypedColumn]) -> Computed:
    db, computed = variants.cells.db, compute_columns(variants, dict(columns))
    columns = {name: column for name, column in computed.columns.items() if not variants.is_internal(name)}
    about = {
        "format": FORMAT,
        "names": list(columns),
        "notes": {name: column.note for name, column in columns.items() if column.note},
        "undated": [name for name, column in columns.items() if column.undated],
        "currencies": {name: column.currency for name, column in columns.items() if column.currency},
        "of_picture": variants.of_picture,
        "platform": variants.platform,
        "products": variants.products,
        "keys": variants.export.headings.keys if variants.export else {},
        "reasons": {name: why for name, why in computed.reasons.items() if name.lower() in FIELDS},
        "publishing": computed.about_publishing if variants.export else [],
    }
    values = ", ".join(f"{column.sql} AS c{n}" for n, column in enumerate(columns.values()))
    # A variant with no picture still has one link, so that a filter sees every row.
    rows = f"SELECT if(len(pictures) > 0, pictures, [NULL]) AS pictures, ids, {values} FROM variants"
    # Small groups of rows take longer to write, and less memory to write and to read.
    group_size = 8192 if variants.cells.streamed_bytes else ROW_GROUP
    write_parquet(db, rows, about, path, variants.cells.scratch, group_size)
    return computed


def write_parquet(
    db: Any,
    rows: str,
    about: dict[str, Any],
    path: Path,
    scratch: str | None = None,
    group_size: int = ROW_GROUP,
) -> None:
    """The columns are called `c0`, `c1` and so on. The file's metadata holds their names."""
    described = literal(json.dumps({**about, "id": uuid.uuid4().hex, "checksum": checksums.PLACEHOLDER}))
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        packed = Path(folder, "packed.parquet")
        options = f"{_FAST_WRITE}, ROW_GROUP_SIZE {group_size}, KV_METADATA {{square: {described}}}"
        db.execute(f"COPY ({rows}) TO {literal(packed)} ({options})")
        checksums.fill_in(packed)
        with packed.open("rb") as source, replacing(path) as file:
            shutil.copyfileobj(source, file)


class Table(QueryableTable):
    """A stored catalogue, in memory. Any thread may call it.

    A *link* is one picture of one variant. Filters and groupings give a result for each link. After the
    catalogue's own links comes an empty one, link -1, which stands for any image that has no row.
    """

    def __init__(self, path: Path) -> None:
        if checksums.is_garbled(path):
            raise SquareError(f"the stored catalogue {path} is damaged; `square index` reads it again")
        db = connect()
        try:
            found = db.execute(f"SELECT value FROM parquet_kv_metadata({literal(path)}) WHERE key='square'")
            about = json.loads(found.fetchall()[0][0])
            check_format(f"the catalogue {path}", about["format"], FORMAT)
            rows = f"FROM read_parquet({literal(path)}, hive_partitioning=false)"
            if about["format"] == 1:  # It has one picture in each row, and no ids.
                picture = f"c{about['names'].index(about['path_column'])}"
                rows = f"SELECT [{picture}] AS pictures, {NO_PICTURES} AS ids, * EXCLUDE line {rows}"
            # Several threads would hold the rows twice, to keep them in order.
            db.execute(f"SET threads=1; CREATE TABLE stored AS {rows}; RESET threads")
        except (duckdb.Error, ValueError, LookupError) as error:
            raise SquareError(
                f"cannot read the stored catalogue {path} ({first_line(error)}); give --metadata again"
            ) from None
        # In an earlier format, a picture stands for one product alone, and so the results stay the same.
        self.shares_pictures: bool = about["format"] >= 3
        self.id: str = about["id"]
        self.platform: str = about.get("platform", "")
        self.products: int | None = about.get("products")
        self._currencies: dict[str, str] = about.get("currencies", {})
        self._of_picture: list[str] = about.get("of_picture", [])
        # Each column's `heading_key`, which for a translated heading is that of the English one.
        self._keys: dict[str, str] = {name: heading_key(name) for name in about["names"]}
        self._keys |= {name: key for name, key in about.get("keys", {}).items() if name in self._keys}
        self._reasons: dict[str, str] = about.get("reasons", {})
        # The columns by which a filter asks for hidden products. With none, nothing is hidden.
        self.publishing: list[str] = about.get("publishing", [])
        self.count: int = db.execute("SELECT count(*) FROM stored").fetchall()[0][0]
        db.execute("INSERT INTO stored (pictures) VALUES ([NULL])")
        values = [
            f"unnest(c{n}) AS {quoted(name)}" if name in self._of_picture else f"c{n} AS {quoted(name)}"
            for n, name in enumerate(about["names"])
        ]
        links = f"SELECT {', '.join(values)}, unnest(pictures) AS __link FROM stored"
        db.execute(f"CREATE VIEW catalogue AS SELECT * EXCLUDE __link FROM ({links})")
        super().__init__(lock_down(db), about["names"], about["notes"], about.get("undated", ()))

    @property
    def max_seconds(self) -> float:
        return MAX_SECONDS

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        """The number of each variant's first link, and then that of the empty link."""
        (counts,) = self._arrays("SELECT len(pictures) FROM stored")
        return np.asarray(np.cumsum(counts) - counts, np.int64)

    def variants_of(self, links: NDArray[np.int64]) -> NDArray[np.intp]:
        return np.where(links < 0, -1, np.searchsorted(self.starts, links, "right") - 1)

    def pictures(self) -> list[str | None]:
        """Each link's picture, as the file names it."""
        return list(self.stream_pictures())

    def stream_pictures(self) -> Iterator[str | None]:
        with self.cursor() as cursor:
            found = cursor.execute(f"SELECT unnest(pictures) FROM stored WHERE rowid < {self.count}")
            while rows := found.fetchmany(2048):
                yield from (name for (name,) in rows)

    def records(self, rows: Sequence[int]) -> list[dict[str, Any]]:
        """The values of these links, by column. Link -1 has none."""
        variants = self.variants_of(np.array(rows, np.int64)).tolist()
        wanted = ", ".join(map(str, {-1, *variants}))
        query = f"SELECT rowid, * EXCLUDE (pictures, ids) FROM stored WHERE rowid IN ({wanted})"
        with self._lock:
            values = {variant: row for variant, *row in self._db.execute(query).fetchall()}
        records = []
        for link, variant in zip(rows, variants, strict=True):
            record = dict(zip(self.columns, values.get(variant, ()), strict=False))
            for name in self._of_picture:
                if record.get(name):
                    record[name] = record[name][link - self.starts[variant]]
            records.append(record)
        return records

    @cached_property
    def by_id(self) -> dict[str, list[int]]:
        """The variants that each id names."""
        own_ids = [f"c{n}::VARCHAR" for n, name in enumerate(self.columns) if self._keys[name] in IDS]
        found: dict[str, list[int]] = {}
        # Later sources win: any id of its product, then its own ids, then the product's main id.
        for source in ("unnest(ids)", *reversed(own_ids), "ids[1]"):
            ids, rows = self._arrays(f"FROM (SELECT {source} AS id, rowid FROM stored) WHERE id IS NOT NULL")
            found |= map_reduce(zip(ids.tolist(), rows.tolist(), strict=True), itemgetter(0), itemgetter(1))
        return found

    @cached_property
    def product_ids(self) -> list[str | None]:
        """Each variant's product, where the file has products."""
        return list(self._arrays("SELECT ids[1] FROM stored")[0].tolist())

    @cached_property
    def shown(self) -> NDArray[np.bool_]:
        """Whether each link may be a result when no filter asks for hidden products."""
        return self.matches("published is not false")

    @cached_property
    def unfilled(self) -> dict[str, tuple[int, str]]:
        """For a layout's price, stock and publishing, how many variants lack it, and why."""
        found = {}
        for name, reason in self._reasons.items():
            (filled,) = self._arrays(f"SELECT count(c{self.columns.index(name)}) FROM stored")
            if lacking := self.count - int(filled[0]):
                found[name] = lacking, reason
        return found

    @cached_property
    def title(self) -> str | None:
        """The column that holds the products' names."""
        by_key = {key: name for name, key in self._keys.items()}
        return next((by_key[key] for key in _TITLE_KEYS if key in by_key), None)

    @cached_property
    def price(self) -> str | None:
        """The numeric column whose heading names a price: the shortest heading, and a cost only last."""
        with self._lock:
            kinds = {name: kind for name, kind, *_ in self._db.execute("DESCRIBE catalogue").fetchall()}
        priced = [name for name, kind in kinds.items() if kind in ("BIGINT", "DOUBLE") and PRICE.search(name)]
        return min(priced, key=lambda name: ("cost" in name.lower(), len(name)), default=None)

    def currency(self, record: Mapping[str, Any]) -> str | None:
        """The price's ISO code or symbol, from its own cells or from a column."""
        cells = (cell for name, cell in record.items() if heading_key(name) in ("currency", "currencycode"))
        return self._currencies.get(self.price or "") or next((str(cell) for cell in cells if cell), None)

    def cursor(self) -> Any:
        """Another connection, which sees the view `memory.main.catalogue`."""
        return self._db.cursor()
