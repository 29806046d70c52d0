"""Captioning and reranking, as plans that can be counted, exported or carried out."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from more_itertools import consume
from PIL.Image import Image

from square import defaults, pipeline
from square.data import Ranking, tie_key
from square.ebr.stage import Reranked, Reranking
from square.errors import SquareError
from square.item import Item
from square.mllms import MLLM, Server
from square.mllms.base import NOT_ASKED, Failure, Job
from square.mllms.batch import check_replaceable, export_batch, import_batch
from square.mllms.client import Client, Usage
from square.mllms.cost import Cost
from square.mllms.prompts import Prompts, same_prompts
from square.mllms.server import ServerMLLM
from square.pictures.images import save_output
from square.query import Query
from square.runs.forecast import forecast, job_cost
from square.runs.record import RELEASED_DEPTH, Row, StageRecord, answer_status
from square.runs.state import RunState, Writing, ranking_row
from square.sqaf.captioning import Captioner, caption_row
from square.system.hub import pinned
from square.system.progress import bar, log, plural


@dataclass(frozen=True)
class Plan:
    state: RunState
    # None where the stage asks no MLLM.
    client: Client | None
    stage: str
    settings: dict[str, Any]
    jobs: Callable[[Sequence[Query]], Iterable[Job[Any]]]
    row: Callable[[Query, Any], Row]
    # The arguments that make this plan again, for the command that resumes it.
    options: dict[str, Any]
    # Whether to draw the finished queries' grids too, so that they are saved.
    redraw: bool = False
    label: str = ""
    # Whether it may give other rows for the same settings, as a user's function may.
    fresh: bool = False
    # Builds a query's job around a stand-in picture, where the pictures or the first pass are not there yet.
    stand_in: Callable[[Query, Item], Job[Any]] | None = None

    def count(self) -> int:
        return self.cost().calls

    def cost(self) -> Cost:
        """What `execute` would spend. Nothing is called, and the run is not written."""
        if self.client is None:
            return Cost()
        # A test grid costs about as much as a real one.
        total = Cost(
            self.client.skipped_probe_calls,
            2500 * self.client.skipped_probe_calls,
            130 * self.client.skipped_probe_calls,
        )
        if self.stand_in:
            log.info(
                "The pictures or the first pass are not there yet, so this goes by the annotations alone."
            )
            return total + forecast(self.state.dataset.queries, self.stand_in)
        waiting = self._open(self.state.resumable(self.stage, self.settings))
        for requests, later in self.client.outstanding(self._shown(waiting, "counting")):
            total += job_cost(requests.values(), later)
        return total

    def export(self, path: Path, max_tokens: int | None = None) -> dict[Path, int]:
        """Writes the unanswered requests as batch files, and records the settings for the import."""
        client, server = self._server()
        check_replaceable(path)
        self.state.go_back(self.stage, self.settings)
        waiting = self._open(self.state.resumable(self.stage, self.settings))
        if self.state.status(self.stage) == "current" and not waiting:
            return export_batch([], server, path)
        with self._writing() as out:
            return export_batch(
                client.unanswered(self._shown(self._open(out.rows), "exporting")), server, path, max_tokens
            )

    def take(self, paths: Sequence[Path]) -> None:
        """Caches a batch's answers and completes the stage from the cache alone."""
        client, _ = self._server()
        self.state.go_back(self.stage, self.settings)
        imported = import_batch(paths, client.answers)
        log.info(f"Read {plural(imported.answers, 'answer')} from the batch.")
        if imported.errors:
            log.warning(f"{plural(len(imported.errors), 'line')} failed; the first: {imported.errors[0]}")
        client.offline = True
        waiting = self._open(self.state.resumable(self.stage, self.settings))
        self.execute()
        if imported.answers and waiting and not client.usage.cached:
            raise SquareError("the batch answers none of this stage's requests; is it from another run?")

    def execute(self) -> None:
        usage = self.client.usage if self.client else Usage()
        with self._writing() as out:
            queries = self._open(out.rows)
            if self.redraw:
                consume(self._shown([q for q in self.state.dataset.queries if q.id in out.rows], "drawing"))
            try:
                results = pipeline.carry_out(self.jobs(queries), self.client)
                with bar(self.stage, len(queries), "query") as progress:
                    for result, query in zip(results, queries, strict=True):
                        out.add(self.row(query, result))
                        progress.update()
            finally:
                earlier = out.facts.get("usage", {})
                out.facts["usage"] = {name: n + earlier.get(name, 0) for name, n in asdict(usage).items()}
                out.facts["answers"] = dict(Counter(answer_status(row) for row in out.rows.values()))
        if self.client:
            log.info(
                f"{self.stage}: {plural(usage.calls, 'call')} to the model, {plural(usage.cached, 'answer')} "
                f"from the cache, {usage.input_tokens:,} tokens in and {usage.output_tokens:,} out."
            )
        errors = [row["error"] for row in out.rows.values() if answer_status(row) == "failed"]
        if waiting := errors.count(NOT_ASKED.error):
            log.warning(
                f"Answers are still needed for {plural(waiting, 'query', 'queries')}. "
                f"`square {self.stage} --export-batch FILE` writes the requests."
            )
        if errors := [error for error in errors if error != NOT_ASKED.error]:
            log.warning(
                f"{plural(len(errors), 'query', 'queries')} went on without an answer ({errors[0]}). "
                f"`square {self.stage}` tries again."
            )

    def _writing(self) -> AbstractContextManager[Writing]:
        facts: StageRecord = {"label": self.label, "options": self.options}
        if self.client:
            facts["mllm"] = _model_record(self.client.mllm)
        return self.state.writing(self.stage, self.settings, self.fresh, facts)

    def _open(self, rows: dict[str, Row]) -> list[Query]:
        # Earlier failures go last, so that a streak of them cannot block the rest.
        queries = self.state.dataset.queries
        return [q for q in queries if q.id not in rows] + [
            q for q in queries if answer_status(rows.get(q.id, {})) in ("failed", "unusable")
        ]

    def _shown(self, queries: list[Query], doing: str) -> Iterable[Job[Any]]:
        with bar(doing, len(queries), "query") as progress:
            for job in self.jobs(queries):
                yield job
                progress.update()

    def _server(self) -> tuple[Client, Server]:
        if not self.client or not isinstance(self.client.mllm, ServerMLLM):
            raise SquareError("batch files are for a model on a server; pass it as a square.Server")
        return self.client, self.client.mllm.server


def caption_plan(state: RunState, client: Client, captioner: Captioner) -> Plan:
    state.require_data()
    captioner = captioner.suited_to(client.mllm)
    prompts = captioner.prompts.hashes(captioner.prompt_names(state.dataset.queries))
    pictured = all(item.path.exists() for query in state.dataset.queries for item in query.references)
    return Plan(
        state,
        client,
        "caption",
        _continued(state, "caption", {**client.mllm.identity, "style": captioner.style, "prompts": prompts}),
        lambda queries: map(captioner.job, queries),
        lambda query, result: caption_row(query.id, result),
        {"style": captioner.style, **_prompts_option(captioner.prompts)},
        label=f"{captioner.style} captions",
        stand_in=None if pictured else lambda query, _: captioner.job(query),
    )


def rerank_plan(state: RunState, client: Client | None, reranker: Reranking, save_grids: bool) -> Plan:
    state.require_data()
    if save_grids and reranker.method != "grid":
        log.warning("This reranker draws no grids, so there are none to save.")
        save_grids = False
    ranked = state.status("retrieve") == "current"
    first, captions = (state.rankings("retrieve"), state.captions_used()) if ranked else ({}, {})
    kept = state.folder.stage("retrieve").get("depth", RELEASED_DEPTH)
    if reranker.topk > kept and any(len(ranking.ranking) == kept for ranking in first.values()):
        raise SquareError(
            f"this run kept {kept} results for each query; repeat its `square retrieve`, which now keeps "
            f"{defaults.DEPTH} and embeds nothing again"
        )
    avoid = state.settings("retrieve").get("avoid", ())
    items = {part.name: {item.id: item for item in part.items} for part in state.dataset.parts}
    parts = {query.id: part.name for part in state.dataset.parts for query in part.queries}

    def save(query: Query, suffix: str, grid: Image) -> None:
        # Ids may hold anything, or differ only in case.
        plain = re.fullmatch(r"[a-z0-9_-]{1,80}", query.id)
        name = query.id if plain else re.sub(r"\W+", "-", query.id)[:60] + "-" + tie_key(query.id).hex()[:8]
        save_output(grid, state.folder.path / "grids" / f"{name}{suffix}.png")

    reranker = replace(reranker, on_grid=save if save_grids else None)

    def jobs(queries: Sequence[Query]) -> Iterable[Job[Reranked]]:
        steered = [query.avoiding(avoid) for query in queries]
        return pipeline.rerank_jobs(
            steered, captions, first, lambda query, name: items[parts[query.id]][name], reranker
        )

    def row(query: Query, result: Reranked | Failure) -> Row:
        before = first[query.id]
        if isinstance(result, Failure):
            return {**ranking_row(before), "error": result.reason}
        ranking = _with_ranks(result.ranking, before)
        return {**ranking_row(ranking), "status": result.status, "answers": result.answers}

    def stand_in(query: Query, blank: Item) -> Job[Reranked]:
        size = len(query.candidates) if query.candidates else reranker.topk
        subset = [""] * len(query.subset) if query.subset else None
        ranking = Ranking(query.id, [""] * min(size, reranker.topk), subset_ranking=subset)
        return reranker.job(query, None, ranking, lambda _: blank)

    options = {"method": reranker.name, "topk": reranker.topk, "passes": reranker.passes}
    own = reranker.settings(state.dataset.queries)
    settings = _continued(
        state, "rerank", {**(client.mllm.identity if client else {}), **options, **(own or {})}
    )
    # A user's function cannot be found again by its name, so no command resumes it.
    options = {} if callable(reranker.method) else options | _prompts_option(reranker.prompts)
    plan = Plan(
        state, client, "rerank", settings, jobs, row, options, save_grids, reranker.label, own is None
    )
    return plan if ranked else replace(plan, stand_in=stand_in)


def _continued(state: RunState, stage: str, settings: dict[str, Any]) -> dict[str, Any]:
    """The stage's recorded settings, if all that has changed is the wording of a built-in prompt."""
    earlier = state.settings(stage)
    prompts = settings.get("prompts", {})
    same = earlier | {"prompts": prompts} == settings and same_prompts(earlier.get("prompts", {}), prompts)
    return earlier if same else settings


def _prompts_option(prompts: Prompts) -> dict[str, str]:
    return {"prompts": str(prompts.folder.resolve())} if prompts.folder else {}


def _with_ranks(after: Ranking, before: Ranking) -> Ranking:
    if before.target_ranks is None:
        return after
    moved = {name: rank for rank, name in enumerate(after.ranking, 1)}
    return replace(
        after, target_ranks={name: moved.get(name, rank) for name, rank in before.target_ranks.items()}
    )


def _model_record(mllm: MLLM) -> dict[str, Any] | str:
    """Enough to reach the same model from a later command."""
    if isinstance(mllm, ServerMLLM):
        return asdict(mllm.server)
    name = pinned(mllm.identity["model"], mllm.identity.get("revision"))
    return {"local": name, "max_tokens": limit} if (limit := mllm.identity.get("max_tokens")) else name
