"""The rows of a table or a figure: runs' stages and other systems' files, named so that they differ."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from more_itertools import map_reduce

from square.data import Ranking
from square.datasets import Dataset
from square.errors import SquareError
from square.evaluation import Scores, evaluate
from square.evaluation.submissions import read_predictions
from square.runs.run import Run
from square.system.files import fingerprint

Given = Run | str | Path
# Whether these differ is always worth a column.
_ALWAYS = ("precision", "captions style")


@dataclass(frozen=True)
class System:
    dataset: Dataset
    scores: Scores
    rankings: Mapping[str, Ranking]
    # The run's folder or the file, and the stage.
    origin: str
    stage: str
    # The method and its models, by column.
    names: dict[str, str]
    label: str = ""
    # All that was chosen for it.
    settings: dict[str, str] = field(default_factory=dict)
    unanswered: int = 0

    @cached_property
    def data_key(self) -> str:
        """Equal for systems that answer the same queries, wherever their data is."""
        targets = {key: sorted(label.targets) for key, label in self.dataset.labels.items()}
        return fingerprint([targets or sorted(self.rankings), self.dataset.protocol.metrics])


def of_run(run: Run, stages: Iterable[str] = ("retrieve", "rerank")) -> list[System]:
    systems = []
    for stage, result in run.evaluate().items():
        if stage in stages:
            models = run.models(stage)
            names = {"encoder": models.pop("encoder"), "method": result.method, **models}
            del names["precision"]
            about = run.path.resolve().name, stage, names, run.given_label(stage), _settings(run, stage)
            systems.append(System(run.dataset, result.scores, run.rankings(stage), *about, result.unanswered))
    return systems


def gather(given: Sequence[Given], cache: str | Path | None, dataset: Dataset | None = None) -> list[System]:
    """In order. A file, or a folder of files that is no run, holds another system's predictions."""
    if not given:
        raise SquareError("name at least one run to compare")
    files = [[] if isinstance(one, Run) else _prediction_files(Path(one).expanduser()) for one in given]
    found = [
        [] if some else of_run(one if isinstance(one, Run) else Run(folder=one, cache=cache))
        for one, some in zip(given, files, strict=True)
    ]
    datasets = (
        [dataset] if dataset else list({one.data_key: one.dataset for some in found for one in some}.values())
    )
    for n, some in enumerate(files):
        if some:
            found[n] = [_of_predictions(Path(str(given[n])), some, datasets)]
    return [system for some in found for system in some]


def _prediction_files(path: Path) -> list[Path]:
    if path.is_dir() and not (path / "run.json").exists():
        return sorted(
            file for file in path.glob("[!.]*") if file.suffix in (".json", ".jsonl", ".trec", ".txt")
        )
    return [path] if path.is_file() else []


def _of_predictions(path: Path, files: list[Path], datasets: Sequence[Dataset]) -> System:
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
    return System(dataset, evaluate(dataset, rankings), rankings, path.name, "predictions", {"method": name})


def _settings(run: Run, stage: str) -> dict[str, str]:
    found: dict[str, Any] = {
        name.replace("_", " "): value for name, value in run.state.settings("retrieve").items()
    }
    if "captions" in run.models(stage):
        if file := run.state.folder.stage("caption").get("from"):
            found["captions file"] = Path(str(file)).name
        for name, value in run.state.settings("caption").items():
            found["captions hash" if name == "file" else f"captions {name}"] = value
    found.pop("captions", None)
    if stage == "rerank":
        found |= {f"reranker {name}": value for name, value in run.state.settings(stage).items()}
    return {name: _short(value) for name, value in found.items()}


def _short(value: Any) -> str:
    text = str(value)
    return text if len(text) <= 24 else text[:8] if text.isalnum() else fingerprint(value)[:8]


def told_apart(systems: Sequence[System]) -> list[System]:
    """Without repeats. Rows that would read alike gain columns for the settings in which they differ."""
    systems = _without_repeats(systems)
    known = dict.fromkeys(name for system in systems for name in system.settings)
    shown = [
        name for name in _ALWAYS if len({one.settings[name] for one in systems if name in one.settings}) > 1
    ]

    def readings(extra: Sequence[str]) -> int:
        return len(
            {(one.data_key, one.label, *one.names.items(), *map(one.settings.get, extra)) for one in systems}
        )

    for name in known:
        if readings(shown) < len(systems) and readings([*shown, name]) > readings(shown):
            shown.append(name)
    return [
        replace(one, names=one.names | {name: one.settings[name] for name in shown if name in one.settings})
        for one in systems
    ]


def _without_repeats(systems: Sequence[System]) -> list[System]:
    """A forked run holds a copy of its earlier stages. Of the copies, a labelled one stays."""

    def identity(one: System) -> str:
        return fingerprint([one.data_key, one.names, one.settings, one.scores.overall, one.scores.per_query])

    kept = []
    for copies in map_reduce(systems, identity).values():
        kept += list({one.label: one for one in reversed(copies) if one.label}.values())[::-1] or copies[:1]
    return kept


def row_names(systems: Sequence[System]) -> tuple[list[dict[str, str]], dict[str, str]]:
    """What a paper would call each row, by column, and the names that all rows share."""
    columns = dict.fromkeys(name for one in systems for name in one.names if name != "method")
    values = {name: {one.names[name] for one in systems if name in one.names} for name in columns}
    shared = {name: min(found) for name, found in values.items() if len(found) == 1}
    varying = [name for name in columns if name not in shared]

    def alike(names: list[dict[str, str]]) -> bool:
        return len({(one.data_key, *row.items()) for one, row in zip(systems, names, strict=True)}) < len(
            systems
        )

    names = [{"method": one.label or one.names["method"]} for one in systems]
    if not all(one.label for one in systems) or alike(names):
        names = [
            row | {name: one.names.get(name, "") for name in varying}
            for one, row in zip(systems, names, strict=True)
        ]
    if alike(names):
        names = [row | {"settings": one.names["method"]} for one, row in zip(systems, names, strict=True)]
    if alike(names):
        names = [row | {"run": one.origin} for one, row in zip(systems, names, strict=True)]
    return names, shared
