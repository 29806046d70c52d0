"""Multimodal LLMs by name."""

from dataclasses import dataclass
from pathlib import Path

from square import defaults
from square.mllms.base import MLLM, Answer, Request
from square.mllms.chat import Server
from square.mllms.server import ServerMLLM
from square.mllms.wrappers import LimitedMLLM, ThinkingMLLM, as_mllm
from square.system.devices import gpu_memory

__all__ = ["MLLM", "Answer", "Local", "Model", "Request", "Server", "default_model", "load_mllm"]


@dataclass(frozen=True)
class Local:
    """A hub id or a local folder, with options."""

    model: str
    # The limit on each answer, its reasoning included.
    max_tokens: int | None = None
    # Whether a model that can answer with or without reasoning is to reason first.
    thinking: bool = False


# A hub id or a local folder, a model on a server, or an object of the user's own.
Model = str | Local | Server | MLLM


def default_model() -> str:
    """The largest of the usual models that fits in the GPU's memory."""
    fitting = (name for name, gib in defaults.GPU_MLLMS if gpu_memory() >= gib << 30)
    return next(fitting, defaults.SMALL_MLLM)


def load_mllm(model: Model | None, cache: Path, interactive: bool = False) -> MLLM:
    if isinstance(model, Server):
        return ServerMLLM(model, interactive)
    if isinstance(model, Local):
        loaded = load_mllm(model.model, cache)
        if model.thinking:
            loaded = ThinkingMLLM(loaded)
        return LimitedMLLM(loaded, model.max_tokens) if model.max_tokens else loaded
    if model is None or isinstance(model, str):
        from square.mllms.local import load_local

        model = load_local(model or default_model(), cache)
    return as_mllm(model)
