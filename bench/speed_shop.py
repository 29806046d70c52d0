"""Reading a large product file, and finding similar items for a thousand products."""

import csv
import random
import sys
from collections.abc import Iterator
from pathlib import Path

import duckdb
import numpy as np
from harness import Row, interleave, run_process
from speed_library import PICTURES, library

from square.catalogue.table import store
from square.feeds.values import infer_types
from square.feeds.variants import read_variants

ROWS, QUERIES, TOP = 300_000, 1000, 10
WORDS = ["linen", "cotton", "classic", "relaxed", "summer", "winter", "shirt", "dress", "jacket", "striped"]


def write_feed(path: Path, count: int = ROWS) -> Path:
    rng = random.Random(0)
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(
            ["image", "sku", "title", "brand", "colour", "size", "price", "stock", "on_sale", "added"]
        )
        for n in range(count):
            title = " ".join(rng.choices(WORDS, k=4)).capitalize()
            about = [f"Brand {rng.randrange(200)}", rng.choice(["red", "blue", "black"]), rng.choice("SML")]
            price, day = f"{rng.randrange(5, 400)}.{rng.choice(['00', '50', '99'])} CAD", rng.randrange(336)
            numbers = [
                price,
                rng.randrange(50),
                rng.choice(["true", "false"]),
                f"2025-{day // 28 + 1:02}-{day % 28 + 1:02}",
            ]
            writer.writerow([f"shop/{n // 3:07}.jpg", f"SKU-{n:07}", title, *about, *numbers])
    return path


def read_feed(path: Path) -> None:
    with read_variants(path) as variants:
        store(path.with_suffix(".parquet"), variants, infer_types(variants))


def rows(work: Path) -> Iterator[Row]:
    feed = write_feed(work / "feed.csv")

    def plain() -> None:
        with duckdb.connect() as db:
            db.execute(f"CREATE TABLE feed AS FROM read_csv('{feed}')")

    times = interleave(plain, lambda: read_feed(feed), rounds=5)
    note = f"peak {run_process(sys.executable, __file__, feed) / 1e6:.0f} MB"
    work_done = f"Read, type and store a product file of {ROWS:,} rows, {feed.stat().st_size / 1e6:.0f} MB"
    yield Row(work_done, "DuckDB's `read_csv` into a table", *times, note)

    index = library(work)
    (work / "shop.csv").write_text(
        "sku,image\n" + "".join(f"P{n},{name}\n" for n, name in enumerate(index.ids))
    )
    index.use_catalogue(work / "shop.csv")
    vectors, chosen = index.vectors, range(0, PICTURES, PICTURES // QUERIES)

    def bare() -> None:
        for some in np.array_split(np.array(chosen), 10):
            np.argpartition(vectors[some] @ vectors.T, -TOP)[:, -TOP:]

    def similar() -> None:
        answers = list(index.search_many(({"reference": f"P{n}"} for n in chosen), top=TOP))
        assert all(len(hits) == TOP for hits in answers)

    yield Row(
        f"Similar items for {QUERIES:,} products among {PICTURES:,}",
        "numpy product and top-k",
        *interleave(bare, similar),
    )


if __name__ == "__main__":
    read_feed(Path(sys.argv[1]))
