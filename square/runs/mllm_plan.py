"""A run's captioning or reranking, which can be counted, exported as a batch, or carried out."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from more_itertools import consume

from square import pipeline
from square.ebr.probe import sample_request
from square.errors import SquareError
from square.item import Item
from square.mllms import Server
from square.mllms.base import Failure, Job
from square.mllms.batch import check_replaceable, export_batch, import_batch
from square.mllms.client import Client, Usage
from square.mllms.cost import Cost
from square.mllms.server import ServerMLLM
from square.pipeline import Outcome
from square.query import Query
from square.runs.forecast import forecast, job_cost
from square.runs.record import StageRecord
from square.runs.rows import Row, answer_status, lacks_answer
from square.runs.state import RunState, Status
from square.runs.writing import Writing, switch_to_matching_run, writing
from square.system.progress import bar, log, plural


@dataclass(frozen=True)
class MllmPlan:
    state: RunState
    # `caption` or `rerank`, and the pipeline's stage that does it.
    stage: str
    work: pipeline.MllmStage
    settings: dict[str, Any]
    facts: StageRecord
    # Gives a query as the earlier stages left it.
    start: Callable[[Query], Outcome]
    row: Callable[[Outcome], Row]
    # Whether to draw the finished queries' grids too, so that they are saved.
    redraw: bool = False
    # Whether it may give other rows for the same settings, as a user's function may.
    fresh: bool = False
    # Builds a query's job around a blank picture, where the pictures or the first pass are not there yet.
    stand_in: Callable[[Query, Item], Job[Any]] | None = None

    @property
    def client(self) -> Client | None:
        return self.work.client

    def cost(self) -> Cost:
        """What `execute` would spend. Nothing is called, and the run is not written."""
        if self.client is None:
            return Cost()
        identity, total = self.client.mllm.identity, Cost()
        if self.client.skipped_probe_calls:
            total += Cost.of(sample_request(), identity) * self.client.skipped_probe_calls
        if self.stand_in:
            log.info(
                "The pictures or the first pass are not there yet, so this goes by the annotations alone."
            )
            return total + forecast(self.state.dataset.queries, self.stand_in, identity)
        for requests, later in self.client.outstanding(self._jobs(self._waiting(), "counting")):
            total += job_cost(requests.values(), later, identity)
        return total

    def export(self, path: Path, max_tokens: int | None = None) -> dict[Path, int]:
        """Writes the unanswered requests as batch files, and records the settings for the import."""
        client, server = self._server()
        check_replaceable(path)
        switch_to_matching_run(self.state, self.stage, self.settings)
        if self.state.status(self.stage) is Status.CURRENT and not self._waiting():
            return export_batch([], server, path)
        with self._writing() as out:
            jobs = self._jobs(self._waiting(out.rows), "exporting")
            return export_batch(client.unanswered(jobs), server, path, max_tokens)

    def import_answers(self, paths: Sequence[Path]) -> None:
        """Caches a batch's answers, and completes the stage from the cache alone."""
        client, _ = self._server()
        switch_to_matching_run(self.state, self.stage, self.settings)
        imported = import_batch(paths, client.answers)
        log.info(f"Read {plural(imported.answers, 'answer')} from the batch.")
        if imported.errors:
            log.warning(f"{plural(len(imported.errors), 'line')} failed; the first: {imported.errors[0]}")
        client.offline = True
        waiting = self._waiting()
        self.execute()
        if imported.answers and waiting and not client.usage.cached:
            raise SquareError("the batch answers none of this stage's requests; is it from another run?")

    def execute(self) -> None:
        usage = self.client.usage if self.client else Usage()
        failures: list[Failure] = []

        def row(outcome: Outcome) -> Row:
            if isinstance(outcome.reply, Failure):
                failures.append(outcome.reply)
            return self.row(outcome)

        with self._writing() as out:
            if self.redraw:
                consume(self._jobs([q for q in self.state.dataset.queries if q.id in out.rows], "drawing"))
            queries = self._waiting(out.rows)
            try:
                out.record(pipeline.run_stages(map(self.start, queries), [self.work]), row, len(queries))
            finally:
                earlier = out.facts.get("usage", {})
                out.facts["usage"] = {name: n + earlier.get(name, 0) for name, n in asdict(usage).items()}
                out.facts["answers"] = dict(Counter(map(answer_status, out.rows.values())))
        if self.client:
            self._report(usage, failures)

    def _report(self, usage: Usage, failures: list[Failure]) -> None:
        log.info(
            f"{self.stage}: {plural(usage.calls, 'call')} to the model, {plural(usage.cached, 'answer')} "
            f"from the cache, {usage.input_tokens:,} tokens in and {usage.output_tokens:,} out."
        )
        if unasked := [failure for failure in failures if failure.awaits_batch]:
            log.warning(
                f"Answers are still needed for {plural(len(unasked), 'query', 'queries')}. "
                f"`square {self.stage} --export-batch FILE` writes the requests."
            )
        if failed := [failure for failure in failures if not failure.awaits_batch]:
            log.warning(
                f"{plural(len(failed), 'query', 'queries')} went on without an answer ({failed[0].reason}). "
                f"`square {self.stage}` tries again."
            )

    def _writing(self) -> AbstractContextManager[Writing]:
        return writing(self.state, self.stage, self.settings, self.fresh, self.facts)

    def _waiting(self, rows: Mapping[str, Row] | None = None) -> list[Query]:
        """The queries without a row, then those that failed, so that these cannot block the rest."""
        if rows is None:
            rows = self.state.resumable(self.stage, self.settings)
        queries = self.state.dataset.queries
        failed = [query for query in queries if query.id in rows and lacks_answer(rows[query.id])]
        return [query for query in queries if query.id not in rows] + failed

    def _jobs(self, queries: list[Query], activity: str) -> Iterator[Job[Any]]:
        with bar(activity, len(queries), "query") as progress:
            for query in queries:
                yield self.work.job(self.start(query))
                progress.update()

    def _server(self) -> tuple[Client, Server]:
        if not self.client or not isinstance(self.client.mllm, ServerMLLM):
            raise SquareError("batch files are for a model on a server; pass it as a square.Server")
        return self.client, self.client.mllm.server
