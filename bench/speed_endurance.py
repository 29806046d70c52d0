"""Whether a server's memory and threads stay level while its feed and its folder change again and again."""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from harness import SETS, Row, own_cache
from speed_server import serving
from speed_shop import write_feed

from square import Index

CHANGES, ROWS, PICTURES = 100, 100_000, 30


def rows(work: Path) -> Iterator[Row]:
    folder, feed = work / "changing", work / "changing.csv"
    (folder / "shop").mkdir(parents=True)
    photos = iter(sorted((SETS / "clothing" / "images").iterdir()))

    def picture(number: int) -> Path:
        return folder / "shop" / f"{number:07}.jpg"

    for number in range(PICTURES):
        picture(number).write_bytes(next(photos).read_bytes())
    unchanged_rows = write_feed(feed, ROWS).read_text()
    index = Index(folder, cache=own_cache(work / "changing-cache"))
    index.update(metadata=feed)

    seconds, memory, threads = [], [], []
    with serving(index) as (client, server):
        for change in range(CHANGES):
            start, new = time.perf_counter(), picture(PICTURES + change)
            new_row = f"shop/{new.name},NEW-{change},New,Brand 1,red,S,5.00 CAD,1,true,2025-01-01\n"
            feed.with_suffix(".new").write_text(unchanged_rows + new_row)
            feed.with_suffix(".new").replace(feed)
            picture(change).unlink()
            new.write_bytes(next(photos).read_bytes())
            while not client.get("/api/gallery", params={"where": f"sku = 'NEW-{change}'"}).json()["total"]:
                time.sleep(0.2)
            # What a visitor's page asks for.
            query = {
                "text": f"a shirt, number {change}",
                "where": "price < 200 and width > 9",
                "distinct": True,
            }
            results = client.post("/api/search", json=query).raise_for_status().json()["results"]
            for address in ("/api/facets", results[0]["thumbnail"]):
                client.get(address).raise_for_status()
            seconds.append(time.perf_counter() - start)
            memory.append(server.memory_info().rss / 2**20)
            threads.append(server.num_threads())

    quarter = CHANGES // 4

    def by_quarter(values: list[float]) -> list[float]:
        return [statistics.median(values[start : start + quarter]) for start in range(0, CHANGES, quarter)]

    levels = {"MiB": by_quarter(memory), "threads": by_quarter(threads)}
    note = "; ".join(
        ", ".join(f"{value:.0f}" for value in values) + f" {unit}" for unit, values in levels.items()
    )
    first, *_, last = by_quarter(seconds)
    what = (
        f"A server takes up a change of its {ROWS:,}-row feed and its folder: the last {quarter} of {CHANGES}"
    )
    yield Row(what, f"the first {quarter}", first, last, f"by quarter: {note}")
