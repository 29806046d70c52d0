"""An MLLM on any OpenAI-compatible server."""

import os
import threading
from collections.abc import Mapping, Sequence
from functools import cached_property
from multiprocessing.pool import ThreadPool
from typing import Any

from square.errors import SquareError
from square.mllms.base import NOT_ASKED, Answer, Request
from square.mllms.chat import Server, error_message, read_completion


class ServerMLLM:
    local = False

    def __init__(self, server: Server) -> None:
        self.server = server
        self.identity: Mapping[str, Any] = server.identity
        self.batch_size = 2 * server.concurrency
        # Fields that the server has refused.
        self._refused: set[str] = set()
        self._reached = False
        self._key = os.environ.get("OPENAI_API_KEY", "").strip()

    @cached_property
    def _client(self) -> Any:
        from openai import OpenAI

        return OpenAI(
            base_url=self.server.base_url,
            api_key=self._key or "none",
            timeout=self.server.timeout,
            max_retries=self.server.retries,
        )

    def generate(self, requests: Sequence[Request]) -> list[Answer]:
        if self.server.base_url is None:
            return [NOT_ASKED] * len(requests)
        client, fatal = self._client, threading.Event()

        def ask(request: Request) -> Answer:
            if fatal.is_set():
                return NOT_ASKED
            answer = self._ask(client, request)
            if answer.error and answer.severity == "fatal":
                fatal.set()
            return answer

        # Unlike an executor's, these threads do not hold up Ctrl-C until their calls end.
        with ThreadPool(self.server.concurrency) as pool:
            return pool.map(ask, requests, chunksize=1)

    def score(self, requests: Sequence[Request]) -> list[Answer]:
        raise SquareError("pointwise scoring needs a local model's logits; use --method grid with a server")

    def _ask(self, client: Any, request: Request) -> Answer:
        import openai

        where = self.server.base_url
        # Ollama knows only max_tokens, and OpenAI's reasoning models only the other.
        limit_field = "max_completion_tokens" if "max_tokens" in self._refused else "max_tokens"
        body = self.server.body(request, limit_field)
        negotiable = ({"max_tokens", "temperature"} & body.keys()) - self.server.extra.keys()
        for name in negotiable & self._refused:
            del body[name]
        try:
            reply = client.post("/chat/completions", body=body, cast_to=object)
        except openai.APITimeoutError:
            return Answer(error=f"{where} gave no answer in {self.server.timeout:g} s; see --timeout")
        except openai.APIConnectionError:
            severity = "streak" if self._reached else "fatal"
            return Answer(error=f"cannot reach the server {where}; check --base-url", severity=severity)
        except openai.APIStatusError as error:
            status, said = error.status_code, str(error.body)
            refused = {name for name in negotiable & body.keys() if name in said}
            if status in (400, 422) and refused:
                self._refused |= refused
                return self._ask(client, request)
            message = error_message(error.body)
            message = message.replace(self._key, "[key]") if len(self._key) > 3 else message
            spent = status == 402 or "insufficient_quota" in said
            advice = "the quota is spent" if spent else _ADVICE.get(status)
            text = f"{where} answered {status}: {message}"
            return Answer(error=f"{text} ({advice})", severity="fatal") if advice else Answer(error=text)
        except ValueError:
            return Answer(error=f"{where} sent a reply that is not JSON")
        self._reached = True
        return read_completion(reply)


_ADVICE = {401: "check OPENAI_API_KEY", 403: "check the key's access", 404: "check --mllm and --base-url"}
