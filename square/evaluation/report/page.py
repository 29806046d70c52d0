"""A run as one HTML file that needs nothing else."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import jinja2

from square.data import Ranking
from square.datasets import Dataset
from square.errors import SquareError
from square.evaluation import evaluate
from square.evaluation.report import cases
from square.evaluation.results import Evaluated, Result
from square.system.files import replacing
from square.system.progress import plural, readable

HERE = Path(__file__).parent
# The search page's colours and type.
THEME = HERE.parents[1] / "web/static/theme.css"
# In bytes, for the whole file.
BUDGET = 29_000_000
# How far the recall curve goes.
DEPTH = 50
TITLES = {"retrieve": "First pass", "rerank": "Reranked"}


@dataclass(frozen=True)
class _Side:
    title: str
    run: Evaluated
    stage: str
    result: Result


def write_report(run: Evaluated, path: Path, other: Evaluated | None = None) -> str:
    """Of two runs, it shows the last stages. Returns a line that says which queries it shows."""
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise SquareError(f"cannot write the report to {path}; name a .html file")
    run.require_data()
    sides = (
        _two_runs(run, other)
        if other
        else [_Side(TITLES[stage], run, stage, result) for stage, result in run.evaluate().items()]
    )
    rankings = {side.title: side.run.rankings(side.stage) for side in sides}
    found = cases.find_cases(run, rankings, [side.result.scores for side in sides], other)
    style = "".join(path.read_text("utf-8") for path in (THEME, HERE / "templates/report.css"))
    script = (HERE / "templates/report.js").read_text("utf-8")
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(HERE / "templates"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    templates.filters.update(plural=plural, readable=readable)
    render = partial(
        templates.get_template("report.html").render,
        dataset=run.dataset,
        run=" and ".join(one.path.resolve().name for one in (run, other) if one),
        now=datetime.now(UTC),
        models=_models(sides if other else sides[-1:]),
        sides=sides,
        two_runs=other is not None,
        left_out=[
            one.status("rerank")
            for one in (run, other)
            if one and one.status("rerank") not in ("absent", "current")
        ],
        curves=[_recalls(run.dataset, ranked) for ranked in rankings.values()],
        groups=sorted({group for case in found for group in case.groups}),
        top=cases.TOP,
        style=style,
        script=script,
        policy=f"default-src 'none'; img-src data:; style-src {_hash(style)}; script-src {_hash(script)}",
    )
    about: dict[str, Any] = {
        "stages": list(rankings),
        "totals": cases.totals(found),
        "twoRuns": other is not None,
    }
    about["precision"] = cases.precision_metric(run.dataset).removeprefix("m")

    def page(shown: dict[str, Any], sampling: str) -> bytes:
        return render(data=cases.script_json(about | shown), sampling=sampling).encode(
            errors="backslashreplace"
        )

    shown = cases.pack(found, BUDGET - len(page({}, _sampling(0, len(found)))))
    sampling = _sampling(len(shown["cases"]), len(found))
    with replacing(path) as file:
        file.write(page(shown, sampling))
    return sampling


def _sampling(shown: int, total: int) -> str:
    if shown == total:
        return f"The report shows every query ({total:,}); nothing was sampled."
    return (
        f"To stay under 30 MB, the report shows {shown:,} of {total:,} queries. Each group and outcome took "
        "turns, in an order fixed by a hash of the id, so rare kinds are over-represented. "
        "The metrics and the counts cover all queries."
    )


def _recalls(dataset: Dataset, rankings: Mapping[str, Ranking]) -> list[float]:
    """R@1, R@2 and so on, by the data set's own rules."""
    depth = min(DEPTH, max(len(ranking.ranking) for ranking in rankings.values()))
    protocol = replace(dataset.protocol, metrics=tuple(f"R@{k + 1}" for k in range(depth)), summary=())
    return list(evaluate(replace(dataset, protocol=protocol), rankings).overall.values())


def _two_runs(*runs: Evaluated) -> list[_Side]:
    sides = []
    for letter, run in zip("AB", runs, strict=True):
        stage, result = list(run.evaluate().items())[-1]
        sides.append(
            _Side(
                f"{letter}: {readable(run.given_label(stage) or run.path.resolve().name)}", run, stage, result
            )
        )
    first, second = (
        (
            {query.id for query in run.dataset.queries},
            {key: set(label.targets) for key, label in run.dataset.labels.items()},
        )
        for run in runs
    )
    if first != second:
        raise SquareError(
            f"{runs[0].path} and {runs[1].path} have different queries or labels; "
            "name runs of one data set, split and limit"
        )
    return sides


def _models(sides: Sequence[_Side]) -> dict[str, str]:
    used = [
        {role.capitalize(): _short(name) for role, name in side.run.models(side.stage).items()}
        for side in sides
    ]
    for models in used:
        models["Encoder"] += f", {models.pop('Precision')}"
    named = {role: [models.get(role, "none") for models in used] for models in used for role in models}
    return {
        role: names[0] if len(set(names)) == 1 else "A: {}; B: {}".format(*names)
        for role, names in named.items()
    }


def _short(model: str) -> str:
    """A report gets passed around, so it names no folder of this machine."""
    return Path(model).name if Path(model).is_absolute() else model


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
