"""Approximate search: LanceDB proposes candidates, and the fusion scores them exactly."""

import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from more_itertools import chunked
from numpy.typing import NDArray

from square.data import Vectors, unit
from square.errors import SquareError, first_line
from square.gallery.exact import BLOCK, Gallery, Mask, Positions, joined_ranges
from square.gallery.scoring import Sample, Scorer
from square.system.digests import file_digests
from square.system.files import check_format, read_json, write_json
from square.system.progress import log, plural

FORMAT = 1
# Names the table, and the version of it that searches may read.
STATE = "table.json"
# Up to this many items, scanning is as quick. It holds for a gallery and for what a filter leaves of one.
SMALL = 20_000
# The table is updated once more items than this are new or deleted. Until then, new ones are scanned.
BACKLOG = 2_000
# A filter that keeps less than this share of the gallery is scanned.
SELECTIVE = 0.1
# The least number of items that one query fetches.
DEPTH = 250
# The share of the partitions that a query reads, and the least number of them.
PROBED, LEAST_PROBED = 0.06, 16
BITS = 4
# Queries for one search, at most. Most searches take two.
ROUNDS = 5
# Queries are made this long. Among unit vectors, the nearest to any query has the largest dot product with
# it, but the partitions' centres are shorter, and only a long query picks them by their dot products too.
SCALE = 4


def require() -> None:
    if not find_spec("lancedb"):
        raise SquareError(
            "approximate search needs LanceDB: pip install 'square-cir[lance]', or index with --search exact"
        )


def update(gallery: Gallery, folder: Path) -> None:
    """Brings the table in `folder` up to date with the gallery."""
    wanted = np.unique(gallery.rows)
    if len(wanted) <= SMALL:
        return
    state = _read_state(folder)
    if (table := _open_table(folder, state)) is not None:
        _, held = _read_rows(table)
        new = np.setdiff1d(wanted, held, assume_unique=True)
        gone = np.setdiff1d(held, wanted, assume_unique=True)
        if len(new) + len(gone) <= BACKLOG:
            return
        state["changed"] += len(new) + len(gone)
    # Once more has changed than the partitions were fitted to, they are fitted again.
    if table is None or state["changed"] > state["trained"]:
        log.info(f"Building the approximate index of {plural(len(wanted), 'vector')}.")
        table, state = _build(gallery.matrix, wanted, folder)
    else:
        # This undoes whatever a killed update left.
        table.restore()
        for rows in chunked(gone, BLOCK):
            table.delete(f"row IN ({', '.join(map(str, rows))})")
        if len(new):
            table.add(_batches(gallery.matrix, new))
        # A running search may still read the version before.
        table.optimize(cleanup_older_than=timedelta(days=1))
    # The one JSON file is a hint at the latest version. Unlike the rest, it is written again and again.
    paths = folder.glob(f"{state['name']}.lance/**/*")
    files = [path.relative_to(folder) for path in paths if path.is_file() and path.suffix != ".json"]
    state |= {"format": FORMAT, "version": table.version, "digests": _digests(folder, files)}
    write_json(folder / STATE, state)
    for other in folder.glob("*.lance"):
        if other.stem != state["name"]:
            shutil.rmtree(other)


class LanceGallery(Gallery):
    """`search` may miss an item. The scores that it gives, and every other method, are exact."""

    def __init__(self, gallery: Gallery, folder: Path) -> None:
        super().__init__(gallery.ids, gallery.matrix, gallery.rows, gallery.keys)
        self.exact, self.folder = gallery, folder

    @cached_property
    def sample(self) -> Sample:
        return self.exact.sample

    def scores(self, scorer: Scorer, positions: Positions) -> Vectors:
        return self.exact.scores(scorer, positions)

    def explain(self, scorer: Scorer, positions: Positions) -> Mapping[str, Vectors]:
        return self.exact.explain(scorer, positions)

    def scan(self, scorers: Sequence[Scorer], positions: Positions | None = None) -> Iterator[Vectors]:
        return self.exact.scan(scorers, positions)

    def search(
        self, scorers: Sequence[Scorer], k: int, mask: Mask | None = None
    ) -> Iterator[tuple[Positions, Vectors]]:
        count = len(self) if mask is None else int(mask.sum())
        worthwhile = count > max(SMALL, SELECTIVE * len(self), 100 * k)
        for scorer in scorers:
            found = self._candidates(scorer, k, mask, count / len(self)) if worthwhile else None
            if found is None:
                yield from super().search([scorer], k, mask)
            else:
                positions, scores = self.order(scorer, found)
                yield positions[:k], scores[:k]

    def _candidates(self, scorer: Scorer, k: int, mask: Mask | None, share: float) -> Positions | None:
        """The best items that LanceDB finds, or None where only a scan can tell.

        Near the best items, the score is close to a dot product with its gradient there. So each round asks
        for the items along that gradient, and then takes the gradient again at the best items so far.
        """
        if (table := self._table) is None:
            return None
        depth = max(DEPTH, 4 * k)
        found = table.unindexed if mask is None else table.unindexed[mask[table.unindexed]]
        dots = _dot_products(scorer, self.vectors(found))
        sample_dots = _dot_products(scorer, self.sample.vectors)
        gradient = _gradient(scorer, sample_dots[:, _best(scorer, sample_dots, 3)])
        for attempt in range(ROUNDS):
            direction = unit(gradient @ scorer.probes)
            try:
                near = table.nearest(direction, depth, share)
            except (RuntimeError, OSError):
                return None  # An update has replaced the table since this search began.
            near = near if mask is None else near[mask[near]]
            if len(near) < max(k, depth / 4):
                return None  # The filter leaves out most of what lies in this direction.
            known, new = len(found), np.setdiff1d(near, found)
            found = np.concatenate([found, new])
            dots = np.hstack([dots, _dot_products(scorer, self.vectors(new))])
            best = _best(scorer, dots, k)
            # If good items lie in the last fifth of the list or past it, better ones may lie deeper still.
            last_fifth = np.quantile(gradient @ dots[:, np.isin(found, near)], 0.2)
            too_shallow = np.mean(gradient @ dots[:, best] < last_fifth) > 0.1
            gradient = _gradient(scorer, dots[:, best])
            same_direction = unit(gradient @ scorer.probes) @ direction > 0.999
            few_are_new = attempt > 0 and np.mean(best >= known) <= 0.1
            if too_shallow:
                depth *= 3
            elif same_direction or few_are_new:
                break
        return found[_best(scorer, dots, 2 * k)]

    @cached_property
    def _table(self) -> "_Table | None":
        state = _read_state(self.folder)
        table = _open_table(self.folder, state)
        return None if table is None else _Table(table, state["partitions"], self.rows)


class _Table:
    """One version of a LanceDB table. It answers with a gallery's positions."""

    def __init__(self, table: Any, partitions: int, rows: NDArray[np.int64]) -> None:
        self.table = table
        self.probed = max(LEAST_PROBED, PROBED * partitions)
        self.row_ids, self.held = _read_rows(table)
        self.order = np.argsort(rows, kind="stable")
        self.sorted_rows = rows[self.order]
        self.unindexed = np.flatnonzero(~np.isin(rows, self.held))

    def nearest(self, direction: Vectors, count: int, share: float) -> Positions:
        """Enough positions that `count` remain after a filter that keeps `share` of them."""
        query = self.table.search(_padded(SCALE * direction), "vector", "vector").limit(int(count / share))
        query = query.nprobes(int(self.probed / share**0.5))
        # Lance's own ids come with the index. Any column would be read from the disk, row by row.
        ids = query.select(["_distance"]).with_row_id(True).to_arrow()["_rowid"].to_numpy()
        rows = self.held[np.searchsorted(self.row_ids, ids)]
        # Copies of one file share a row, and a deleted file has no position. So each row is a range.
        starts = np.searchsorted(self.sorted_rows, rows, "left")
        counts = np.searchsorted(self.sorted_rows, rows, "right") - starts
        return self.order[joined_ranges(starts, counts)]


def _dot_products(scorer: Scorer, vectors: Vectors) -> Vectors:
    # With so few probes, this is quicker than one matrix product.
    return np.stack([vectors @ probe for probe in scorer.probes])


def _best(scorer: Scorer, dots: Vectors, k: int) -> Positions:
    return np.argsort(-scorer.combine(dots))[:k]


def _gradient(scorer: Scorer, dots: Vectors) -> Vectors:
    """How the score changes with each probe's dot product, on average over these items."""
    steps = 1e-3 * np.linalg.norm(scorer.probes, axis=1) + np.float32(1e-9)
    rises = [scorer.combine(dots + d[:, None]) - scorer.combine(dots - d[:, None]) for d in np.diag(steps)]
    return np.mean(rises, axis=1) / (2 * steps)


def _build(matrix: Vectors, rows: NDArray[np.int64], folder: Path) -> tuple[Any, dict[str, Any]]:
    import lancedb
    from lancedb.index import IvfRq

    name = uuid.uuid4().hex
    table = lancedb.connect(folder).create_table(name, _batches(matrix, rows))
    partitions = max(1, int(len(rows) ** 0.5 / 2))
    config = IvfRq("l2", num_partitions=partitions, num_bits=BITS, max_iterations=10, sample_rate=64)
    table.create_index("vector", config=config)
    return table, {"name": name, "trained": len(rows), "changed": 0, "partitions": partitions}


def _batches(matrix: Vectors, rows: NDArray[np.int64]) -> Any:
    import pyarrow as pa

    width = len(_padded(matrix[0]))
    schema = pa.schema({"row": pa.int64(), "vector": pa.list_(pa.float32(), width)})

    def batch(part: NDArray[np.int64]) -> Any:
        vectors = pa.FixedSizeListArray.from_arrays(_padded(matrix[part]).ravel(), width)
        return pa.record_batch([part, vectors], schema=schema)

    parts = (rows[start : start + BLOCK] for start in range(0, len(rows), BLOCK))
    return pa.RecordBatchReader.from_batches(schema, map(batch, parts))


def _padded(vectors: Vectors) -> Vectors:
    """The index takes only widths that are multiples of 8."""
    spare = -vectors.shape[-1] % 8
    return np.pad(vectors, [(0, 0)] * (vectors.ndim - 1) + [(0, spare)]) if spare else vectors


def _read_rows(table: Any) -> tuple[NDArray[np.uint64], NDArray[np.int64]]:
    """Lance's id of each vector, in order, and its row in the vector store."""
    found = table.search().select(["row"]).with_row_id(True).limit(None).to_arrow().sort_by("_rowid")
    return found["_rowid"].to_numpy(), found["row"].to_numpy()


def _read_state(folder: Path) -> dict[str, Any]:
    try:
        state = dict(read_json(folder / STATE))
    except SquareError:  # It is missing or damaged, and the next update builds the table.
        return {}
    check_format(f"the approximate index {folder}", state.get("format"), FORMAT)
    return state


def _digests(folder: Path, files: Iterable[Path]) -> dict[str, str]:
    """By their paths inside the folder. Only a file that has been touched since is read again."""
    names = [file.as_posix() for file in files]
    return dict(zip(names, map(str, file_digests([folder / name for name in names], folder)), strict=True))


def _open_table(folder: Path, state: dict[str, Any]) -> Any:
    if not state:
        return None
    require()
    import lancedb

    try:
        # LanceDB notices damage late or never. Earlier releases kept no hashes.
        if (recorded := state.get("digests", {})) != _digests(folder, map(Path, recorded)):
            raise ValueError("its files have changed")
        table = lancedb.connect(folder).open_table(state["name"])
        table.checkout(state["version"])
    except (ValueError, KeyError, RuntimeError, OSError) as error:
        log.warning(f"Cannot read the approximate index ({first_line(error)}); `square index` rebuilds it.")
        return None
    return table
