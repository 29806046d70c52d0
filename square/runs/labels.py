"""How a run's stages are named in tables and reports."""

from square.query import RUN_FIELDS
from square.runs.state import RunState
from square.sqaf.baselines import CaptionOnly
from square.sqaf.custom import described_weights
from square.sqaf.fusions import ignores_captions


def method_label(state: RunState, stage: str) -> str:
    """The method up to this stage, in words."""
    settings = state.settings("retrieve")
    run_fields = {name: settings.get(name) for name in ("keep", *RUN_FIELDS)}
    run_fields["avoid"] = "+".join(settings.get("avoid", ())) or None
    run_fields["regions"] = "+".join(settings.get("regions", ())) or None
    label = state.folder.stage("retrieve")["label"] + described_weights(run_fields)
    if _used_captions(state) and settings["fusion"] != CaptionOnly.name:
        label += " with captions"
    if stage == "rerank":
        label += f", {reranker_label(state)}"
    return label


def given_label(state: RunState, stage: str) -> str:
    """What the user called this stage, or else an earlier one."""
    first_pass = state.folder.stage("retrieve").get("title") or state.folder.stage("caption").get("title", "")
    if stage == "retrieve":
        return first_pass
    if title := state.folder.stage("rerank").get("title"):
        return title
    return f"{first_pass}, {reranker_label(state)}" if first_pass else ""


def reranker_label(state: RunState) -> str:
    return state.folder.stage("rerank")["label"]


def models_used(state: RunState, stage: str) -> dict[str, str]:
    settings = state.settings("retrieve")
    models = {"encoder": settings["encoder"], "precision": settings["precision"]}
    if "detector" in settings:
        models["detector"] = settings["detector"].partition("@")[0]
    if _used_captions(state):
        models["captions"] = state.settings("caption").get("model") or "from a file"
    if stage == "rerank":
        models["reranker"] = state.settings(stage).get("model") or state.settings(stage)["method"]
    return models


def _used_captions(state: RunState) -> bool:
    settings = state.settings("retrieve")
    # A user's function may have the name of a fusion of ours, but never a numbered version.
    is_ours = isinstance(settings.get("fusion_version"), int)
    return bool(settings["captions"]) and not (is_ours and ignores_captions(settings["fusion"]))
