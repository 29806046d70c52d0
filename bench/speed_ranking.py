"""Ranking and scoring at the benchmarks' sizes, from cached vectors.

The vectors are random, so nearly every target lies deep in the gallery, which is the slowest case.
"""

import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import Row, interleave, run_process

import square
from square import pipeline
from square.data import unit
from square.defaults import DEPTH
from square.evaluation import evaluate
from square.runs.collection import PartCollection
from square.runs.target_ranks import TargetRankStage
from square.sqaf.captioning import caption_from_row, read_caption_rows
from square.sqaf.linear import Sqaf
from square.store.vectors import VectorStore
from square.system.cache import cache_dir
from square.system.digests import file_digests
from square.system.files import fingerprint

SIZES = {"CIRCO": (800, 123_403), "AI City": (1_978, 36_773)}


def rows(work: Path) -> Iterator[Row]:
    for name, (queries, images) in SIZES.items():
        yield measure(name, queries, images, work / name)


def measure(name: str, queries: int, images: int, folder: Path) -> Row:
    cache, rng = cache_dir(folder / "cache"), np.random.default_rng(0)
    (folder / "images").mkdir()
    paths = [folder / "images" / f"{n}.jpg" for n in range(images)]
    for n, path in enumerate(paths):
        path.write_text(str(n))
    lines = [
        {"id": n, "reference": f"{n}.jpg", "text": f"t{n}", "targets": [f"{images - 1 - n}.jpg"]}
        for n in range(queries)
    ]
    (folder / "queries.jsonl").write_text("\n".join(map(json.dumps, lines)))
    captions = folder / "captions.jsonl"
    captions.write_text("\n".join(json.dumps({"id": n, "caption": f"c{n}"}) for n in range(queries)))

    run = square.Run(folder, folder=folder / "run", cache=cache)
    embedder, (part,) = run.embedder(), run.dataset.parts
    matrix = unit(rng.standard_normal((images, 768), np.float32))
    embedder.store.add(file_digests([item.path for item in part.items], cache), matrix)
    texts = unit(rng.standard_normal((2 * queries, 768), np.float32))
    keys = [fingerprint(f"{kind}{n}") for kind in "tc" for n in range(queries)]
    VectorStore(embedder.store.folder.with_name("texts")).add(keys, texts)
    collection = PartCollection(part, embedder)
    written = {key: caption_from_row(row) for key, row in read_caption_rows(captions).items()}

    def bare() -> None:
        scores = texts[:queries] @ matrix.T
        best = np.argpartition(scores, -DEPTH, axis=1)[:, -DEPTH:]
        np.argsort(-np.take_along_axis(scores, best, axis=1), axis=1)

    def ours() -> None:
        stages = [
            pipeline.FuseStage(collection, Sqaf()),
            pipeline.SearchStage(collection, DEPTH),
            TargetRankStage(run.dataset.labels, collection.gallery),
        ]
        outcomes = pipeline.run_stages([pipeline.Outcome(q, written[q.id]) for q in part.queries], stages)
        evaluate(run.dataset, {outcome.query.id: outcome.first for outcome in outcomes})

    times = interleave(bare, ours)
    words = ["retrieve", "--dataset", folder, "--fusion", "sqaf", "--captions", captions, "--cache", cache]
    start = time.perf_counter()
    peak = run_process(sys.executable, "-m", "square", *words, cwd=folder)
    note = (
        f"whole command, with checking every file: {time.perf_counter() - start:.1f} s, {peak / 1e9:.2f} GB"
    )
    work = f"Rank and score {queries:,} x {images:,} ({name})"
    return Row(work, "numpy product and top-k", *times, note)
