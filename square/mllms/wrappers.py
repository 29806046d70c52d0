"""MLLMs that stand in front of another object: a user's own model, or a local one with options."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from square.mllms.base import MLLM, Answer, Request

CAPABILITIES = ("local", "batch_size", "concurrency", "small", "resizes", "interactive")


def as_mllm(model: Any) -> MLLM:
    return model if isinstance(model, MLLM) else WrappedMLLM(model)


class WrappedMLLM(MLLM):
    """Passes calls on to `model`. A capability that `model` does not state gets its default."""

    def __init__(self, model: Any) -> None:
        self.model, self.identity = model, model.identity
        for name in CAPABILITIES:
            setattr(self, name, getattr(model, name, getattr(MLLM, name)))

    def generate(self, requests: Sequence[Request]) -> list[Answer]:
        return self.model.generate(requests)

    def score(self, requests: Sequence[Request]) -> list[Answer]:
        return self.model.score(requests)


class ThinkingMLLM(WrappedMLLM):
    """Has the model reason before it answers. Its answers are cached apart from those without."""

    def __init__(self, model: MLLM) -> None:
        super().__init__(model)
        self.identity = {**model.identity, "thinking": True}

    def generate(self, requests: Sequence[Request]) -> list[Answer]:
        return super().generate([replace(request, enable_thinking=True) for request in requests])


class LimitedMLLM(WrappedMLLM):
    """Gives each answer `max_tokens` tokens, its reasoning included."""

    def __init__(self, model: MLLM, max_tokens: int) -> None:
        super().__init__(model)
        self.identity = {**model.identity, "max_tokens": max_tokens}

    def generate(self, requests: Sequence[Request]) -> list[Answer]:
        return super().generate([self._limited(request) for request in requests])

    def _limited(self, request: Request) -> Request:
        limit = self.identity["max_tokens"]
        if request.is_brief:  # It wants a few words, so its own limit is never raised.
            limit = min(limit, request.max_tokens)
        return replace(request, max_tokens=limit, thinking=0)
