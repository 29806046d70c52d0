"""Opens the runs of the first release, which recorded no depth, no method's label and no labels.json."""

from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from more_itertools import map_reduce

from square.datasets.loading import BENCHMARKS, OWN
from square.errors import SquareError
from square.evaluation import Scores
from square.runs.record import RunFolder
from square.runs.saved_labels import FILE, FORMAT
from square.runs.saved_labels import save_labels as keep_labels
from square.runs.saved_labels import saved_dataset as recalled
from square.runs.state import RunState
from square.sqaf.custom import described_weights
from square.system.files import read_json

__all__ = ["keep_labels", "recalled"]

# How many results such a run kept for each query.
RELEASED_DEPTH = 50


def read_run(read: Callable[[Path], RunFolder], path: Path) -> RunFolder:
    folder = read(path)
    stages = folder.record["stages"]
    if first_pass := stages.get("retrieve"):
        first_pass.setdefault("depth", RELEASED_DEPTH)
        first_pass["label"] = first_pass.get("label") or _fusion_label(first_pass["settings"])
    if rerank := stages.get("rerank"):
        rerank["label"] = rerank.get("label") or _reranker_label(rerank["settings"])
    return folder


def _fusion_label(settings: dict[str, Any]) -> str:
    weights = described_weights({name: settings.get(name) for name in ("alpha", "beta")})
    return f"{settings['fusion']} fusion{weights}"


def _reranker_label(settings: dict[str, Any]) -> str:
    if settings["method"] == "none":
        return "not reranked"
    passes = f" x{settings['passes']}" if settings["method"] == "grid" and settings["passes"] > 1 else ""
    return f"{settings['method']}@{settings['topk']}{passes}"


def resumed_options(
    resume: Callable[..., dict[str, Any]],
    state: RunState,
    stage: str,
    model: str | None,
    batch: bool,
    **given: Any,
) -> dict[str, Any]:
    """Its default style of captions was another, which its finished runs keep."""
    entry = state.folder.stage(stage)
    has_old_default = "label" not in entry and entry.get("options") == {"style": "detailed"}
    return resume(state, stage, model, batch or has_old_default, **given)


def read_labels(read: Callable[[RunFolder], Any], folder: RunFolder) -> Any:
    """Without labels.json, the rankings still give the rank of every target."""
    if (folder.path / FILE).exists():
        return read(folder)
    benchmark, rows = BENCHMARKS.get(folder.source.dataset, OWN), folder.rows("retrieve")
    parts = map_reduce(
        rows, lambda key: next((part for part in benchmark.parts if key.startswith(part)), "all")
    )
    labelled = {key: row["target_ranks"] for key, row in rows.items() if row.get("target_ranks")}
    return {
        "format": FORMAT,
        "name": folder.record["name"],
        "caveats": _metrics(folder).get("not_comparable", []),
        "protocol": asdict(benchmark.protocol),
        "excluded": {name: dict.fromkeys(keys, ()) for name, keys in parts.items()},
        "labels": {key: {"targets": list(ranks)} for key, ranks in labelled.items()},
    }


def stage_scores(score: Callable[[RunState, str], Scores], state: RunState, stage: str) -> Scores:
    scores = score(state, stage)
    return as_recorded(state.folder, stage, scores) if state.lacking else scores


def as_recorded(folder: RunFolder, stage: str, scores: Scores) -> Scores:
    """Labels that were worked out from rankings lack groups and gains, so metrics.json has the last word."""
    if (folder.path / FILE).exists():
        return scores
    if not (recorded := _metrics(folder).get(stage)):
        raise SquareError(f"{folder.path} was never evaluated, so it needs its data; give --dataset")
    overall = recorded["scores"]
    agreeing = [name for name, value in scores.overall.items() if abs(value - overall.get(name, -1)) < 1e-6]
    per_query = {name: scores.per_query[name] for name in agreeing}
    return replace(scores, overall=overall, groups=recorded["groups"], per_query=per_query)


def _metrics(folder: RunFolder) -> dict[str, Any]:
    path = folder.path / "metrics.json"
    return read_json(path) if path.exists() else {}
