"""Multimodal LLMs by name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from square import defaults
from square.mllms.base import MLLM, Answer, Request
from square.mllms.chat import Server
from square.mllms.server import ServerMLLM
from square.system.devices import gpu_memory

__all__ = ["MLLM", "Local", "Model", "Server", "default_model", "load_mllm"]


@dataclass(frozen=True)
class Local:
    """A hub id or a local folder, with a limit on each answer that includes its reasoning."""

    model: str
    max_tokens: int


# A hub id or a local folder, a model on a server, or any object that follows the protocol.
Model = str | Local | Server | MLLM


def default_model() -> str:
    fitting = (name for name, gib in defaults.GPU_MLLMS if gpu_memory() >= gib << 30)
    return next(fitting, defaults.SMALL_MLLM)


def load_mllm(model: Model | None, cache: Path, interactive: bool = False) -> MLLM:
    if isinstance(model, Server):
        return ServerMLLM(model, interactive)
    if isinstance(model, Local):
        return _Limited(load_mllm(model.model, cache), model.max_tokens)
    if model is None or isinstance(model, str):
        from square.mllms.local import load_local

        return load_local(model or default_model(), cache)
    return model


class _Limited:
    def __init__(self, mllm: MLLM, max_tokens: int) -> None:
        self._mllm, self._limit = mllm, max_tokens
        self.identity: Mapping[str, Any] = {**mllm.identity, "max_tokens": max_tokens}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._mllm, name)

    def generate(self, requests: Sequence[Request]) -> list[Answer]:
        # A question that asks for a few words is only ever shortened.
        limits = [min(self._limit, one.max_tokens) if one.is_brief else self._limit for one in requests]
        return self._mllm.generate(
            [replace(one, max_tokens=limit, thinking=0) for one, limit in zip(requests, limits, strict=True)]
        )
