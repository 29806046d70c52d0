"""Galleries of any size, clustered around the labelled sets' real embeddings, and the sets' queries."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import SETS

from square import defaults, pipeline
from square.data import Vectors, unit
from square.encoders import load_encoder
from square.gallery.exact import Gallery
from square.gallery.scoring import Scorer
from square.item import Item
from square.pipeline.collection import Collection
from square.query import Query
from square.sqaf.default import Default
from square.store.embedder import Embedder
from square.system.files import read_jsonl

BLOCK = 20_000
NEIGHBOURS = 20
DIRECTIONS = 256


def gallery(count: int, work: Path, cache: Path) -> Gallery:
    """A smaller gallery is the start of a larger one, so one file in `work` serves every size."""
    real = _embedder(cache).images([Item(str(path), path) for path in sorted(SETS.glob("*/images/*.jpg"))])
    work.mkdir(parents=True, exist_ok=True)
    with (work / "synthetic.f32").open("ab") as file:
        done = file.tell() // (BLOCK * real[0].nbytes)
        file.truncate(done * BLOCK * real[0].nbytes)
        for block in _blocks(real, range(done, -(-count // BLOCK))):
            file.write(block.data)
    return opened(count, work, real.shape[1])


def opened(count: int, work: Path, width: int = 768) -> Gallery:
    """A gallery that `gallery` has written. It needs no encoder."""
    matrix = np.asarray(np.memmap(work / "synthetic.f32", "<f4", "r", shape=(count, width)))
    keys = np.frombuffer(np.random.default_rng(0).bytes(16 * count).hex().encode(), "S32")
    return Gallery([f"{n}.jpg" for n in range(count)], matrix, np.arange(count), keys)


def scorers(searched: Gallery, count: int, cache: Path) -> list[Scorer]:
    """The default fusion of `count` composed queries, taken evenly from all the sets."""
    queries = [
        Query(f"{path.parent.name}/{line}", (Item("", path.parent / "images" / q["reference"]),), q["text"])
        for path in sorted(SETS.glob("*/queries.jsonl"))
        for line, q in read_jsonl(path)
        if q.get("reference") and q.get("text")
    ]
    chosen = [queries[n] for n in np.linspace(0, len(queries) - 1, count).astype(int)]
    stage = pipeline.FuseStage(VectorsOnly(_embedder(cache), searched), Default())
    return [outcome.fused for outcome in pipeline.run_stages(map(pipeline.Outcome.of, chosen), [stage])]


class VectorsOnly(Collection):
    """A made-up gallery has no files."""

    item = selection = None


def _embedder(cache: Path) -> Embedder:
    return Embedder(load_encoder(defaults.ENCODER, "int8", cache), cache)


def _blocks(real: Vectors, numbers: range) -> Iterator[Vectors]:
    """Each vector starts at a real one, goes up to halfway to one of its neighbours, and gets noise.

    The noise has the directions in which real neighbours differ, and half their mean squared distance. So
    two vectors from one photo are as far apart as a photo is from its neighbours, and are no near copies.
    """
    if not numbers:
        return
    near = np.argsort(-(real @ real.T), axis=1)[:, 1 : NEIGHBOURS + 1]
    steps = (real[near] - real[:, None]).reshape(-1, real.shape[1])
    variances, directions = np.linalg.eigh(steps.T @ steps / len(steps))
    spread = variances[-DIRECTIONS:] * (variances.sum() / variances[-DIRECTIONS:].sum()) / 2
    shape = (directions[:, -DIRECTIONS:] * np.sqrt(spread)).T
    for number in numbers:
        random = np.random.default_rng(number)
        photos = random.integers(len(real), size=BLOCK)
        block = steps[photos * NEIGHBOURS + random.integers(NEIGHBOURS, size=BLOCK)]
        block *= random.random((BLOCK, 1), np.float32) / 2
        block += real[photos]
        block += random.standard_normal((BLOCK, DIRECTIONS), np.float32) @ shape
        yield unit(block)
