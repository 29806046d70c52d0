"""Times square against a baseline, taking turns in one run so that both meet the same machine."""

import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

REPO = Path(__file__).resolve().parents[1]
SETS = REPO.parent / "shared" / "sets"
CACHE_FOLDER = Path(os.environ.get("SQUARE_CACHE") or REPO / "cache")


@dataclass
class Row:
    work: str
    baseline: str
    baseline_seconds: float
    seconds: float
    note: str = ""

    def __str__(self) -> str:
        ratio = self.seconds / self.baseline_seconds
        result = f"{ratio:.2f}x the time" if ratio > 1 else f"{1 / ratio:.2f}x as fast"
        times = f"{self.baseline_seconds:.3g} s | {self.seconds:.3g} s"
        return f"| {self.work} | {self.baseline} | {times} | **{result}** | {self.note} |"


def interleave(*calls: Callable[[], object], rounds: int = 3, warm_up: bool = True) -> list[float]:
    """Each call's median wall time in seconds."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds + warm_up):
        for call, seconds in zip(calls, times, strict=True):
            start = time.perf_counter()
            call()
            seconds.append(time.perf_counter() - start)
    return [statistics.median(seconds[warm_up:]) for seconds in times]


def source_at(commit: str, work: Path) -> Path:
    """A folder with the project as it was at that commit."""
    subprocess.run(["git", "archive", "--output", work / f"{commit}.tar", commit], cwd=REPO, check=True)
    with tarfile.open(work / f"{commit}.tar") as files:
        files.extractall(work / commit, filter="data")
    return work / commit


def own_cache(folder: Path) -> Path:
    """A cache where no photo is known, with the models that are already prepared."""
    folder.mkdir()
    (CACHE_FOLDER / "models").mkdir(parents=True, exist_ok=True)
    (folder / "models").symlink_to((CACHE_FOLDER / "models").resolve())
    return folder


def run_process(*command: object, env: dict[str, str] | None = None, cwd: Path | None = None) -> int:
    """Runs a command to its end, and returns its peak resident memory in bytes."""
    # A child's peak starts at its parent's size, so a small go-between starts it.
    go_between = (
        "import resource, subprocess, sys;"
        "code = subprocess.run(sys.argv[2:]).returncode;"
        "open(sys.argv[1], 'w').write(str(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss));"
        "sys.exit(code)"
    )
    with tempfile.NamedTemporaryFile("r") as peak:
        arguments = [sys.executable, "-S", "-c", go_between, peak.name, *map(str, command)]
        done = subprocess.run(
            arguments, env={**os.environ, **(env or {})}, cwd=cwd, capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(f"{command} failed:\n{done.stderr}")
        return int(peak.read()) * (1 if sys.platform == "darwin" else 1024)
