"""Runs, their stages and other systems in one table or one figure."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from more_itertools import unique_everseen

from square.datasets import Dataset, Source
from square.datasets.loading import load_annotations
from square.errors import SquareError
from square.evaluation import comparison
from square.evaluation.comparison import Entry
from square.evaluation.names import Metrics, parse_metrics, require_applicable
from square.evaluation.tables import Table
from square.papers.naming import disambiguate, row_names
from square.papers.systems import RunOrPath, System, load_systems


def compare(
    runs: Sequence[RunOrPath],
    metric: Metrics = None,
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
    metrics = parse_metrics(metric)
    systems = load_systems(runs, cache, load_annotations(source)[0] if source else None, metrics)
    require_applicable([system.dataset.protocol for system in systems], metrics)
    metric = ",".join(metrics)
    if len(_datasets(systems)) > 1 or paper:
        return paper_table(systems, metric, bool(intervals), caveat_column)
    entries = []
    any_label = any(system.label for system in systems)
    for system in disambiguate(systems):
        names = {"label": system.label} if any_label else {}
        names |= {"run": system.origin, "stage": system.stage, **system.names}
        if system.unanswered:
            names["unanswered"] = str(system.unanswered)
        entries.append(Entry(names, system.scores, system.dataset.caveats))
    return comparison.compare(systems[0].dataset, entries, metric, caveat_column, intervals is not False)


def paper_table(
    systems: Sequence[System],
    metric: str | None = None,
    intervals: bool = False,
    caveat_column: bool = False,
) -> Table:
    """Methods as rows, and each data set's metrics as columns."""
    systems = disambiguate(systems)
    rows, shared = row_names(systems)
    notes = []
    for name, value in shared.items():
        used_by_all = all(name in system.names for system in systems)
        notes.append(f"{name.capitalize()}{'' if used_by_all else ', where used'}: {value}.")
    entries = defaultdict(list)
    for system, names in zip(systems, rows, strict=True):
        entries[system.data_key].append(Entry(names, system.scores, system.dataset.caveats))
        if system.unanswered:
            problem = f"no usable MLLM answer for {system.unanswered:,} of its queries"
            notes.append(f"{system.dataset.name}, {names['method']}: {problem}.")
    sections = [(dataset, entries[key]) for key, dataset in _datasets(systems).items()]
    return comparison.across(sections, metric, intervals, notes, caveat_column)


def figure(
    runs: Sequence[RunOrPath],
    queries: Sequence[str],
    out: str | Path,
    *,
    top: int = 5,
    font: str | Path | None = None,
    cache: str | Path | None = None,
) -> None:
    """Draws these queries with each method's best `top` results, as a PNG or a PDF."""
    from square.evaluation.figure import check_figure, draw_figure

    path = Path(out).expanduser()
    check_figure(path)
    systems = disambiguate(load_systems(runs, cache))
    if len(_datasets(systems)) > 1:
        raise SquareError("a figure shows runs of one data set")
    with_pictures = [system for system in systems if all(part.items for part in system.dataset.parts)]
    if not with_pictures:
        fix = "`square evaluate --run RUN --dataset DIR` says where they are"
        raise SquareError(f"a figure needs the pictures; {fix}")
    titles = [", ".join(filter(None, names.values())) for names in row_names(systems)[0]]
    methods = [(title, system.rankings) for title, system in zip(titles, systems, strict=True)]
    ids = [queries] if isinstance(queries, str) else queries
    draw_figure(with_pictures[0].dataset, methods, ids, path, top, font)


def _datasets(systems: Sequence[System]) -> dict[str, Dataset]:
    """The systems' data sets, by `data_key`. It refuses two that differ and have the same name."""
    first_by_name: dict[str, System] = {}
    for system in unique_everseen(systems, key=lambda system: system.data_key):
        first = first_by_name.setdefault(system.dataset.name, system)
        if first is not system:
            raise SquareError(
                f"{first.origin} and {system.origin} have different queries or labels of "
                f"{first.dataset.name}; compare runs of one split and limit"
            )
    return {system.data_key: system.dataset for system in first_by_name.values()}
