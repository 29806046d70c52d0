"""An MLLM on any OpenAI-compatible server."""

import os
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from threading import Thread
from typing import Any

from square.errors import SquareError
from square.mllms.base import NOT_ASKED, Answer, Request
from square.mllms.chat import Server, read_completion
from square.mllms.faults import error_message, inner_status, read_error
from square.system.progress import log

# Quotas are by the minute, so a rate limit is waited out for this long, in seconds, whatever --retries is.
RATE_LIMIT_PATIENCE = 150
LONGEST_PAUSE = 20


class ServerMLLM:
    local = False

    def __init__(self, server: Server, interactive: bool = False) -> None:
        """Someone waits for an `interactive` call, so it ends within the timeout, retries included."""
        self.server, self.interactive = server, interactive
        self.identity: Mapping[str, Any] = server.identity
        self.batch_size = self.concurrency = server.concurrency
        # Fields that the server has refused.
        self._refused: set[str] = set()
        self._reached = False
        self._key = os.environ.get("OPENAI_API_KEY", "").strip()
        # When each reply came.
        self._replies: list[float] = []

    @cached_property
    def _client(self) -> Any:
        from openai import OpenAI

        longest = self.server.timeout * (1 if self.interactive else self.concurrency) + 1
        return OpenAI(
            base_url=self.server.base_url, api_key=self._key or "none", timeout=longest, max_retries=0
        )

    def generate(self, requests: Sequence[Request]) -> list[Answer]:
        return [self._patiently(request) if self.server.base_url else NOT_ASKED for request in requests]

    def score(self, requests: Sequence[Request]) -> list[Answer]:
        raise SquareError("pointwise scoring needs a local model's logits; use --method grid with a server")

    def _patiently(self, request: Request) -> Answer:
        client, timeout = self._client, self.server.timeout
        start, tries, failures = time.monotonic(), 0, 0
        while True:
            allowed = start + timeout - time.monotonic() if self.interactive else timeout
            answer, status, asked_pause = self._ask(client, request, allowed)
            passing = status in (0, 408, 409, 429) or status >= 500
            if not (answer.error and answer.severity == "streak" and passing):
                return answer
            pause = min(LONGEST_PAUSE, 2.0 ** (tries - 1)) if asked_pause is None else asked_pause
            limited = status == 429 and not self.interactive
            tries, failures = tries + 1, failures + (not limited)
            patience = timeout if self.interactive else RATE_LIMIT_PATIENCE + failures * timeout
            if failures > self.server.retries or time.monotonic() + pause - start >= patience:
                return answer
            if limited and pause > 5:
                log.info(f"The server limits the rate of calls; waiting {pause:.0f} s.")
            # However short the pauses that a server asks for, they grow.
            time.sleep(max(pause, min(LONGEST_PAUSE, 0.01 * 2.0**tries)))

    def _ask(self, client: Any, request: Request, timeout: float) -> tuple[Answer, int, float | None]:
        """The answer, its status or 0, and the pause that the server asks for."""
        import openai

        where = self.server.base_url
        # Ollama knows only max_tokens, and OpenAI's reasoning models only the other.
        limit_field = "max_completion_tokens" if "max_tokens" in self._refused else "max_tokens"
        body = self.server.body(request, limit_field)
        negotiable = ({"max_tokens", "temperature"} & body.keys()) - self.server.extra.keys()
        for name in negotiable & self._refused:
            del body[name]
        try:
            reply = self._post(client, body, timeout)
        except (openai.APITimeoutError, TimeoutError):
            return (
                Answer(error=f"{where} gave no answer in {self.server.timeout:g} s; see --timeout"),
                0,
                None,
            )
        except openai.APIConnectionError:
            severity = "streak" if self._reached else "fatal"
            return (
                Answer(error=f"cannot reach the server {where}; check --base-url", severity=severity),
                0,
                None,
            )
        except openai.APIStatusError as error:
            refused = {name for name in negotiable & body.keys() if name in str(error.body)}
            if error.status_code in (400, 422) and refused:
                self._refused |= refused
                return self._ask(client, request, timeout)
            self._reached, status = True, error.status_code
            answer = read_error(status, error.body, f"{where} answered {status}: {error_message(error.body)}")
            return self._without_key(answer), status, _pause(error.response.headers)
        except ValueError:
            return Answer(error=f"{where} sent a reply that is not JSON"), 200, None
        self._reached = True
        return self._without_key(read_completion(reply)), inner_status(reply), None

    def _post(self, client: Any, body: dict[str, Any], timeout: float) -> Any:
        """Ollama answers one call at a time, so the clock restarts as each call ahead of this one ends."""
        reply: Future[Any] = Future()

        def post() -> None:
            try:
                reply.set_result(client.post("/chat/completions", body=body, cast_to=object))
                self._replies.append(time.monotonic())
            except Exception as error:
                reply.set_exception(error)

        start, known = time.monotonic(), len(self._replies)
        ahead = 0 if self.interactive else self.concurrency - 1
        Thread(target=post, daemon=True).start()
        while (left := max([start, *self._replies[known : known + ahead]]) + timeout - time.monotonic()) > 0:
            with suppress(TimeoutError):
                return reply.result(left)
        raise TimeoutError

    def _without_key(self, answer: Answer) -> Answer:
        if answer.error and len(self._key) > 3:
            return replace(answer, error=answer.error.replace(self._key, "[key]"))
        return answer


def _pause(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if headers.get(name, "").replace(".", "", 1).isdecimal():
            return unit * float(headers[name])
    return None
