"""An MLLM on any OpenAI-compatible server."""

import os
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from threading import Thread
from typing import Any

from square.mllms.base import EMPTY, MLLM, NOT_ASKED, Answer, Request, Severity
from square.mllms.chat import Server, read_completion
from square.mllms.faults import blames_schema, error_message, inner_status, read_error
from square.system.progress import log
from square.system.proxies import http_client, proxy_setting

# Quotas are by the minute, so a rate limit is waited out for this long, in seconds, whatever --retries is.
RATE_LIMIT_PATIENCE = 150
LONGEST_PAUSE = 20
# After an interactive call has timed out, calls fail at once for this long, in seconds. A search's next
# call follows within that time, and would make the user wait for a second timeout.
AFTER_TIMEOUT = 3


@dataclass(frozen=True)
class _Attempt:
    answer: Answer
    # The HTTP status, or 0 if no reply came.
    status: int = 0
    # The pause that the server asked for, in seconds.
    retry_after: float | None = None
    # Whether the error's text speaks of the JSON schema.
    blames_schema: bool = False

    @property
    def may_be_schemas_fault(self) -> bool:
        """Whether the request's form may be the cause, and not its content or its key."""
        # OpenRouter answers 404 when no provider of the model takes a schema.
        if self.status == 404 or self.answer.error == EMPTY:
            return True
        return self.status in (400, 415, 422) and self.answer.severity == Severity.STREAK

    @property
    def is_worth_retrying(self) -> bool:
        if not self.answer.error or self.answer.severity != Severity.STREAK:
            return False
        return self.status in (0, 408, 409, 429) or self.status >= 500


class ServerMLLM(MLLM):
    def __init__(self, server: Server, interactive: bool = False) -> None:
        """Someone waits for an `interactive` call, so it ends within the timeout, retries included."""
        self.server, self.identity, self.interactive = server, server.identity, interactive
        self.batch_size = self.concurrency = server.concurrency
        self._key = os.environ.get("OPENAI_API_KEY", "").strip()
        self._refused_fields: set[str] = set()
        # Whether the server takes a JSON schema. None until a call has shown it.
        self._takes_schema: bool | None = None
        self._ever_reached = False
        self._reply_times: list[float] = []
        self._given_up_until = 0.0

    @cached_property
    def _client(self) -> Any:
        from openai import OpenAI

        longest = self.server.timeout * (1 if self.interactive else self.concurrency) + 1
        return OpenAI(
            base_url=self.server.base_url,
            api_key=self._key or "none",
            timeout=longest,
            max_retries=0,
            http_client=http_client([str(self.server.base_url)], follow_redirects=True),
        )

    def generate(self, requests: Sequence[Request]) -> list[Answer]:
        if not self.server.base_url:
            return [NOT_ASKED] * len(requests)
        return [self._ask_with_retries(self._client, request) for request in requests]

    @cached_property
    def _proxy(self) -> str | None:
        return proxy_setting(str(self.server.base_url))

    @property
    def _where(self) -> str:
        """The server, for a message. An error may come from the proxy on the way to it."""
        return f"{self.server.base_url}" + (f" (through the proxy in {self._proxy})" if self._proxy else "")

    @property
    def _timed_out(self) -> Answer:
        return Answer(error=f"{self._where} gave no answer in {self.server.timeout:g} s; see --timeout")

    def _ask_with_retries(self, client: Any, request: Request) -> Answer:
        if time.monotonic() < self._given_up_until:
            return self._timed_out
        timeout = self.server.timeout
        start, tries, failures = time.monotonic(), 0, 0
        while True:
            time_left = start + timeout - time.monotonic() if self.interactive else timeout
            attempt = self._ask_with_schema(client, request, time_left, is_retry=failures > 0)
            if not attempt.is_worth_retrying:
                return attempt.answer
            backoff = min(LONGEST_PAUSE, 0.5 * 2**tries)
            pause = backoff if attempt.retry_after is None else attempt.retry_after
            tries += 1
            rate_limited = attempt.status == 429 and not self.interactive
            if not rate_limited:
                failures += 1
            patience = timeout if self.interactive else RATE_LIMIT_PATIENCE + failures * timeout
            if failures > self.server.retries or time.monotonic() + pause - start >= patience:
                return attempt.answer
            if rate_limited and pause > 5:
                log.info(f"The server limits the rate of calls; waiting {pause:.0f} s.")
            # The pauses grow even if the server keeps asking for very short ones.
            time.sleep(max(pause, min(LONGEST_PAUSE, 0.01 * 2**tries)))

    def _ask_with_schema(self, client: Any, request: Request, timeout: float, is_retry: bool) -> _Attempt:
        """Servers refuse a schema with any status, and not all say why. So until a call with one has
        worked, a failed call is tried without it, and if that helps, no later call has one."""
        plain = replace(request, schema=None)
        if not request.schema or "response_format" in self.server.extra or self._takes_schema is False:
            return self._ask_once(client, plain, timeout)
        if not is_retry or self._takes_schema:
            start = time.monotonic()
            attempt = self._ask_once(client, request, timeout)
            if not attempt.answer.error:
                self._takes_schema = True
            is_suspect = attempt.may_be_schemas_fault and not self._takes_schema
            if not attempt.blames_schema and not is_suspect:
                return attempt
            timeout -= time.monotonic() - start if self.interactive else 0
        attempt = self._ask_once(client, plain, timeout)
        if not attempt.answer.error and self._takes_schema is None:
            self._takes_schema = False
        return attempt

    def _ask_once(self, client: Any, request: Request, timeout: float) -> _Attempt:
        """If the server refuses a field that the user did not set, it is asked again without that field."""
        import openai

        url = self._where
        # Ollama knows only max_tokens, and OpenAI's reasoning models only the other.
        limit_field = "max_completion_tokens" if "max_tokens" in self._refused_fields else "max_tokens"
        body = self.server.body(request, limit_field)
        optional = ({"max_tokens", "temperature"} & body.keys()) - self.server.extra.keys()
        for name in optional & self._refused_fields:
            del body[name]
        try:
            reply = self._post(client, body, timeout)
        except (openai.APITimeoutError, TimeoutError):
            if self.interactive:
                self._given_up_until = time.monotonic() + AFTER_TIMEOUT
            return _Attempt(self._timed_out)
        except openai.APIConnectionError:
            severity = Severity.STREAK if self._ever_reached else Severity.FATAL
            reason = f"cannot reach the server {url}; check --base-url"
            if self._proxy:
                reason += " and the proxy, or add the server to NO_PROXY"
            return _Attempt(Answer(error=reason, severity=severity))
        except openai.APIStatusError as error:
            refused = {name for name in optional & body.keys() if name in str(error.body)}
            # An error may quote the whole request, and then names every field.
            is_about_schema = request.schema and blames_schema(error.body)
            if error.status_code in (400, 422) and refused and not is_about_schema:
                self._refused_fields |= refused
                return self._ask_once(client, request, timeout)
            self._ever_reached, status = True, error.status_code
            answer = read_error(status, error.body, f"{url} answered {status}: {error_message(error.body)}")
            pause = _retry_after(error.response.headers)
            return _Attempt(self._without_key(answer), status, pause, blames_schema(error.body))
        except ValueError:
            return _Attempt(Answer(error=f"{url} sent a reply that is not JSON"), 200)
        self._ever_reached = True
        answer = self._without_key(read_completion(reply))
        return _Attempt(answer, inner_status(reply), blames_schema=blames_schema(answer.error))

    def _post(self, client: Any, body: dict[str, Any], timeout: float) -> Any:
        """Ollama answers one call at a time, so the clock restarts as each call ahead of this one ends."""
        reply: Future[Any] = Future()

        def post() -> None:
            try:
                reply.set_result(client.post("/chat/completions", body=body, cast_to=object))
                self._reply_times.append(time.monotonic())
            except Exception as error:
                reply.set_exception(error)

        start, earlier_replies = time.monotonic(), len(self._reply_times)
        calls_ahead = 0 if self.interactive else self.concurrency - 1
        Thread(target=post, daemon=True).start()
        while True:
            restarts = self._reply_times[earlier_replies : earlier_replies + calls_ahead]
            time_left = max([start, *restarts]) + timeout - time.monotonic()
            if time_left <= 0:
                raise TimeoutError
            with suppress(TimeoutError):
                return reply.result(time_left)

    def _without_key(self, answer: Answer) -> Answer:
        if answer.error and len(self._key) > 3:
            return replace(answer, error=answer.error.replace(self._key, "[key]"))
        return answer


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if headers.get(name, "").replace(".", "", 1).isdecimal():
            return unit * float(headers[name])
    return None
