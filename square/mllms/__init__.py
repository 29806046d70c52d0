"""Multimodal LLMs by name."""

from pathlib import Path

from square import defaults
from square.mllms.base import MLLM
from square.mllms.chat import Server
from square.mllms.server import ServerMLLM
from square.system.devices import gpu_memory

__all__ = ["MLLM", "Model", "Server", "default_model", "load_mllm"]

# A hub id or a local folder, a model on a server, or any object that follows the protocol.
Model = str | Server | MLLM


def default_model() -> str:
    fitting = (name for name, gib in defaults.GPU_MLLMS if gpu_memory() >= gib << 30)
    return next(fitting, defaults.SMALL_MLLM)


def load_mllm(model: Model | None, cache: Path) -> MLLM:
    if isinstance(model, Server):
        return ServerMLLM(model)
    if model is None or isinstance(model, str):
        from square.mllms.local import load_local

        return load_local(model or default_model(), cache)
    return model
