"""How a run's stages are named in tables and reports."""

from typing import Any

from square.runs.record import STAGES
from square.runs.state import RunState
from square.sqaf.custom import described_weights


def method_label(state: RunState, stage: str) -> str:
    """The method up to this stage, in words."""
    first = state.settings("retrieve")
    # Runs of the first release recorded no labels.
    weights = described_weights({name: first.get(name) for name in ("alpha", "beta")})
    label = state.folder.stage("retrieve").get("label") or f"{first['fusion']} fusion{weights}"
    label += described_weights({"keep": first.get("keep"), "avoid": "+".join(first.get("avoid", ())) or None})
    label += " with captions" if _read_captions(first) else ""
    if stage == "rerank":
        label += f", {reranker_label(state)}"
    return label


def given_label(state: RunState, stage: str) -> str:
    """What the user called this stage, or else an earlier one."""
    caption, retrieve, rerank = (state.folder.stage(name).get("title", "") for name in STAGES)
    first = retrieve or caption
    return first if stage == "retrieve" else rerank or (first and f"{first}, {reranker_label(state)}")


def reranker_label(state: RunState) -> str:
    return state.folder.stage("rerank").get("label") or _reranker_label(state.settings("rerank"))


def models_used(state: RunState, stage: str) -> dict[str, str]:
    first = state.settings("retrieve")
    models = {"encoder": first["encoder"], "precision": first["precision"]}
    if _read_captions(first):
        models["captions"] = state.settings("caption").get("model") or "from a file"
    if stage == "rerank":
        models["reranker"] = state.settings(stage).get("model") or state.settings(stage)["method"]
    return models


def _read_captions(first: dict[str, Any]) -> bool:
    return bool(first["captions"]) and first["fusion"] != "sum"


def _reranker_label(settings: dict[str, Any]) -> str:
    if settings["method"] == "none":
        return "not reranked"
    passes = f" x{settings['passes']}" if settings["method"] == "grid" and settings["passes"] > 1 else ""
    return f"{settings['method']}@{settings['topk']}{passes}"
