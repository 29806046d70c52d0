"""SmolVLM's vision tower is a SigLIP's without the head, so on a CPU it runs in the fast encoder's int8."""

from pathlib import Path
from typing import Any

import numpy as np

from square.data import Vectors
from square.encoders.base import Unsupported
from square.encoders.fast import samples
from square.encoders.fast.prepare import prepare
from square.encoders.fast.runtime import Tower
from square.encoders.fast.siglip import Shape
from square.system.hub import Checkpoint
from square.system.progress import log

RECIPE = 1


class _Weights:
    """Offers the tower's weights in the way that the fast encoder reads them from a `Siglip`."""

    def __init__(self, checkpoint: Checkpoint, model: Any, mean: Vectors, std: Vectors) -> None:
        self.checkpoint, self.mean, self.std = checkpoint, mean, std
        self.vision = Shape.of({**model.config.vision_config.to_dict(), "vision_use_head": False})
        self._tensors = model.model.state_dict()

    def tensor(self, name: str) -> Vectors:
        return self._tensors[name].numpy()


def int8_tower(checkpoint: Checkpoint, model: Any, mean: Vectors, std: Vectors, cache: Path) -> Tower | None:
    """The vision tower in int8, or None if that would be no faster or not accurate enough."""
    weights = _Weights(checkpoint, model, mean, std)
    shape = weights.vision
    if model.device.type != "cpu" or shape.hidden_size < 256 or shape.hidden_act != Shape.hidden_act:
        return None
    folder = cache / "models" / f"{checkpoint.revision}-vision-int8-v{RECIPE}"
    if not folder.exists():
        size = (shape.image_size, shape.image_size)
        pictures = [np.asarray(picture.resize(size)) for picture in samples.pictures()[1:3]]
        try:
            prepare(weights, folder, {"vision": pictures})
        except Unsupported as error:
            log.info(f"{checkpoint.name} sees in fp32, not int8: {error.reason}.")
            return None
    return Tower(folder / "vision.onnx", cache)
