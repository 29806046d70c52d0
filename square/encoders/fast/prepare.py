"""Builds a checkpoint's int8 towers, once, and refuses those that stray from fp32."""

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from square.encoders.fast.runtime import Tower
from square.encoders.fast.siglip import Siglip, Unsupported
from square.encoders.fast.towers import write_tower
from square.system.files import locked, write_json
from square.system.progress import log

MIN_COSINE = 0.99


def prepare(model: Any, folder: Path, samples: Mapping[str, Sequence[NDArray[Any]]]) -> None:
    """`model` reads like a `Siglip`. `samples` holds each tower's inputs. `folder` appears whole or never."""
    name = model.checkpoint.name
    with locked(folder.with_suffix(".lock"), lambda: log.info(f"Waiting while {name} is prepared.")):
        if folder.exists():
            return
        log.info(f"Preparing {name} for fast use on a CPU. This happens once.")
        draft = folder.with_suffix(".tmp")
        draft.mkdir(exist_ok=True)  # A killed process may have left it.
        try:
            cosines = {tower: _build(model, tower, draft, inputs) for tower, inputs in samples.items()}
            write_json(draft / "model.json", {"name": name, "cosines": cosines})
            for path in draft.iterdir():
                with path.open("r+b") as file:
                    os.fsync(file.fileno())
            draft.rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _build(model: Siglip, tower: str, folder: Path, inputs: Sequence[NDArray[Any]]) -> float:
    path, vectors = folder / f"{tower}.onnx", []
    for exact in (True, False):
        write_tower(model, tower, path, inputs[0], exact)
        vectors.append(Tower(path)(inputs))
    cosine = float((vectors[0] * vectors[1]).sum(1).mean())
    if not cosine >= MIN_COSINE:  # NaN fails too.
        raise Unsupported(model.checkpoint.name, f"its {tower} vectors keep a cosine of only {cosine:.3f}")
    return cosine
