"""Runs jobs on an MLLM through the answer cache, within a budget."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from square.errors import SquareError
from square.mllms.answers import AnswerCache, request_key
from square.mllms.base import MLLM, NOT_ASKED, Answer, Failure, Job, Request, T
from square.system.progress import plural

MAX_STREAK = 10
# A batch also closes at this many jobs, so that a mostly cached run still reports as it goes.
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
        self.usage = Usage()
        # When set, only cached answers are used.
        self.offline = False
        # Calls that a dry run would have had to make before its stage could begin.
        self.foreseen = 0

    def unanswered(self, jobs: Iterable[Job[Any]]) -> Iterator[tuple[str, Request]]:
        """The distinct requests that `run` would send, with their keys."""
        seen = set()
        for job in jobs:
            for request in job.requests:
                key = request_key(self.mllm.identity, request)
                if key not in seen and self._cached(key, request) is None:
                    seen.add(key)
                    yield key, request

    def run(self, jobs: Iterable[Job[T]]) -> Iterator[T | Failure]:
        """Each job's result, in order. Raises once further calls are pointless or not allowed."""
        streak = 0
        for waiting, answers, wanted in self._batches(jobs):
            stop = None
            allowed = len(wanted) if self.max_calls is None else max(0, self.max_calls - self.usage.calls)
            if allowed < len(wanted):
                stop = f"stopped at the cap of {plural(self.max_calls or 0, 'call')}; run it again to go on"
            for key, answer in self._call(dict(list(wanted.items())[:allowed])):
                answers[key] = answer
                streak = streak + (answer.severity == "streak") if answer.error else 0
                if answer.error and answer.severity == "fatal":
                    stop = answer.error
                elif streak == MAX_STREAK and answer.error:
                    stop = stop or f"stopped after {streak} failed calls in a row; the last: {answer.error}"
            for finish, keys in waiting:
                if stop and any(key not in answers or answers[key].error for key in keys):
                    break
                got = [answers[key] for key in keys]
                self.usage.input_tokens += sum(answer.input_tokens for answer in got)
                self.usage.output_tokens += sum(answer.output_tokens for answer in got)
                errors = [answer.error for answer in got if answer.error]
                yield Failure(errors[0]) if errors else finish(got)
            if stop:
                raise SquareError(stop)

    def _batches(
        self, jobs: Iterable[Job[Any]]
    ) -> Iterator[tuple[list[tuple[Any, list[str]]], dict[str, Answer], dict[str, Request]]]:
        """Groups of jobs, each with the answers that are cached and the requests that are not."""
        waiting: list[tuple[Any, list[str]]] = []
        answers: dict[str, Answer] = {}
        wanted: dict[str, Request] = {}
        for job in jobs:
            keys = [request_key(self.mllm.identity, request) for request in job.requests]
            waiting.append((job.finish, keys))
            for key, request in zip(keys, job.requests, strict=True):
                if answer := self._cached(key, request):
                    answers[key] = answer
                    self.usage.cached += 1
                else:
                    wanted[key] = request
            if not wanted or len(wanted) >= self.mllm.batch_size or len(waiting) >= MAX_WAITING:
                yield waiting, answers, wanted
                waiting, answers, wanted = [], {}, {}
        yield waiting, answers, wanted

    def _cached(self, key: str, request: Request) -> Answer | None:
        keys = chain([key], (request_key(self.mllm.identity, other) for other in request.equivalents))
        return next(filter(None, map(self.answers.get, keys)), None)

    def _call(self, wanted: dict[str, Request]) -> Iterator[tuple[str, Answer]]:
        for operation in ("generate", "score"):
            if batch := {key: request for key, request in wanted.items() if request.operation == operation}:
                requests = list(batch.values())
                answers = (
                    [NOT_ASKED] * len(batch) if self.offline else getattr(self.mllm, operation)(requests)
                )
                for key, answer in zip(batch, answers, strict=True):
                    self.usage.calls += answer is not NOT_ASKED
                    if not answer.error:
                        self.answers.put(key, answer)
                    yield key, answer
