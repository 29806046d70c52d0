"""Loads what a table or a figure compares: the stages of runs, and other systems' predictions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from square.data import Ranking
from square.datasets import Dataset
from square.errors import SquareError
from square.evaluation import Scores, evaluate
from square.evaluation.comparison import data_key
from square.evaluation.metrics import metric_names
from square.evaluation.names import applicable
from square.evaluation.submissions import read_predictions
from square.runs.run import Run
from square.system.files import fingerprint

RunOrPath = Run | str | Path


@dataclass(frozen=True)
class System:
    """One row of a table or a figure."""

    dataset: Dataset
    scores: Scores
    rankings: Mapping[str, Ranking]
    # The run's folder or the file, and the stage.
    origin: str
    stage: str
    # The method and its models, by column.
    names: dict[str, str]
    label: str = ""
    # Every setting that it was made with.
    settings: dict[str, str] = field(default_factory=dict)
    unanswered: int = 0

    @cached_property
    def data_key(self) -> str:
        """Equal for systems that answer the same queries, wherever their data is."""
        return data_key(self.dataset)


def systems_of_run(
    run: Run, stages: Iterable[str] = ("retrieve", "rerank"), metrics: Sequence[str] = ()
) -> list[System]:
    systems = []
    for stage, result in run.evaluate(metrics).items():
        if stage in stages:
            models = run.models(stage)
            names = {"encoder": models.pop("encoder"), "method": result.method, **models}
            del names["precision"]
            origin, label = run.path.resolve().name, run.given_label(stage)
            system = System(run.dataset, result.scores, run.rankings(stage), origin, stage, names, label)
            systems.append(replace(system, settings=_settings(run, stage), unanswered=result.unanswered))
    return systems


def load_systems(
    given: Sequence[RunOrPath],
    cache: str | Path | None,
    dataset: Dataset | None = None,
    metrics: Sequence[str] = (),
) -> list[System]:
    """A file, or a folder of files that is no run, holds another system's predictions.

    Each system is scored on its data set's own metrics, and on `metrics` besides.
    """
    if not given:
        raise SquareError("name at least one run to compare")
    by_position, predictions = {}, {}
    for position, entry in enumerate(given):
        if not isinstance(entry, Run) and (files := _prediction_files(Path(entry).expanduser())):
            predictions[position] = Path(entry), files
            continue
        run = entry if isinstance(entry, Run) else Run(folder=entry, cache=cache)
        further = _further_metrics(run.dataset, metrics)
        wanted = [*metric_names(run.dataset.protocol), *further] if further else []
        by_position[position] = systems_of_run(run, metrics=wanted)
    # Predictions come last, since the runs show which data sets they may be for.
    of_runs = {system.data_key: system.dataset for system in chain(*by_position.values())}
    datasets = [dataset] if dataset else list(of_runs.values())
    for position, (path, files) in predictions.items():
        by_position[position] = [_system_of_predictions(path, files, datasets, metrics)]
    return [system for position in sorted(by_position) for system in by_position[position]]


def _further_metrics(dataset: Dataset, metrics: Sequence[str]) -> list[str]:
    own = metric_names(dataset.protocol)
    return [name for name in applicable(dataset.protocol, metrics) if name not in own]


def _prediction_files(path: Path) -> list[Path]:
    if path.is_dir() and not (path / "run.json").exists():
        suffixes = (".json", ".jsonl", ".trec", ".txt")
        return sorted(file for file in path.glob("[!.]*") if file.suffix in suffixes)
    return [path] if path.is_file() else []


def _system_of_predictions(
    path: Path, files: list[Path], datasets: Sequence[Dataset], metrics: Sequence[str]
) -> System:
    if not datasets:
        raise SquareError(f"{path} is no run, so it needs a run beside it, or --dataset")
    fitting, errors = [], []
    for dataset in datasets:
        try:
            fitting.append(read_predictions(dataset, files))
        except SquareError as error:
            errors.append(error)
    if not fitting:
        raise errors[0]
    if len(fitting) > 1:
        raise SquareError(f"{path} fits both {fitting[0][0].name} and {fitting[1][0].name}; give --dataset")
    ((dataset, rankings),) = fitting
    # theirs.shoes.jsonl and theirs.scenes.jsonl are one system.
    name = path.resolve().name.partition(".")[0]
    scores = evaluate(dataset, rankings)
    if further := _further_metrics(dataset, metrics):
        scores = evaluate(dataset, rankings, [*scores.overall, *further])
    return System(dataset, scores, rankings, path.name, "predictions", {"method": name})


def _settings(run: Run, stage: str) -> dict[str, str]:
    found = {name.replace("_", " "): value for name, value in run.state.settings("retrieve").items()}
    if "captions" in run.models(stage):
        if file := run.state.folder.stage("caption").get("from"):
            found["captions file"] = Path(str(file)).name
        for name, value in run.state.settings("caption").items():
            found["captions hash" if name == "file" else f"captions {name}"] = value
    found.pop("captions", None)
    if stage == "rerank":
        found |= {f"reranker {name}": value for name, value in run.state.settings(stage).items()}
    return {name: _abbreviate(value) for name, value in found.items()}


def _abbreviate(value: Any) -> str:
    text = str(value)
    if len(text) <= 24:
        return text
    is_hash = text.isalnum()
    return text[:8] if is_hash else fingerprint(value)[:8]
