"""The two stages that call an MLLM, as plans that can be counted, exported or carried out."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from more_itertools import consume
from PIL.Image import Image

from square import pipeline
from square.data import Query, Ranking, tie_key
from square.ebr.rerankers import Reranked, Reranker
from square.errors import SquareError
from square.hub import pinned
from square.images import save_output
from square.mllms import MLLM, Server
from square.mllms.base import Failure, Job
from square.mllms.batch import check_replaceable, export_batch, import_batch
from square.mllms.client import Client
from square.mllms.server import ServerMLLM
from square.progress import bar, log, plural
from square.prompts import Prompts
from square.runs.folder import Row
from square.runs.state import RunState, ranking_row
from square.sqaf.captioning import Captioner, caption_row


@dataclass(frozen=True)
class Plan:
    state: RunState
    client: Client
    stage: str
    settings: dict[str, Any]
    jobs: Callable[[Sequence[Query]], Iterable[Job[Any]]]
    row: Callable[[Query, Any], Row]
    # The arguments that make this plan again, for the command that resumes it.
    options: dict[str, Any]
    # Whether to draw the finished queries' grids too, so that they are saved.
    redraw: bool = False

    def count(self) -> int:
        """How many calls `execute` would make. Nothing is called or written."""
        rows = self.state.resumable(self.stage, self.settings)
        return self.client.foreseen + sum(
            1 for _ in self.client.unanswered(self._shown(self._open(rows), "counting"))
        )

    def export(self, path: Path) -> dict[Path, int]:
        """Writes the unanswered requests as batch files, and records the settings for the import."""
        server = self._server()
        check_replaceable(path)
        if self.state.status(self.stage) == "current" and not self._open(
            self.state.resumable(self.stage, self.settings)
        ):
            return export_batch([], server, path)
        with self.state.writing(self.stage, self.settings) as out:
            out.facts.update(mllm=_model_record(self.client.mllm), options=self.options)
            return export_batch(
                self.client.unanswered(self._shown(self._open(out.rows), "exporting")), server, path
            )

    def take(self, paths: Sequence[Path]) -> None:
        """Caches a batch's answers and completes the stage from the cache alone."""
        self._server()
        imported = import_batch(paths, self.client.answers)
        log.info(f"Read {plural(imported.answers, 'answer')} from the batch.")
        if imported.errors:
            log.warning(f"{plural(len(imported.errors), 'line')} failed; the first: {imported.errors[0]}")
        self.client.offline = True
        waiting = self._open(self.state.resumable(self.stage, self.settings))
        self.execute()
        if imported.answers and waiting and not self.client.usage.cached:
            raise SquareError("the batch answers none of this stage's requests; is it from another run?")

    def execute(self) -> None:
        with self.state.writing(self.stage, self.settings) as out:
            out.facts.update(mllm=_model_record(self.client.mllm), options=self.options)
            queries = self._open(out.rows)
            if self.redraw:
                consume(self._shown([q for q in self.state.dataset.queries if q.id in out.rows], "drawing"))
            try:
                results = self.client.run(self.jobs(queries))
                with bar(self.stage, len(queries), "query") as progress:
                    for result, query in zip(results, queries, strict=True):
                        out.add(self.row(query, result))
                        progress.update()
            finally:
                usage = self.client.usage
                out.facts["usage"] = {
                    k: v + out.facts.get("usage", {}).get(k, 0) for k, v in asdict(usage).items()
                }
                out.facts["answers"] = dict(Counter(answer_status(row) for row in out.rows.values()))
        log.info(
            f"{self.stage}: {plural(usage.calls, 'call')} to the model, {plural(usage.cached, 'answer')} "
            f"from the cache, {usage.input_tokens:,} tokens in and {usage.output_tokens:,} out."
        )
        if errors := [row["error"] for row in out.rows.values() if row.get("error")]:
            log.warning(
                f"{plural(len(errors), 'query', 'queries')} went on without an answer ({errors[0]}). "
                f"`square {self.stage}` tries again."
            )

    def _open(self, rows: dict[str, Row]) -> list[Query]:
        # Earlier failures go last, so that a streak of them cannot block the rest.
        queries = self.state.dataset.queries
        return [q for q in queries if q.id not in rows] + [
            q for q in queries if rows.get(q.id, {}).get("error")
        ]

    def _shown(self, queries: list[Query], doing: str) -> Iterable[Job[Any]]:
        with bar(doing, len(queries), "query") as progress:
            for job in self.jobs(queries):
                yield job
                progress.update()

    def _server(self) -> Server:
        if not isinstance(self.client.mllm, ServerMLLM):
            raise SquareError("batch files are for a model on a server; pass it as a square.Server")
        return self.client.mllm.server


def answer_status(row: Row) -> str:
    return "failed" if row.get("error") else str(row.get("status", "clean"))


def caption_plan(state: RunState, client: Client, captioner: Captioner) -> Plan:
    captioner = captioner.suited_to(client.mllm)
    prompts = captioner.prompts.hashes(captioner.prompt_names(state.dataset.queries))
    settings = {**client.mllm.identity, "style": captioner.style, "prompts": prompts}
    return Plan(
        state,
        client,
        "caption",
        settings,
        lambda queries: map(captioner.job, queries),
        lambda query, result: caption_row(query.id, result),
        {"style": captioner.style, **_prompts_option(captioner.prompts)},
    )


def rerank_plan(state: RunState, client: Client, reranker: Reranker, save_grids: bool) -> Plan:
    if save_grids and reranker.method != "grid":
        log.warning("This reranker draws no grids, so there are none to save.")
        save_grids = False
    first, captions = state.rankings("retrieve"), state.captions_used()
    steering = state.settings("retrieve")
    items = {part.name: {item.id: item for item in part.items} for part in state.dataset.parts}
    parts = {query.id: part.name for part in state.dataset.parts for query in part.queries}

    def save(query: Query, suffix: str, grid: Image) -> None:
        # Ids may hold anything, or differ only in case.
        plain = re.fullmatch(r"[a-z0-9_-]{1,80}", query.id)
        name = query.id if plain else re.sub(r"\W+", "-", query.id)[:60] + "-" + tie_key(query.id).hex()[:8]
        save_output(grid, state.folder.path / "grids" / f"{name}{suffix}.png")

    reranker = replace(reranker, on_grid=save if save_grids else None)

    def jobs(queries: Sequence[Query]) -> Iterable[Job[Reranked]]:
        steered = [replace(query, avoid=(*query.avoid, *steering.get("avoid", ()))) for query in queries]
        return pipeline.rerank_jobs(
            steered, captions, first, lambda query, name: items[parts[query.id]][name], reranker
        )

    def row(query: Query, result: Reranked | Failure) -> Row:
        before = first[query.id]
        if isinstance(result, Failure):
            return {**ranking_row(before), "error": result.reason}
        return {
            **ranking_row(_with_ranks(result.ranking, before)),
            "status": result.status,
            "answers": result.answers,
        }

    options = {name: getattr(reranker, name) for name in ("method", "topk", "passes")}
    prompts = reranker.prompts.hashes(reranker.prompt_names(state.dataset.queries))
    settings = {**client.mllm.identity, **options, "prompts": prompts}
    return Plan(
        state, client, "rerank", settings, jobs, row, options | _prompts_option(reranker.prompts), save_grids
    )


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
    return pinned(mllm.identity["model"], mllm.identity.get("revision"))
