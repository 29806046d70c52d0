"""Runs jobs on an MLLM through the answer cache, within a budget."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Any

from more_itertools import peekable

from square.errors import SquareError
from square.mllms.answers import AnswerCache, is_usable, request_key
from square.mllms.base import MLLM, NOT_ASKED, Answer, Failure, Job, Request, T, done
from square.mllms.enlarging import enlarge_small_images
from square.system.progress import plural

MAX_STREAK = 10
# How far the calls may run ahead of a slow one, in jobs.
MAX_WAITING = 256


@dataclass
class Usage:
    calls: int = 0
    cached: int = 0
    # Of every answer used, cached or not.
    input_tokens: int = 0
    output_tokens: int = 0


class Client:
    def __init__(self, mllm: MLLM, cache: Path, max_calls: int | None = None) -> None:
        self.mllm = mllm
        self.answers = AnswerCache(cache)
        self.max_calls = max_calls
        # So many failed calls in a row end a `run`. With None, each job just gets its own failure.
        self.max_streak: int | None = MAX_STREAK
        self.usage = Usage()
        # When set, only cached answers are used.
        self.offline = False
        # Calls that a dry run would have had to make before its stage could begin.
        self.foreseen = 0

    def unanswered(self, jobs: Iterable[Job[Any]]) -> Iterator[tuple[str, Request]]:
        """The distinct requests that `run` would send next, with their keys."""
        return (pair for requests, _ in self.outstanding(jobs) for pair in requests.items())

    def outstanding(self, jobs: Iterable[Job[Any]]) -> Iterator[tuple[dict[str, Request], int]]:
        """For each job, its distinct unanswered requests, and how many more will depend on their answers."""
        seen: set[str] = set()
        for job in jobs:
            while True:
                requests = {request_key(self.mllm.identity, request): request for request in job.requests}
                found = {key: self.cached(key, request) for key, request in requests.items()}
                if None in found.values() or not job.later:
                    break
                answers: Any = [found[request_key(self.mllm.identity, one)] for one in job.requests]
                job = job.finish(answers)
                job = job if isinstance(job, Job) else done(None)
            wanted = [key for key, answer in found.items() if answer is None and key not in seen]
            seen.update(wanted)
            yield {key: self._sent(requests[key]) for key in wanted}, job.later

    def run(self, jobs: Iterable[Job[T]]) -> Iterator[T | Failure]:
        """Each job's result, in order. Raises once further calls are pointless or not allowed."""
        return _Schedule(self).results(jobs)

    def cached(self, key: str, request: Request) -> Answer | None:
        others = (request_key(self.mllm.identity, other) for other in request.equivalents)
        while key:
            if answer := self.answers.get(key):
                if is_usable(answer, request, self.mllm.identity):
                    return answer
                # An earlier release, or an import, kept it. It makes way for a better one.
                self.answers.drop(key)
                if self.offline:
                    return answer
            key = next(others, "")
        return None

    def ask(self, requests: dict[str, Request]) -> Iterator[tuple[str, Answer]]:
        """Calls the model, and stores what is worth keeping."""
        for operation in ("generate", "score"):
            if batch := {key: one for key, one in requests.items() if one.operation == operation}:
                sent = list(map(self._sent, batch.values()))
                answers = [NOT_ASKED] * len(batch) if self.offline else getattr(self.mllm, operation)(sent)
                for (key, request), answer in zip(batch.items(), answers, strict=True):
                    if not answer.error and is_usable(answer, request, self.mllm.identity):
                        self.answers.put(key, answer)
                    yield key, answer

    def _sent(self, request: Request) -> Request:
        return request if getattr(self.mllm, "resizes", False) else enlarge_small_images(request)


@dataclass
class _Pending:
    job: Job[Any] | None
    keys: list[str] = field(default_factory=list)
    answers: dict[str, Answer] = field(default_factory=dict)
    # Set once `job` is None.
    result: Any = None


class _Schedule:
    """One `run`. A server has a few calls in flight at all times, and any other model takes batches."""

    def __init__(self, client: Client) -> None:
        self.client, self.usage = client, client.usage
        self.at_once: int = 0 if client.offline else getattr(client.mllm, "concurrency", 0)
        self.window: deque[_Pending] = deque()
        self.unsent: dict[str, Request] = {}
        self.waiting: dict[str, list[_Pending]] = {}
        self.arrivals: SimpleQueue[tuple[str, Answer] | BaseException] = SimpleQueue()
        self.flying = self.streak = 0
        self.stop: str | None = None

    def results(self, jobs: Iterable[Job[Any]]) -> Iterator[Any]:
        coming = peekable(jobs)
        while True:
            while self.window and self.window[0].job is None:
                yield self.window.popleft().result
            room = self.at_once - self.flying if self.at_once else self.client.mllm.batch_size
            if not self.stop and len(self.unsent) < room and len(self.window) < MAX_WAITING and coming:
                self.window.append(pending := _Pending(None))
                self._begin(pending, next(coming))
            elif self.unsent and room and not self.stop:
                self._send(room if self.at_once else len(self.unsent))
            elif self.flying:
                arrival = self.arrivals.get()
                if isinstance(arrival, BaseException):
                    raise arrival
                self._receive(*arrival)
            elif self.stop:
                raise SquareError(self.stop)
            else:
                return

    def _begin(self, pending: _Pending, job: Job[Any]) -> None:
        pending.job, pending.answers = job, {}
        pending.keys = [request_key(self.client.mllm.identity, request) for request in job.requests]
        for key, request in dict(zip(pending.keys, job.requests, strict=True)).items():
            if key in self.waiting:
                self.waiting[key].append(pending)
            elif answer := self.client.cached(key, request):
                pending.answers[key] = answer
                self.usage.cached += 1
            else:
                self.unsent[key], self.waiting[key] = request, [pending]
        self._advance(pending)

    def _advance(self, pending: _Pending) -> None:
        if pending.job is None or not pending.answers.keys() >= set(pending.keys):
            return
        got = [pending.answers[key] for key in pending.keys]
        errors = [answer.error for answer in got if answer.error]
        if errors and self.stop:
            return  # It stays open, and the next run begins with it.
        self.usage.input_tokens += sum(answer.input_tokens for answer in got)
        self.usage.output_tokens += sum(answer.output_tokens for answer in got)
        result = Failure(errors[0], NOT_ASKED in got) if errors else pending.job.finish(got)
        if isinstance(result, Job):
            self._begin(pending, result)
        else:
            pending.job, pending.result = None, result

    def _send(self, count: int) -> None:
        cap = self.client.max_calls
        if cap is not None and not self.client.offline:
            count = min(count, cap - self.usage.calls - self.flying)
        if count <= 0:
            self.stop = f"stopped at the cap of {plural(cap or 0, 'call')}; run it again to go on"
            return
        batch = {key: self.unsent.pop(key) for key in list(self.unsent)[:count]}
        self.flying += len(batch)
        if not self.at_once:
            for key, answer in self.client.ask(batch):
                self._receive(key, answer)
            return
        for key, request in batch.items():
            # A daemon does not hold up Ctrl-C until its call ends.
            Thread(target=self._fly, args=(key, request), daemon=True).start()

    def _fly(self, key: str, request: Request) -> None:
        try:
            self.arrivals.put(next(self.client.ask({key: request})))
        except BaseException as error:
            self.arrivals.put(error)

    def _receive(self, key: str, answer: Answer) -> None:
        self.flying -= 1
        self.usage.calls += answer is not NOT_ASKED
        self.streak = self.streak + (answer.severity == "streak") if answer.error else 0
        if answer.error and answer.severity == "fatal":
            self.stop = answer.error
        elif answer.error and self.streak == self.client.max_streak:
            self.stop = (
                self.stop or f"stopped after {MAX_STREAK} failed calls in a row; the last: {answer.error}"
            )
        for pending in self.waiting.pop(key):
            pending.answers[key] = answer
            self._advance(pending)
