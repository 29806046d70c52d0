"""A run as one HTML file that needs nothing else."""

import base64
import hashlib
from collections.abc import Mapping
from dataclasses import replace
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
from square.evaluation.results import Evaluated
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


def write_report(run: Evaluated, path: Path) -> str:
    """Returns a line that says which queries it shows."""
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise SquareError(f"cannot write the report to {path}; name a .html file")
    results = run.evaluate()
    rankings = {stage: run.rankings(stage) for stage in results}
    found = cases.find_cases(run, rankings, [result.scores for result in results.values()])
    style = "".join(path.read_text("utf-8") for path in (THEME, HERE / "templates/report.css"))
    script = (HERE / "templates/report.js").read_text("utf-8")
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(HERE / "templates"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    templates.filters.update(plural=plural, readable=readable)
    render = partial(
        templates.get_template("report.html").render,
        dataset=run.dataset,
        run=run.path.resolve().name,
        now=datetime.now(UTC),
        models=_models(run, list(results)[-1]),
        results=results,
        titles=TITLES,
        rerank=run.status("rerank"),
        curves={stage: _recalls(run.dataset, ranked) for stage, ranked in rankings.items()},
        groups=sorted({group for case in found for group in case.groups}),
        top=cases.TOP,
        style=style,
        script=script,
        policy=f"default-src 'none'; img-src data:; style-src {_hash(style)}; script-src {_hash(script)}",
    )
    about = {"stages": [TITLES[stage] for stage in results], "totals": cases.totals(found)}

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


def _models(run: Evaluated, stage: str) -> dict[str, str]:
    models = {role.capitalize(): _short(name) for role, name in run.models(stage).items()}
    models["Encoder"] += f", {models.pop('Precision')}"
    return models


def _short(model: str) -> str:
    """A report gets passed around, so it names no folder of this machine."""
    return Path(model).name if Path(model).is_absolute() else model


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
