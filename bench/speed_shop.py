"""Reading a large product file, and finding similar items for a thousand products."""

import csv
import random
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
from harness import REPO, Row, interleave, run_process, source_at
from lxml import etree
from speed_library import PICTURES, library

from square.catalogue.table import store
from square.feeds.values import infer_types
from square.feeds.variants import read_variants

ROWS, QUERIES, TOP = 300_000, 1000, 10
WORDS = ["linen", "cotton", "classic", "relaxed", "summer", "winter", "shirt", "dress", "jacket", "striped"]
SITE, RELEASE = "https://shop.example/files", "a9563f5"
# It uses that release's names, which work in every later one.
READER = """
import pathlib, sys
from square.catalogue.table import store
from square.feeds.values import typed
from square.feeds.variants import read_variants

path = pathlib.Path(sys.argv[1])
with read_variants(path) as variants:
    store(path.with_suffix(".parquet"), variants, typed(variants))
"""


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


def write_shopify(path: Path, count: int = ROWS) -> Path:
    """Each product has two colours in three sizes, with a picture for each colour and one more."""
    rng = random.Random(0)
    with path.open("w", newline="") as file:
        file.write(
            "Handle,Title,Status,Option1 Name,Option1 Value,Option2 Name,Option2 Value,Variant SKU,"
            "Variant Inventory Tracker,Variant Inventory Qty,Variant Price,Image Src,Variant Image\r\n"
        )
        for n in range(count):
            product, place = divmod(n, 6)
            title, colour = " ".join(rng.choices(WORDS, k=4)), ("Red", "Blue")[place // 3]
            head = [title, "active", "Color", colour, "Size"] if place == 0 else ["", "", "", colour, ""]
            stock = ["shopify", rng.randrange(9), f"{rng.randrange(5, 400)}.50"]
            pictures = [f"{SITE}/{product}-back.jpg" if place == 0 else "", f"{SITE}/{product}-{colour}.jpg"]
            csv.writer(file).writerow([f"item-{product}", *head, "SML"[n % 3], f"SKU-{n}", *stock, *pictures])
    return path


def write_xml(path: Path, count: int = ROWS) -> Path:
    rng = random.Random(0)
    with path.open("w") as file:
        file.write('<rss version="2.0" xmlns:g="http://base.google.com/ns/1.0"><channel>\n')
        for n in range(count):
            fields = {
                "id": f"SKU-{n}",
                "item_group_id": n // 3,
                "title": " ".join(rng.choices(WORDS, k=4)),
                "description": " ".join(rng.choices(WORDS, k=25)),
                "link": f"{SITE}/products/{n}",
                "image_link": f"{SITE}/{n}.jpg",
                "additional_image_link": f"{SITE}/{n // 3}-back.jpg",
                "price": f"{rng.randrange(5, 400)}.50 USD",
                "availability": rng.choice(["in_stock", "out_of_stock"]),
                "color": rng.choice(["red", "blue", "black"]),
                "shipping": "<g:country>US</g:country><g:price>4.99 USD</g:price>",
            }
            file.write(
                f"<item>{''.join(f'<g:{tag}>{text}</g:{tag}>' for tag, text in fields.items())}</item>\n"
            )
        file.write("</channel></rss>\n")
    return path


def read_in_process(path: Path, source: Path = REPO) -> int:
    """Reads, types and stores a product file with the code in `source`. Returns the peak memory."""
    return run_process(sys.executable, "-c", READER, path, env={"PYTHONPATH": str(source)}, cwd=source)


def layout_rows(work: Path, count: int = ROWS, rounds: int = 7) -> Iterator[Row]:
    """Whole processes, against the release that had no layout files."""
    released = source_at(RELEASE, work)
    for kind, write in (("a plain CSV file", write_feed), ("a Shopify export", write_shopify)):
        feed = write(work / "layout.csv", count)
        reads = [partial(read_in_process, feed, source) for source in (released, REPO)]
        then, now = (read() / 1e6 for read in reads)
        times = interleave(*reads, rounds=rounds, warm_up=False)
        note = f"peak {now:.0f} MB, against {then:.0f} MB"
        yield Row(f"Read {kind} of {count:,} rows, whole process", f"commit {RELEASE}", *times, note)

    feed = write_xml(work / "feed.xml", count)

    def parse() -> None:
        for _, item in etree.iterparse(feed, tag="item"):
            item.clear()

    peaks: list[int] = []
    times = interleave(parse, lambda: peaks.append(read_in_process(feed)), rounds=1, warm_up=False)
    work_done = f"Read an RSS feed of {count:,} items, {feed.stat().st_size / 1e6:.0f} MB, whole process"
    yield Row(work_done, "lxml's `iterparse` alone", *times, f"peak {peaks[0] / 1e6:.0f} MB")


def read_feed(path: Path) -> None:
    with read_variants(path) as variants:
        store(path.with_suffix(".parquet"), variants, infer_types(variants))


def rows(work: Path) -> Iterator[Row]:
    feed = write_feed(work / "feed.csv")

    def plain() -> None:
        with duckdb.connect() as db:
            db.execute(f"CREATE TABLE feed AS FROM read_csv('{feed}')")

    times = interleave(plain, lambda: read_feed(feed), rounds=5)
    note = f"peak {read_in_process(feed) / 1e6:.0f} MB"
    work_done = f"Read, type and store a product file of {ROWS:,} rows, {feed.stat().st_size / 1e6:.0f} MB"
    yield Row(work_done, "DuckDB's `read_csv` into a table", *times, note)

    yield from layout_rows(work)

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
