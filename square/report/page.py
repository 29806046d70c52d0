"""A run as one HTML file that needs nothing else."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import jinja2

from square.data import Ranking
from square.datasets import Dataset
from square.errors import SquareError
from square.evaluation import evaluate
from square.evaluation.comparison import data_key
from square.evaluation.metrics import with_metrics
from square.evaluation.results import Result
from square.report import cases
from square.report.packing import pack, script_json
from square.runs.run import Run
from square.runs.state import Status
from square.system.files import replacing
from square.system.progress import plural, readable

HERE = Path(__file__).parent
# The search page's colours and type.
THEME = HERE.parent / "web/static/theme.css"
# In bytes, for the whole file.
BUDGET = 29_000_000
# How far the recall curve goes.
DEPTH = 50
TITLES = {"retrieve": "First pass", "rerank": "Reranked"}


@dataclass(frozen=True)
class _Side:
    """One of the two things that the report compares: two stages of a run, or the last stages of two."""

    title: str
    run: Run
    stage: str
    result: Result


def write_report(run: Run, path: Path, other: Run | None = None) -> str:
    """Writes the report of a run, or of two side by side. Returns a line that says which queries it shows."""
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise SquareError(f"cannot write the report to {path}; name a .html file")
    run.require_data()
    if other:
        sides = _sides_of_two_runs(run, other)
    else:
        sides = [_Side(TITLES[stage], run, stage, result) for stage, result in run.evaluate().items()]
    runs = [run, other] if other else [run]
    rankings = {side.title: side.run.rankings(side.stage) for side in sides}
    found = cases.find_cases(run, rankings, [side.result.scores for side in sides], other)
    statuses = [each.status("rerank") for each in runs]
    render = partial(
        _template().render,
        dataset=run.dataset,
        run=" and ".join(each.path.resolve().name for each in runs),
        now=datetime.now(UTC),
        models=_models(sides if other else sides[-1:]),
        sides=sides,
        two_runs=other is not None,
        left_out=[status for status in statuses if status not in (Status.ABSENT, Status.CURRENT)],
        curves=_recall_curves(run.dataset, list(rankings.values())),
        groups=sorted({group for case in found for group in case.groups}),
        top=cases.TOP,
    )
    about = {
        "stages": list(rankings),
        "totals": cases.totals(found),
        "twoRuns": other is not None,
        "precision": cases.precision_metric(run.dataset).removeprefix("m"),
    }

    def page(shown: dict[str, Any], sampling: str) -> bytes:
        return render(data=script_json(about | shown), sampling=sampling).encode(errors="backslashreplace")

    empty_page = page({}, _sampling_note(0, len(found)))
    shown = pack(found, BUDGET - len(empty_page))
    sampling = _sampling_note(len(shown["cases"]), len(found))
    with replacing(path) as file:
        file.write(page(shown, sampling))
    return sampling


def _template() -> jinja2.Template:
    """The page with its style and script, and a security policy that allows only those."""
    sheets = [THEME, HERE / "templates/report.css", HERE / "templates/cases.css"]
    style = "".join(path.read_text("utf-8") for path in sheets)
    script = (HERE / "templates/report.js").read_text("utf-8")
    policy = f"default-src 'none'; img-src data:; style-src {_sha256(style)}; script-src {_sha256(script)}"
    loader = jinja2.FileSystemLoader(HERE / "templates")
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    templates.filters.update(plural=plural, readable=readable)
    return templates.get_template("report.html", globals={"style": style, "script": script, "policy": policy})


def _sampling_note(shown: int, total: int) -> str:
    if shown == total:
        return f"The report shows every query ({total:,}); nothing was sampled."
    return (
        f"To stay under 30 MB, the report shows {shown:,} of {total:,} queries. Each group and outcome took "
        "turns, in an order fixed by a hash of the id, so rare kinds are over-represented. "
        "The metrics and the counts cover all queries."
    )


def _recall_curves(dataset: Dataset, sides: Sequence[Mapping[str, Ranking]]) -> list[list[float]]:
    """Each side's R@1, R@2 and so on, by the data set's own rules."""
    depth = min(DEPTH, max(len(found.ranking) for rankings in sides for found in rankings.values()))
    scored = with_metrics(dataset, [f"R@{k}" for k in range(1, depth + 1)])
    return [list(evaluate(scored, rankings).overall.values()) for rankings in sides]


def _sides_of_two_runs(a: Run, b: Run) -> list[_Side]:
    sides = []
    for letter, run in (("A", a), ("B", b)):
        stage, result = list(run.evaluate().items())[-1]
        name = readable(run.given_label(stage) or run.path.resolve().name)
        sides.append(_Side(f"{letter}: {name}", run, stage, result))
    same_ids = {query.id for query in a.dataset.queries} == {query.id for query in b.dataset.queries}
    if not same_ids or data_key(a.dataset) != data_key(b.dataset):
        fix = "name runs of one data set, split and limit"
        raise SquareError(f"{a.path} and {b.path} have different queries or labels; {fix}")
    return sides


def _models(sides: Sequence[_Side]) -> dict[str, str]:
    """The model in each role. Where two runs differ, it names both."""
    used = []
    for side in sides:
        models = {role: _without_folder(name) for role, name in side.run.models(side.stage).items()}
        models["encoder"] += f", {models.pop('precision')}"
        used.append(models)
    described = {}
    for role in used[0] | used[-1]:
        a, b = used[0].get(role, "none"), used[-1].get(role, "none")
        described[role.capitalize()] = a if a == b else f"A: {a}; B: {b}"
    return described


def _without_folder(model: str) -> str:
    """A report gets passed around, so it names no folder of this machine."""
    return Path(model).name if Path(model).is_absolute() else model


def _sha256(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
