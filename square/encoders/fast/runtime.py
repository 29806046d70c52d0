"""Runs one prepared tower. Any number of threads may call it."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from square.data import Vectors, unit
from square.encoders.fast.checking import check_tower
from square.errors import DamagedFile, first_line

# Up to this many inputs are a query, which wants a quick start more than throughput.
FEW = 4


def cores() -> int:
    """The cores that this process may use. Ray and Slurm state a worker's share in OMP_NUM_THREADS."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    stated = os.environ.get("OMP_NUM_THREADS", "")
    return min(allowed, int(stated)) if stated.isdecimal() and int(stated) > 0 else allowed


class Tower:
    def __init__(self, path: Path, cache: Path | None = None) -> None:
        """With the `cache` that it was prepared in, its files are checked when they are loaded."""
        self._path, self._cache = path, cache
        self._sessions: dict[bool, Any] = {}
        self._lock = Lock()

    def __call__(self, inputs: Sequence[NDArray[Any]]) -> Vectors:
        return unit(np.concatenate(self.outputs(inputs, bulk=len(inputs) > FEW)))

    def outputs(self, inputs: Sequence[NDArray[Any]], bulk: bool) -> list[Vectors]:
        session = self._session(bulk)
        # In bulk each core takes whole inputs, so that none waits for another.
        with ThreadPoolExecutor(cores() if bulk else 1) as pool:
            return list(pool.map(lambda x: session.run(None, {"x": x})[0], inputs))

    def unload(self) -> None:
        """The next call loads the files again."""
        with self._lock:
            self._sessions.clear()

    def _session(self, bulk: bool) -> Any:
        with self._lock:
            if bulk not in self._sessions:
                self._sessions[bulk] = self._open(bulk)
            return self._sessions[bulk]

    def _open(self, bulk: bool) -> Any:
        import onnxruntime

        if self._cache:
            # Work in bulk stores many vectors, and can afford to read the files in full.
            check_tower(self._path, self._cache, anew=bulk)
        options = onnxruntime.SessionOptions()
        # The graph is written as it should run.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1 if bulk else min(cores(), 8)
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # Packing copies every weight, which pays only over many inputs.
        options.add_session_config_entry("session.disable_prepacking", "0" if bulk else "1")
        options.log_severity_level = 4
        try:
            return onnxruntime.InferenceSession(self._path, options, ["CPUExecutionProvider"])
        except Exception as error:  # Its errors share no base class.
            raise DamagedFile(
                f"cannot load the fast encoder ({first_line(error)}); delete {self._path.parent} and retry"
            ) from None
