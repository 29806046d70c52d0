"""Which device torch should use."""

import os
import platform
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from square.errors import SquareError, first_line
from square.system.progress import log


def use_device(name: str) -> None:
    """Chooses the device for this process and its children, and raises if it cannot be used."""
    os.environ["SQUARE_DEVICE"] = name
    best_device.cache_clear()
    best_device()


@cache
def best_device() -> str:
    """`cuda`, `cuda:N`, `mps` or `cpu`. Importing torch takes seconds, so a machine with no GPU skips it."""
    chosen = _chosen_device()
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", chosen):
        raise SquareError(f"unknown device {chosen}; choose auto, cpu, cuda, cuda:N or mps")
    if chosen == "cpu":
        return chosen
    if chosen != "auto":
        if fault := _fault(chosen):
            raise SquareError(f"cannot use the device {chosen} ({fault}); try --device cpu")
        return chosen
    apple = (platform.system(), platform.machine()) == ("Darwin", "arm64")
    if not (apple or _gpu_driver()) or not find_spec("torch"):
        return "cpu"
    import torch

    if not (torch.cuda.is_available() or torch.backends.mps.is_available()):
        log.warning(
            "This machine has a GPU driver, but PyTorch finds no GPU, so this runs on the CPU. Install the "
            "build for your card from https://pytorch.org/get-started/locally/, or choose --device cpu."
        )
        return "cpu"
    found = "cuda" if torch.cuda.is_available() else "mps"
    if fault := _fault(found):
        log.warning(f"The GPU cannot be used ({fault}), so this runs on the CPU.")
        return "cpu"
    return found


def may_use_several_gpus() -> bool:
    """Whether there is more than one card, and the user named no device."""
    if _chosen_device() != "auto" or best_device() != "cuda":
        return False
    import torch

    return bool(torch.cuda.device_count() > 1)


def gpu_memory() -> int:
    """Bytes that a model may use on the best device; 0 without a GPU."""
    if (device := best_device()) == "cpu":
        return 0
    import torch

    return int(torch.mps.recommended_max_memory() if device == "mps" else torch.cuda.mem_get_info(device)[1])


@contextmanager
def within_memory() -> Iterator[None]:
    """Turns torch's out-of-memory error into a one-line `SquareError`."""
    try:
        yield
    except RuntimeError as error:
        if "out of memory" not in str(error).lower():
            raise
        raise SquareError("the GPU is out of memory; free some, or use --device cpu") from None


def _chosen_device() -> str:
    return os.environ.get("SQUARE_DEVICE", "").strip().lower() or "auto"


def _fault(device: str) -> str | None:
    """Why the device cannot compute, or None. torch calls a card available even with no kernels for it."""
    import torch

    try:
        (torch.ones(2, device=device) * 2).cpu()
    except (RuntimeError, AssertionError) as error:
        return first_line(error)
    return None


def _gpu_driver() -> bool:
    nodes = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")
    return any(Path(node).exists() for node in nodes) or bool(shutil.which("nvidia-smi"))
