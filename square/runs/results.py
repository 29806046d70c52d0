"""Scores a run's stages, and writes metrics.json."""

from dataclasses import replace
from typing import Any

from square import defaults
from square.data import AnswerStatus
from square.errors import SquareError
from square.evaluation import Scores, evaluate
from square.evaluation.names import Metrics, cut_off, parse_metrics, require_depth
from square.evaluation.results import Result
from square.runs.labels import method_label, models_used
from square.runs.record import FORMAT
from square.runs.rows import answer_status, lacks_answer, unfiltered_ranking
from square.runs.saved_labels import save_labels
from square.runs.state import RunState, Status
from square.system.files import write_json
from square.system.progress import log


def evaluate_run(state: RunState, metrics: Metrics = None) -> dict[str, Result]:
    chosen = parse_metrics(metrics)
    state.require("retrieve")
    results = {"retrieve": _result(state, "retrieve")}
    status = state.status("rerank")
    if status is Status.CURRENT:
        results["rerank"] = _result(state, "rerank")
    elif status is not Status.ABSENT:
        log.warning(f"rerank is {status}, so it is left out; run `square rerank`.")
    if not state.lacking:
        _save_metrics(state, results)
    if not chosen:
        return results
    _require_ranks(state, chosen)
    return {
        stage: replace(result, scores=evaluate(state.dataset, state.rankings(stage), chosen))
        for stage, result in results.items()
    }


def _require_ranks(state: RunState, metrics: list[str]) -> None:
    """Raises if a metric needs ranks that the run does not hold."""
    rows, kept = state.folder.rows("retrieve"), state.folder.stage("retrieve")["depth"]
    if any(len(unfiltered_ranking(row).ranking) >= kept for row in rows.values()):
        fix = f", or repeat its `square retrieve`, which now keeps {defaults.DEPTH}"
        require_depth(metrics, kept, fix if kept < defaults.DEPTH else "")
    without_cut_off = [name for name in metrics if name != "Avg" and cut_off(name) is None]
    if without_cut_off and state.with_unranked_targets(rows):
        raise SquareError(f"{without_cut_off[0]} needs the ranks of new targets; repeat `square retrieve`")


def stage_scores(state: RunState, stage: str) -> Scores:
    # `_compat` wraps this for runs that have neither their data nor labels.json.
    return evaluate(state.dataset, state.rankings(stage))


def unanswered_queries(state: RunState, stage: str) -> list[str]:
    if stage == "rerank":
        return [key for key, row in state.folder.rows(stage).items() if lacks_answer(row)]
    rows = state.folder.rows("caption")
    if not rows:
        return []
    needing = [query.id for query in state.dataset.queries if query.caption is None]
    failed = [key for key in needing if key not in rows or answer_status(rows[key]) is AnswerStatus.FAILED]
    used_captions = "captions" in models_used(state, stage)
    # If every call failed, the first pass went without captions for that reason.
    all_failed = failed == needing
    return failed if used_captions or all_failed else []


def _result(state: RunState, stage: str) -> Result:
    repaired = [
        row for row in state.folder.rows(stage).values() if answer_status(row) is AnswerStatus.REPAIRED
    ]
    unanswered = unanswered_queries(state, stage)
    return Result(method_label(state, stage), stage_scores(state, stage), len(unanswered), len(repaired))


def _save_metrics(state: RunState, results: dict[str, Result]) -> None:
    metrics: dict[str, Any] = {
        "format": FORMAT,
        "dataset": state.dataset.name,
        "not_comparable": state.dataset.caveats,
        "reference": state.dataset.protocol.reference,
    }
    for stage, result in results.items():
        metrics[stage] = {**vars(result), "scores": result.scores.overall, "groups": result.scores.groups}
    try:
        write_json(state.folder.path / "metrics.json", metrics)
        save_labels(state.folder, state.dataset)
    except OSError as error:
        log.info(f"metrics.json is not written: {error.strerror}.")
