"""Builds a checkpoint's int8 towers, once, and refuses those that stray from fp32."""

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from square.encoders.base import Unsupported
from square.encoders.fast.checking import RECORD, digests_of
from square.encoders.fast.runtime import Tower
from square.encoders.fast.siglip import Siglip
from square.encoders.fast.towers import write_tower
from square.system.files import locked, write_json
from square.system.progress import log

MIN_COSINE = 0.99


def prepare(model: Any, folder: Path, samples: Mapping[str, Sequence[NDArray[Any]]]) -> None:
    """Writes a tower for each key of `samples`, and checks it on those inputs. `model` is like a `Siglip`."""
    name, cache = model.checkpoint.name, folder.parents[1]
    with locked(folder.with_suffix(".lock"), lambda: log.info(f"Waiting while {name} is prepared.")):
        if folder.exists():
            return
        log.info(f"Preparing {name} for fast use on a CPU. This happens once.")
        # It is renamed at the end, so that `folder` is never incomplete.
        draft = folder.with_suffix(".tmp")
        draft.mkdir(exist_ok=True)  # A killed process may have left it.
        try:
            cosines = {tower: _build(model, tower, draft, inputs) for tower, inputs in samples.items()}
            digests = {tower: digests_of(draft / f"{tower}.onnx", cache, anew=True) for tower in samples}
            write_json(draft / RECORD, {"name": name, "cosines": cosines, "digests": digests})
            for path in draft.iterdir():
                with path.open("r+b") as file:
                    os.fsync(file.fileno())
            draft.rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _build(model: Siglip, tower: str, folder: Path, inputs: Sequence[NDArray[Any]]) -> float:
    """Writes the tower in fp32 and then in int8. Returns the mean cosine between their vectors."""
    path = folder / f"{tower}.onnx"
    write_tower(model, tower, path, inputs[0], exact=True)
    exact = Tower(path)(inputs)
    write_tower(model, tower, path, inputs[0])
    cosine = float((exact * Tower(path)(inputs)).sum(1).mean())
    if not cosine >= MIN_COSINE:  # NaN fails too.
        raise Unsupported(model.checkpoint.name, f"its {tower} vectors keep a cosine of only {cosine:.3f}")
    return cosine
