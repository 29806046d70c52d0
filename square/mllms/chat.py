"""OpenAI's chat completion format, shared by servers and batch files."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from square.errors import SquareError
from square.mllms.answers import is_refusal
from square.mllms.base import Answer, Request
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
        content: list[dict[str, Any]] = []
        for part in request.parts:
            if isinstance(part, str):
                content.append({"type": "text", "text": part})
            else:
                url = "data:image/jpeg;base64," + base64.b64encode(jpeg_bytes(part)).decode()
                detail = {"detail": self.detail} if self.detail else {}
                content.append({"type": "image_url", "image_url": {"url": url, **detail}})
        body = {"model": self.model, "messages": [{"role": "user", "content": content}], "temperature": 0}
        # Servers refuse both limit fields together.
        if not {"max_tokens", "max_completion_tokens"} & self.extra.keys():
            body[limit_field] = self.max_tokens
        return {name: value for name, value in {**body, **self.extra}.items() if value is not None}


def read_completion(body: Any) -> Answer:
    try:
        choice, usage = body["choices"][0], body.get("usage") or {}
        content, finish = choice["message"].get("content") or "", choice.get("finish_reason")
        text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
        refused = choice["message"].get("refusal") or finish == "content_filter" or is_refusal(text)
        used = int(usage.get("prompt_tokens") or 0), int(usage.get("completion_tokens") or 0)
    except (KeyError, IndexError, TypeError, AttributeError):
        return Answer(error=f"the reply is not a chat completion: {error_message(body)}")
    error = None
    if refused:
        error = "the model refused"
    elif finish == "length" and (not text.strip() or text.count("<think>") > text.count("</think>")):
        error = "the answer was cut off at the token limit; raise --max-tokens"
    elif not text.strip():
        error = "the answer was empty"
    return Answer(text, 0.0, error, *used, severity="query" if refused else "streak")


def error_message(body: Any) -> str:
    """The message inside an error body, which servers nest in objects and arrays."""
    while isinstance(body, list | dict) and body:
        inner = (
            body[0]
            if isinstance(body, list)
            else body.get("error") or body.get("message") or body.get("detail")
        )
        if not inner:
            break
        body = inner
    return " ".join(str(body).split())[:300]
