"""Runs, their stages and other systems in one table or one figure."""

from collections.abc import Sequence
from pathlib import Path

from more_itertools import map_reduce

from square.datasets import Source
from square.datasets.loading import load_annotations
from square.errors import SquareError
from square.evaluation import comparison
from square.evaluation.comparison import Entry
from square.evaluation.tables import Table
from square.papers.systems import Given, System, gather, row_names, told_apart


def compare(
    runs: Sequence[Given],
    metric: str | None = None,
    *,
    cache: str | Path | None = None,
    caveat_column: bool = False,
    intervals: bool | None = None,
    dataset: str | Path | Source | None = None,
    paper: bool = False,
) -> Table:
    """A row for each finished stage of a run, or for a file of predictions. A run may be given by folder.

    `intervals` adds each row's difference from the first, and by default does so for a single data set.
    `dataset` is that of the predictions, where no run shows it. `paper` lays one data set out as several are.
    """
    source = dataset if isinstance(dataset, Source | None) else Source(str(dataset))
    systems = gather(runs, cache, load_annotations(source)[0] if source else None)
    if len(_by_data(systems)) > 1 or paper:
        return paper_table(systems, metric, bool(intervals), caveat_column)
    entries = []
    for one in told_apart(systems):
        names = {"label": one.label} if any(other.label for other in systems) else {}
        names |= {"run": one.origin, "stage": one.stage, **one.names}
        names |= {"unanswered": str(one.unanswered)} if one.unanswered else {}
        entries.append(Entry(names, one.scores, one.dataset.caveats))
    return comparison.compare(systems[0].dataset, entries, metric, caveat_column, intervals is not False)


def paper_table(
    systems: Sequence[System], metric: str | None = None, intervals: bool = False, caveat_column: bool = False
) -> Table:
    """Methods as rows, and each data set's metrics as columns."""
    systems = told_apart(systems)
    names, shared = row_names(systems)
    entries = {
        id(one): Entry(row, one.scores, one.dataset.caveats) for one, row in zip(systems, names, strict=True)
    }
    sections = [(some[0].dataset, [entries[id(one)] for one in some]) for some in _by_data(systems)]
    partly = {name for name in shared for one in systems if name not in one.names}
    notes = [
        f"{name.capitalize()}{', where used' * (name in partly)}: {value}." for name, value in shared.items()
    ]
    notes += [
        f"{one.dataset.name}, {row['method']}: no usable MLLM answer for {one.unanswered:,} of its queries."
        for one, row in zip(systems, names, strict=True)
        if one.unanswered
    ]
    return comparison.across(sections, metric, intervals, notes, caveat_column)


def figure(
    runs: Sequence[Given],
    queries: Sequence[str],
    out: str | Path,
    *,
    top: int = 5,
    font: str | Path | None = None,
    cache: str | Path | None = None,
) -> None:
    """Draws these queries with each method's best `top` results, as a PNG or a PDF."""
    from square.evaluation.figure import check_figure, draw_figure

    check_figure(path := Path(out).expanduser())
    systems = told_apart(gather(runs, cache))
    if len(_by_data(systems)) > 1:
        raise SquareError("a figure shows runs of one data set")
    pictured = [one.dataset for one in systems if all(part.items for part in one.dataset.parts)]
    if not pictured:
        raise SquareError(
            "a figure needs the pictures; `square evaluate --run RUN --dataset DIR` says where they are"
        )
    titles = [", ".join(filter(None, row.values())) for row in row_names(systems)[0]]
    methods = [(title, one.rankings) for title, one in zip(titles, systems, strict=True)]
    draw_figure(pictured[0], methods, [queries] if isinstance(queries, str) else queries, path, top, font)


def _by_data(systems: Sequence[System]) -> list[list[System]]:
    groups = list(map_reduce(systems, lambda one: one.data_key).values())
    for alike in map_reduce(groups, lambda some: some[0].dataset.name).values():
        if len(alike) > 1:
            raise SquareError(
                f"{alike[0][0].origin} and {alike[1][0].origin} have different queries or labels of "
                f"{alike[0][0].dataset.name}; compare runs of one split and limit"
            )
    return groups
