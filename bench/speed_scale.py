"""Approximate search against the exact scan, and how time and memory grow with the gallery.

Each measurement is a process of its own, so that its peak memory is its own. Alone, this file takes a
working folder and the larger size: python bench/speed_scale.py WORK [COUNT]
"""

import json
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import synthetic
from harness import CACHE_FOLDER, Row, interleave, run_process

from square.gallery import approximate as lance
from square.gallery.exact import Gallery

QUERIES, TIMED, TOP = 100, 10, 20


def rows(work: Path, large: int = 1_000_000) -> Iterator[Row]:
    small = large // 10
    # Whatever is made once, vectors and the queries' embeddings, is made here.
    synthetic.scorers(synthetic.gallery(large, work, CACHE_FOLDER), QUERIES, CACHE_FOLDER)
    few, many = ({name: measured(name, count, work) for name in STEPS} for count in (small, large))

    versus = many["compare"]
    yield Row(
        f"Approximate search, {large:,} vectors",
        "the exact scan",
        versus["exact"],
        versus["approximate"],
        f"recall@{TOP} {versus['recall']:.3f} over {QUERIES} queries; "
        f"{few['compare']['recall']:.3f} at {small:,} vectors",
    )
    for name, title in (
        ("scan", "Exact search"),
        ("build", "Building the approximate index"),
        ("ask", "Approximate search"),
    ):
        before, after = few[name], many[name]
        note = f"peak memory {before['peak'] / 1e9:.2f} to {after['peak'] / 1e9:.2f} GB"
        note += f" ({after['peak'] / before['peak']:.1f}x)"
        if name == "build":
            note += (
                f"; on disk {after['disk'] / 1e9:.2f} GB, of which the index is {after['index'] / 1e9:.2f}"
            )
        yield Row(
            f"{title}, {large:,} vectors",
            f"the same with {small:,}",
            before["seconds"],
            after["seconds"],
            note,
        )
    for count in (small, large):
        shutil.rmtree(work / f"lance-{count}", ignore_errors=True)


def measured(step: str, count: int, work: Path) -> dict[str, Any]:
    peak = run_process(sys.executable, __file__, work, count, step)
    return {**json.loads((work / "step.json").read_text()), "peak": peak}


def scan(gallery: Gallery, folder: Path) -> dict[str, float]:
    (seconds,) = interleave(one_by_one(gallery, synthetic.scorers(gallery, 5, CACHE_FOLDER)))
    return {"seconds": seconds / 5}


def build(gallery: Gallery, folder: Path) -> dict[str, float]:
    import lancedb  # noqa: F401  Its import is no part of the work.

    shutil.rmtree(folder, ignore_errors=True)
    start = time.perf_counter()
    lance.update(gallery, folder)
    seconds = time.perf_counter() - start
    sizes = {path: path.stat().st_size for path in folder.rglob("*") if path.is_file()}
    index = sum(size for path, size in sizes.items() if "_indices" in path.parts)
    return {"seconds": seconds, "disk": sum(sizes.values()), "index": index}


def ask(gallery: Gallery, folder: Path) -> dict[str, float]:
    scorers = synthetic.scorers(gallery, QUERIES, CACHE_FOLDER)
    (seconds,) = interleave(one_by_one(lance.LanceGallery(gallery, folder), scorers), rounds=1)
    return {"seconds": seconds / QUERIES}


def compare(gallery: Gallery, folder: Path) -> dict[str, float]:
    scorers, approximate = (
        synthetic.scorers(gallery, QUERIES, CACHE_FOLDER),
        lance.LanceGallery(gallery, folder),
    )
    pairs = zip(gallery.search(scorers, TOP), approximate.search(scorers, TOP), strict=True)
    recall = np.mean([np.isin(exact, found).mean() for (exact, _), (found, _) in pairs])
    # A scan takes as long for any query. The approximate search does not, so it answers them all.
    times = interleave(
        one_by_one(gallery, scorers[:: QUERIES // TIMED]), one_by_one(approximate, scorers), warm_up=False
    )
    return {"recall": float(recall), "exact": times[0] / TIMED, "approximate": times[1] / QUERIES}


def one_by_one(gallery: Gallery, scorers: list[Any]) -> Any:
    """As a server meets its queries."""
    return lambda: [next(gallery.search([scorer], TOP)) for scorer in scorers]


STEPS = {"scan": scan, "build": build, "ask": ask, "compare": compare}

if __name__ == "__main__":
    work, count = Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 1_000_000
    if sys.argv[3:]:
        result = STEPS[sys.argv[3]](synthetic.opened(count, work), work / f"lance-{count}")
        (work / "step.json").write_text(json.dumps(result))
    else:
        print(*rows(work, count), sep="\n")
