"""Makes the plan for a run's captions, and the one for its reranking."""

import re
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from PIL.Image import Image

from square import defaults, pipeline
from square.data import Ranking, tie_key
from square.ebr.base import VectorsOf, no_vectors
from square.ebr.stage import Reranked, Reranking
from square.errors import SquareError
from square.item import Item
from square.mllms.base import Job
from square.mllms.client import Client
from square.mllms.prompts import Prompts, same_prompts
from square.mllms.server import ServerMLLM
from square.pictures.images import save_output
from square.pipeline import Outcome
from square.query import Query
from square.runs import rows
from square.runs.mllm_plan import MllmPlan
from square.runs.record import StageRecord
from square.runs.state import RunState, Status, with_run_fields
from square.sqaf.captioning import Captioner
from square.system.hub import pinned
from square.system.progress import log


def caption_plan(state: RunState, client: Client, captioner: Captioner) -> MllmPlan:
    state.require_data()
    queries, captioner = state.dataset.queries, captioner.suited_to(client.mllm)
    work = pipeline.CaptionStage(client, captioner)
    prompts = captioner.prompts.hashes(captioner.prompt_names(queries))
    settings = _settings(state, "caption", client, {"style": captioner.style, "prompts": prompts})
    facts = _facts(f"{captioner.style} captions", client, {"style": captioner.style}, captioner.prompts)
    plan = MllmPlan(state, "caption", work, settings, facts, Outcome.of, rows.caption_row)
    if all(item.path.exists() for query in queries for item in query.pictures):
        return plan
    return replace(plan, stand_in=lambda query, blank: work.job(Outcome.of(query)))


def rerank_plan(
    state: RunState,
    client: Client | None,
    reranker: Reranking,
    save_grids: bool,
    vectors: VectorsOf = no_vectors,
) -> MllmPlan:
    state.require_data()
    if save_grids and reranker.method != "grid":
        log.warning("This reranker draws no grids, so there are none to save.")
        save_grids = False
    if save_grids:
        reranker = replace(reranker, on_grid=partial(_save_grid, state))
    is_ranked = state.status("retrieve") is Status.CURRENT
    first_pass, captions = (state.rows("retrieve"), state.captions_used()) if is_ranked else ({}, {})
    _check_depth(state, first_pass, reranker.topk)
    part_of = {query.id: part for part in state.dataset.parts for query in part.queries}
    run_fields = state.settings("retrieve")

    def start(query: Query) -> Outcome:
        query = with_run_fields(query, run_fields)
        return rows.first_pass_outcome(query, captions.get(query.id), first_pass[query.id])

    def row(outcome: Outcome) -> rows.Row:
        label = state.dataset.labels.get(outcome.query.id)
        return rows.rerank_row(outcome, label.targets if label else None)

    options = {"method": reranker.name, "topk": reranker.topk, "passes": reranker.passes}
    own_settings = reranker.settings(state.dataset.queries)
    facts = _facts(reranker.label, client, options, reranker.prompts)
    if callable(reranker.method):
        facts["options"] = {}  # A user's function cannot be found by its name, so no command resumes it.
    return MllmPlan(
        state,
        "rerank",
        pipeline.RerankStage(
            client, reranker, lambda query, name: part_of[query.id].item(name), vectors=vectors
        ),
        _settings(state, "rerank", client, options | (own_settings or {})),
        facts,
        start,
        row,
        redraw=save_grids,
        fresh=own_settings is None,
        stand_in=None if is_ranked else partial(_rerank_blanks, reranker),
    )


def _check_depth(state: RunState, first_pass: dict[str, rows.Row], topk: int) -> None:
    kept = state.folder.stage("retrieve").get("depth", defaults.DEPTH)
    if topk > kept and any(len(row["ranking"]) == kept for row in first_pass.values()):
        raise SquareError(
            f"this run kept {kept} results for each query; repeat its `square retrieve`, which now keeps "
            f"{defaults.DEPTH} and embeds nothing again"
        )


def _save_grid(state: RunState, query: Query, suffix: str, grid: Image) -> None:
    name = query.id
    # Ids may hold anything, or differ only in case.
    if not re.fullmatch(r"[a-z0-9_-]{1,80}", name):
        name = re.sub(r"\W+", "-", name)[:60] + "-" + tie_key(name).hex()[:8]
    save_output(grid, state.folder.path / "grids" / f"{name}{suffix}.png")


def _rerank_blanks(reranker: Reranking, query: Query, blank: Item) -> Job[Reranked]:
    count = min(reranker.topk, len(query.candidates)) if query.candidates else reranker.topk
    subset = [""] * len(query.subset) if query.subset else None
    return reranker.job(query, None, Ranking(query.id, [""] * count, subset_ranking=subset), lambda _: blank)


def _settings(state: RunState, stage: str, client: Client | None, chosen: dict[str, Any]) -> dict[str, Any]:
    """All that decides the stage's rows. New wording of a built-in prompt counts as no change."""
    settings = {**(client.mllm.identity if client else {}), **chosen}
    recorded, prompts = state.settings(stage), settings.get("prompts", {})
    same_apart_from_prompts = recorded | {"prompts": prompts} == settings
    if same_apart_from_prompts and same_prompts(recorded.get("prompts", {}), prompts):
        return recorded
    return settings


def _facts(label: str, client: Client | None, options: dict[str, Any], prompts: Prompts) -> StageRecord:
    """Enough for a later command to go on with the same model and options."""
    if prompts.folder:
        options = options | {"prompts": str(prompts.folder.resolve())}
    facts: StageRecord = {"label": label, "options": options}
    if client and isinstance(client.mllm, ServerMLLM):
        facts["mllm"] = asdict(client.mllm.server)
    elif client:
        identity = client.mllm.identity
        name, limit = pinned(identity["model"], identity.get("revision")), identity.get("max_tokens")
        local = {"local": name, "max_tokens": limit, "thinking": identity.get("thinking", False)}
        facts["mllm"] = local if limit or local["thinking"] else name
    return facts
