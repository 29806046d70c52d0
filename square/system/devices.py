"""Which device torch should use."""

import platform
import shutil
from functools import cache
from pathlib import Path


@cache
def best_device() -> str:
    """`cuda`, `mps` or `cpu`. Importing torch takes seconds, so a machine with no GPU driver skips it."""
    apple = (platform.system(), platform.machine()) == ("Darwin", "arm64")
    if not (apple or _gpu_driver()):
        return "cpu"
    import torch

    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def gpu_memory() -> int:
    """Bytes that a model may use on the best device; 0 without a GPU."""
    if best_device() == "cpu":
        return 0
    import torch

    return int(
        torch.cuda.mem_get_info()[1] if best_device() == "cuda" else torch.mps.recommended_max_memory()
    )


def _gpu_driver() -> bool:
    nodes = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")
    return any(Path(node).exists() for node in nodes) or bool(shutil.which("nvidia-smi"))
