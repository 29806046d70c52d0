"""Start-up, an index with nothing to do, and one query over a million vectors."""

import io
import os
import subprocess
import sys
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import numpy as np
import synthetic
from harness import REPO, Row, interleave, own_cache, source_at
from labelled import CACHE

import square
from square.pictures.drawing import draw_shape

EMPTY_APP = "import typer; app = typer.Typer(); app.command()(lambda: None); app()"
# The last commit that knew a file by its size and modification time alone, and read no sidecars.
BEFORE_SIDECARS = "ed14476"
TIMED_UPDATE = """
import sys, time, square
for _ in range(2):  # The first also imports what it needs.
    start = time.perf_counter()
    square.Index(sys.argv[1], cache=sys.argv[2]).update()
print(time.perf_counter() - start)
"""
WALK = """
import os, sys
def walk(folder):
    for entry in os.scandir(folder):
        walk(entry.path) if entry.is_dir() else entry.stat()
"""


def rows(work: Path) -> Iterator[Row]:
    times = interleave(python("-c", EMPTY_APP, "--help"), python("-m", "square", "--help"), rounds=11)
    yield Row("`square --help`", "an empty typer app", *times)
    yield from unchanged(work)
    yield million(work)


def python(*words: object):
    return lambda: subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True)


def unchanged(work: Path) -> Iterator[Row]:
    folder, cache, picture = work / "unchanged", CACHE, io.BytesIO()
    draw_shape("star", "red").resize((16, 16)).save(picture, "PNG")
    for album in range(200):
        (folder / f"album {album}").mkdir(parents=True)
        for number in range(500):
            (folder / f"album {album}" / f"IMG_{number:04}.png").write_bytes(picture.getvalue())
    square.Index(folder, cache=cache).update()
    os.sync()
    scope: dict = {}
    exec(WALK, scope)
    times = interleave(
        lambda: scope["walk"](folder), lambda: square.Index(folder, cache=cache).update(), rounds=7
    )
    yield Row("Index 100,000 unchanged files", "`os.scandir` and `stat`", *times)
    walk, index = (
        python("-c", WALK + "walk(sys.argv[1])", folder),
        python("-m", "square", "index", folder, "--cache", cache),
    )
    yield Row("The same, whole processes", "the same", *interleave(walk, index, rounds=7))

    def timed_update(source: Path, cache: Path) -> float:
        return float(subprocess.check_output([sys.executable, "-c", TIMED_UPDATE, folder, cache], cwd=source))

    earlier = source_at(BEFORE_SIDECARS, work), own_cache(work / "earlier-cache")
    times = np.median([(timed_update(*earlier), timed_update(REPO, cache)) for _ in range(9)], axis=0)
    yield Row("Index 100,000 unchanged files", f"commit {BEFORE_SIDECARS}", *times)


def million(work: Path) -> Row:
    gallery = synthetic.gallery(1_000_000, work, CACHE)
    scorers = synthetic.scorers(gallery, 15, CACHE)
    matrix, turns = np.array(gallery.matrix), cycle(scorers)

    def bare() -> None:
        scores = matrix @ scorers[0].probes[0]
        best = np.argpartition(scores, -20)[-20:]
        best[np.argsort(-scores[best])]

    times = interleave(bare, lambda: next(gallery.search([next(turns)], 20)), rounds=15)
    probes = f"{np.mean([len(scorer.probes) for scorer in scorers]):.1f} probes a query"
    return Row("One query over 1M vectors", "numpy product and top-k", *times, probes)
