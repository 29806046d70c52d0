"""A run's captioning or reranking, which can be counted, exported as a batch, or carried out."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from more_itertools import consume, side_effect

from square import pipeline
from square.data import AnswerStatus
from square.ebr.probe import sample_request
from square.ebr.stage import Reranked
from square.errors import SquareError
from square.item import Item
from square.mllms import Server
from square.mllms.base import Failure, Job, Request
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


@dataclass
class _Lacking:
    """The queries that one pass over a stage left without a usable answer."""

    # The ids of those that wait for a batch: for their first answers, and for their finals.
    unasked: list[str] = field(default_factory=list)
    finalists: list[str] = field(default_factory=list)
    # Why each of the others has none.
    reasons: list[str] = field(default_factory=list)

    def note(self, outcome: Outcome) -> None:
        reply = outcome.reply
        if isinstance(reply, Failure) and reply.awaits_batch:
            (self.finalists if reply.rounds_answered else self.unasked).append(outcome.query.id)
        elif isinstance(reply, Failure):
            self.reasons.append(reply.reason)
        elif isinstance(reply, Reranked) and reply.status is AnswerStatus.UNUSABLE:
            self.reasons.append("the answer held no clear ranking")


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
            log.info("Every query has its answer, so there is nothing to send.")
            return export_batch([], server, path)
        with_finals = 0

        def requests(queries: list[Query]) -> Iterator[tuple[str, Request]]:
            nonlocal with_finals
            for unanswered, later in client.outstanding(self._jobs(queries, "exporting")):
                with_finals += bool(later)
                yield from unanswered.items()

        with self._writing() as out:
            written = export_batch(requests(self._waiting(out.rows)), server, path, max_tokens)
        if any(written.values()):
            log.info(f"Send the requests to the provider, then run {self._command('--import-batch OUTPUT')}.")
        else:
            log.info(f"The cache has every answer, so there is nothing to send. Run {self._command()}.")
        if with_finals:
            log.info(f"For {_queries(with_finals)} these are the heats. The finals will be a second batch.")
        return written

    def import_answers(self, paths: Sequence[Path]) -> None:
        """Caches a batch's answers, and takes the stage as far as the cache allows."""
        client, _ = self._server()
        switch_to_matching_run(self.state, self.stage, self.settings)
        imported = import_batch(paths, client.answers)
        log.info(f"Read {plural(imported.answers, 'answer')} from the batch.")
        if imported.errors:
            log.warning(f"{plural(len(imported.errors), 'line')} failed; the first: {imported.errors[0]}")
        client.offline, client.from_batch = True, imported.uncached
        waiting = self._waiting()
        lacking = self._record()
        if imported.answers and waiting and not imported.keys & client.needed_keys:
            raise SquareError(
                "the batch answers none of this stage's requests that were still open; "
                "was it imported before, or is it from another stage or run?"
            )
        self._report(client, lacking)

    def execute(self) -> None:
        lacking = self._record()
        if self.client:
            self._report(self.client, lacking)

    def _record(self) -> _Lacking:
        """Writes the rows of the queries that wait."""
        usage = self.client.usage if self.client else Usage()
        lacking = _Lacking()
        with self._writing() as out:
            if self.redraw:
                consume(self._jobs([q for q in self.state.dataset.queries if q.id in out.rows], "drawing"))
            queries = self._waiting(out.rows)
            try:
                outcomes = pipeline.run_stages(map(self.start, queries), [self.work])
                out.record(side_effect(lacking.note, outcomes), self.row, len(queries))
            finally:
                # A stage that still waits for its finals, or for all its answers, is unfinished.
                has_nothing = len(lacking.unasked) == len(self.state.dataset.queries)
                for key in lacking.unasked if has_nothing else lacking.finalists:
                    out.rows.pop(key, None)
                earlier = out.facts.get("usage", {})
                out.facts["usage"] = {name: n + earlier.get(name, 0) for name, n in asdict(usage).items()}
                out.facts["answers"] = dict(Counter(map(answer_status, out.rows.values())))
        return lacking

    def _report(self, client: Client, lacking: _Lacking) -> None:
        usage = client.usage
        log.info(
            f"{self.stage}: {plural(usage.calls, 'call')} to the model, {plural(usage.cached, 'answer')} "
            f"from the cache, {usage.input_tokens:,} tokens in and {usage.output_tokens:,} out."
        )
        export = self._command("--export-batch FILE")
        if lacking.reasons:
            mllm = client.mllm
            by_batch = client.offline or (isinstance(mllm, ServerMLLM) and not mllm.server.base_url)
            again = f"{export} asks again" if by_batch else f"{self._command()} tries again"
            first, *others = dict.fromkeys(lacking.reasons)
            reason = f"{first}, among other causes" if others else first
            log.warning(f"{_queries(len(lacking.reasons))} went on without an answer ({reason}). {again}.")
        if lacking.unasked:
            log.warning(
                f"Answers are still needed for {_queries(len(lacking.unasked))}. Import any output that is "
                f"still to come, or else {export} writes the requests."
            )
        if lacking.finalists:
            log.warning(
                f"The heats are answered for {_queries(len(lacking.finalists))}, and the finals are next: "
                f"{export} writes them."
            )

    def _command(self, flags: str = "") -> str:
        """The command that goes on with this stage of this run."""
        words = ["square", self.stage, *flags.split()]
        if self.state.in_place:
            words += ["--run", str(self.state.folder.path)]
        return f"`{shlex.join(words)}`"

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


def _queries(count: int) -> str:
    return plural(count, "query", "queries")
