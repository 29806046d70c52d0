"""OpenAI's chat completion format, shared by servers and batch files."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit

from square.errors import SquareError
from square.mllms.answers import is_refusal
from square.mllms.base import CUT_OFF, EMPTY, Answer, Request, Severity
from square.mllms.faults import REFUSED, error_message, inner_status, read_error
from square.mllms.reading import is_only_json, without_thoughts
from square.pictures.images import jpeg_bytes


@dataclass(frozen=True)
class Server:
    """A model on an OpenAI-compatible server. Without `base_url`, only batch files reach it."""

    model: str
    base_url: str | None = None
    # Roomy, because reasoning tokens count against it.
    max_tokens: int = 2048
    detail: str | None = None
    # More fields for each request. A field set to None is left out.
    extra: Mapping[str, Any] = field(default_factory=dict)
    concurrency: int = 8
    timeout: float = 120
    retries: int = 3

    def __post_init__(self) -> None:
        if self.base_url is not None:
            url = urlsplit(self.base_url)
            if url.username or url.password or url.query:
                raise SquareError("the server's URL is recorded, so keep keys out of it; set OPENAI_API_KEY")
            if url.scheme not in ("http", "https") or not url.hostname:
                raise SquareError(f"{self.base_url} is not a server's URL, such as http://localhost:8000/v1")

    @property
    def identity(self) -> dict[str, Any]:
        return {
            "server": self.base_url.rstrip("/") if self.base_url else "batch files",
            "model": self.model,
            "max_tokens": self.max_tokens,
            "detail": self.detail,
            "extra": dict(self.extra),
        }

    def body(self, request: Request, limit_field: str) -> dict[str, Any]:
        """The JSON of one call. `limit_field` is the server's name for the limit on the answer's tokens."""
        content: list[dict[str, Any]] = []
        for part in request.parts:
            if isinstance(part, str):
                content.append({"type": "text", "text": part})
            else:
                url = "data:image/jpeg;base64," + base64.b64encode(jpeg_bytes(part)).decode()
                detail = {"detail": self.detail} if self.detail else {}
                content.append({"type": "image_url", "image_url": {"url": url, **detail}})
        body = {"model": self.model, "messages": [{"role": "user", "content": content}], "temperature": 0}
        if request.schema:
            schema = {"name": "answer", "strict": True, "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        # Servers refuse both limit fields together.
        if not {"max_tokens", "max_completion_tokens"} & self.extra.keys():
            body[limit_field] = self.max_tokens
        return {name: value for name, value in {**body, **self.extra}.items() if value is not None}


def read_completion(body: Any) -> Answer:
    try:
        choice, usage = body["choices"][0], body.get("usage") or {}
        message, finish = choice.get("message") or {}, str(choice.get("finish_reason")).lower()
        text = _text(message)
    except (KeyError, IndexError, TypeError, AttributeError):
        reason = f"the reply is not a chat completion: {error_message(body)}"
        return read_error(inner_status(body), body, reason)
    input_tokens = _count(usage, "prompt_tokens")
    # Gemini leaves its reasoning out of `completion_tokens`, and bills for it.
    beyond_prompt = _count(usage, "total_tokens") - input_tokens if input_tokens else 0
    output_tokens = max(_count(usage, "completion_tokens"), beyond_prompt)
    answer = Answer(text, input_tokens=input_tokens, output_tokens=output_tokens)
    declines = is_refusal(without_thoughts(text) or "")
    if declines or message.get("refusal") or finish.startswith(("content_filter", "refusal")):
        return replace(answer, error=REFUSED, severity=Severity.QUERY)
    if finish == "error" or choice.get("error"):
        reason = f"the answer ended in an error: {error_message(choice.get('error') or 'no reason given')}"
        return read_error(inner_status(choice), choice.get("error"), reason)
    if finish in ("length", "max_tokens"):
        return replace(answer, error=CUT_OFF)
    return answer if text.strip() else replace(answer, error=EMPTY)


def _text(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    if not isinstance(content, str):
        kinds = ("text", "output_text", None)
        content = "".join(part.get("text", "") for part in content if part.get("type") in kinds)
    if content.strip():
        return content
    # A server that waits in vain for the end of a model's thoughts files the whole answer as reasoning.
    reasoning = str(message.get("reasoning_content") or message.get("reasoning"))
    return reasoning if is_only_json(reasoning) else ""


def _count(usage: Any, name: str) -> int:
    count = usage.get(name) if isinstance(usage, dict) else None
    return count if isinstance(count, int) else 0
