"""Runs jobs on an MLLM through the answer cache, within a budget."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Any

from more_itertools import peekable

from square.errors import SquareError
from square.mllms.answers import AnswerCache, is_usable, request_key
from square.mllms.base import MLLM, NOT_ASKED, Answer, Failure, Job, Operation, Request, Severity, T
from square.mllms.enlarging import enlarge_small_images
from square.mllms.wrappers import as_mllm
from square.system.progress import plural

MAX_STREAK = 10
# Results are given in order. At most this many jobs are started while the oldest one is unfinished.
MAX_WAITING = 256


@dataclass
class Usage:
    calls: int = 0
    cached: int = 0
    # The tokens of every answer that was used, cached or not.
    input_tokens: int = 0
    output_tokens: int = 0


class Client:
    def __init__(self, mllm: MLLM, cache: Path, max_calls: int | None = None) -> None:
        self.mllm = as_mllm(mllm)
        self.answers = AnswerCache(cache)
        self.max_calls = max_calls
        # So many failed calls in a row end a `run`. With None, each job just gets its own failure.
        self.max_streak: int | None = MAX_STREAK
        self.usage = Usage()
        # When set, only cached answers are used.
        self.offline = False
        # While offline: what a batch gave besides the cached answers, and the keys that were looked up.
        self.from_batch: dict[str, Answer] = {}
        self.needed_keys: set[str] = set()
        # Calls for the test grids, which a dry run skipped and must still count.
        self.skipped_probe_calls = 0

    def key(self, request: Request) -> str:
        return request_key(self.mllm.identity, request)

    def unanswered(self, jobs: Iterable[Job[Any]]) -> Iterator[tuple[str, Request]]:
        """The distinct requests that `run` would send next, with their keys."""
        for requests, _ in self.outstanding(jobs):
            yield from requests.items()

    def outstanding(self, jobs: Iterable[Job[Any]]) -> Iterator[tuple[dict[str, Request], int]]:
        """For each job, its distinct unanswered requests, and how many more will depend on their answers."""
        seen: set[str] = set()
        for job in jobs:
            missing, later = self._first_unanswered_round(job)
            yield {key: self._as_sent(request) for key, request in missing.items() if key not in seen}, later
            seen.update(missing)

    def _first_unanswered_round(self, job: Job[Any]) -> tuple[dict[str, Request], int]:
        keys = [self.key(request) for request in job.requests]
        requests = dict(zip(keys, job.requests, strict=True))
        answers: dict[str, Any] = {key: self.cached(key, request) for key, request in requests.items()}
        missing = {key: request for key, request in requests.items() if answers[key] is None}
        if missing or not job.later:
            return missing, job.later
        result = job.finish([answers[key] for key in keys])
        return self._first_unanswered_round(result) if isinstance(result, Job) else ({}, 0)

    def run(self, jobs: Iterable[Job[T]]) -> Iterator[T | Failure]:
        """Each job's result, in order. Raises once further calls are pointless or not allowed."""
        return _Scheduler(self).results(jobs)

    def cached(self, key: str, request: Request) -> Answer | None:
        """The stored answer to this request, or to one of its equivalents."""
        # An equivalent's answer was written under that request's own token limit.
        equivalents = ((self.key(other), other.max_tokens) for other in request.equivalents)
        for candidate, max_tokens in chain([(key, request.max_tokens)], equivalents):
            if self.offline:
                self.needed_keys.add(candidate)
            if answer := self.answers.get(candidate):
                if is_usable(answer, replace(request, max_tokens=max_tokens), self.mllm.identity):
                    return answer
                # An earlier release or an import stored it. Dropping it lets the model be asked again.
                self.answers.drop(candidate)
                if self.offline and key not in self.from_batch:
                    return answer
        return None

    def ask(self, requests: dict[str, Request]) -> Iterator[tuple[str, Answer]]:
        """Calls the model, and caches the usable answers."""
        for operation, call in ((Operation.GENERATE, self.mllm.generate), (Operation.SCORE, self.mllm.score)):
            batch = {key: request for key, request in requests.items() if request.operation == operation}
            if not batch:
                continue
            if self.offline:
                answers = [self.from_batch.get(key, NOT_ASKED) for key in batch]
            else:
                answers = call([self._as_sent(request) for request in batch.values()])
            for (key, request), answer in zip(batch.items(), answers, strict=True):
                if not answer.error and is_usable(answer, request, self.mllm.identity):
                    self.answers.put(key, answer)
                yield key, answer

    def _as_sent(self, request: Request) -> Request:
        return request if self.mllm.resizes else enlarge_small_images(request)


@dataclass
class _Task:
    """A job in progress. Once it has its result, `job` is None."""

    job: Job[Any] | None = None
    keys: list[str] = field(default_factory=list)
    answers: dict[str, Answer] = field(default_factory=dict)
    rounds_answered: int = 0
    result: Any = None


class _Scheduler:
    """One `Client.run`. A server always has a few calls in flight, and any other model takes batches."""

    def __init__(self, client: Client) -> None:
        self.client, self.usage = client, client.usage
        self.concurrency = 0 if client.offline else client.mllm.concurrency
        self.tasks: deque[_Task] = deque()
        # By a request's key: the request until it is sent, and the tasks that wait for its answer.
        self.unsent: dict[str, Request] = {}
        self.waiting: dict[str, list[_Task]] = {}
        self.replies: SimpleQueue[tuple[str, Answer] | BaseException] = SimpleQueue()
        self.in_flight = self.failures_in_a_row = 0
        self.stop_reason: str | None = None

    def results(self, jobs: Iterable[Job[Any]]) -> Iterator[Any]:
        upcoming = peekable(jobs)
        while True:
            while self.tasks and self.tasks[0].job is None:
                yield self.tasks.popleft().result
            room = self._room()
            if len(self.unsent) < room and len(self.tasks) < MAX_WAITING and upcoming:
                self.tasks.append(_Task())
                self._start(self.tasks[-1], next(upcoming))
            elif self.unsent and room:
                self._send(room if self.concurrency else len(self.unsent))
            elif self.in_flight:
                reply = self.replies.get()
                if isinstance(reply, BaseException):
                    raise reply
                self._receive(*reply)
            elif self.stop_reason:
                raise SquareError(self.stop_reason)
            else:
                return

    def _room(self) -> int:
        """How many more requests the model can take now."""
        if self.stop_reason:
            return 0
        return self.concurrency - self.in_flight if self.concurrency else self.client.mllm.batch_size

    def _start(self, task: _Task, job: Job[Any]) -> None:
        task.job, task.answers = job, {}
        task.keys = [self.client.key(request) for request in job.requests]
        for key, request in dict(zip(task.keys, job.requests, strict=True)).items():
            if key in self.waiting:
                self.waiting[key].append(task)
            elif answer := self.client.cached(key, request):
                task.answers[key] = answer
                self.usage.cached += 1
            else:
                self.unsent[key], self.waiting[key] = request, [task]
        self._finish_if_answered(task)

    def _finish_if_answered(self, task: _Task) -> None:
        if task.job is None or any(key not in task.answers for key in task.keys):
            return
        answers = [task.answers[key] for key in task.keys]
        errors = [answer.error for answer in answers if answer.error]
        if errors and self.stop_reason:
            return  # It gets no result, so the next run begins with it.
        self.usage.input_tokens += sum(answer.input_tokens for answer in answers)
        self.usage.output_tokens += sum(answer.output_tokens for answer in answers)
        if errors:
            # A request that failed says more than one that was not asked yet.
            failed = [error for error in errors if error != NOT_ASKED.error]
            task.job, task.result = None, Failure((failed or errors)[0], not failed, task.rounds_answered)
            return
        result = task.job.finish(answers)
        if isinstance(result, Job):
            task.rounds_answered += 1
            self._start(task, result)
        else:
            task.job, task.result = None, result

    def _send(self, count: int) -> None:
        cap = self.client.max_calls
        if cap is not None and not self.client.offline:
            count = min(count, cap - self.usage.calls - self.in_flight)
            if count <= 0:
                self.stop_reason = f"stopped at the cap of {plural(cap, 'call')}; run it again to go on"
                return
        batch = {key: self.unsent.pop(key) for key in list(self.unsent)[:count]}
        self.in_flight += len(batch)
        if self.concurrency:
            for key, request in batch.items():
                # A daemon does not hold up Ctrl-C until its call ends.
                Thread(target=self._ask_in_thread, args=(key, request), daemon=True).start()
        else:
            for key, answer in self.client.ask(batch):
                self._receive(key, answer)

    def _ask_in_thread(self, key: str, request: Request) -> None:
        try:
            self.replies.put(next(self.client.ask({key: request})))
        except BaseException as error:
            self.replies.put(error)

    def _receive(self, key: str, answer: Answer) -> None:
        self.in_flight -= 1
        if answer is not NOT_ASKED and not self.client.offline:
            self.usage.calls += 1
        if not answer.error:
            self.failures_in_a_row = 0
        elif answer.severity == Severity.FATAL:
            self.stop_reason = answer.error
        elif answer.severity == Severity.STREAK:
            self.failures_in_a_row += 1
            limit = self.client.max_streak
            if self.failures_in_a_row == limit and not self.stop_reason:
                self.stop_reason = f"stopped after {limit} failed calls in a row; the last: {answer.error}"
        for task in self.waiting.pop(key):
            task.answers[key] = answer
            self._finish_if_answered(task)
