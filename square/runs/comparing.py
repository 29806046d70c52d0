"""Runs and their stages in one table."""

from collections.abc import Sequence
from pathlib import Path

from square.errors import SquareError
from square.evaluation import comparison
from square.evaluation.tables import Table
from square.runs.run import Run


def compare(
    runs: Sequence[Run | str | Path],
    metric: str | None = None,
    *,
    cache: str | Path | None = None,
    caveat_column: bool = False,
) -> Table:
    """A row for each finished stage, with its difference from the first row. A run may be given by folder."""
    if not runs:
        raise SquareError("name at least one run to compare")
    opened = [run if isinstance(run, Run) else Run(folder=run, cache=cache) for run in runs]
    first = opened[0].dataset
    for run in opened:
        if run.dataset.labels != first.labels or run.dataset.protocol.metrics != first.protocol.metrics:
            raise SquareError(
                f"{opened[0].path} and {run.path} have different queries or labels; compare runs of one data "
                "set, split and limit"
            )
    settings = [run.state.settings("retrieve") for run in opened]
    versions = {(used.get("fusion"), used.get("fusion_version")) for used in settings}
    entries = []
    for run, used in zip(opened, settings, strict=True):
        for stage, result in run.evaluate().items():
            models = run.models(stage)
            names = {"run": run.path.resolve().name, "stage": stage, "encoder": models.pop("encoder")}
            names |= {"method": result.method, **models}
            del names["precision"]
            if sum(name == used["fusion"] for name, _ in versions) > 1:
                names["fusion version"] = str(used.get("fusion_version", ""))
            if result.unanswered:
                names["unanswered"] = str(result.unanswered)
            entries.append(comparison.Entry(names, result.scores, run.dataset.caveats))
    return comparison.compare(first, entries, metric, caveat_column)
