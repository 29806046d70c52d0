"""Finds people with an object detector of transformers. Its weights load on first use."""

from collections.abc import Sequence
from functools import cached_property
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

from PIL import Image

from square.data import Vectors
from square.errors import SquareError
from square.system.devices import best_device, within_memory
from square.system.files import fingerprint
from square.system.hub import locate, pinned

# Increase it whenever a change here would give other boxes, so that old and new ones never mix.
RECIPE = 2
# A picture is scaled to this short side, or less if its long side would pass the other. DETR's own 800
# takes three times as long, and adds only people who are too small to be told apart.
SHORT_SIDE, LONG_SIDE = 448, 1344
# Both sides are made multiples of this, which every kind of backbone takes.
STRIDE = 16
# The least confidence of a person. DETR's is a softmax, which gives even a traffic cone 0.7.
THRESHOLD, DETR_THRESHOLD = 0.5, 0.8
# The most people in one picture. Those that the detector is surest of are kept.
MAX_PEOPLE = 50


class Detector:
    """It has an encoder's methods for pictures, so that the same code decodes files for both."""

    def __init__(self, name: str, cache: Path) -> None:
        self.checkpoint = locate(name, cache)
        # The name that loads these very weights again, and all that decides their boxes.
        self.name = pinned(self.checkpoint.name, self.checkpoint.revision)
        self.key = fingerprint([self.checkpoint.revision, RECIPE])
        config = self.checkpoint.config
        self._threshold = DETR_THRESHOLD if config.get("model_type") == "detr" else THRESHOLD
        labels = config.get("id2label") or {}
        self._person_labels = [int(label) for label, word in labels.items() if word.lower() == "person"]
        if not self._person_labels:
            raise SquareError(f'{name} has no label "person"; give --detector an object detector that has')

    @cached_property
    def batch_size(self) -> int:
        return 1 if best_device() == "cpu" else 16

    @cached_property
    def decode_side(self) -> int:
        size = self._processor.size
        return SHORT_SIDE if size.shortest_edge else max(size.height or LONG_SIDE, size.width or LONG_SIDE)

    def prepare(self, image: Image.Image) -> Any:
        if not self._processor.size.shortest_edge:  # It was trained on one fixed size.
            return self._processor(images=image, return_tensors="pt")["pixel_values"]
        scale = min(SHORT_SIDE / min(image.size), LONG_SIDE / max(image.size))
        width, height = (STRIDE * max(2, round(side * scale / STRIDE)) for side in image.size)
        image = image.resize((width, height), Image.Resampling.BILINEAR)
        return self._processor(images=image, do_resize=False, return_tensors="pt")["pixel_values"]

    def encode_images(self, prepared: Sequence[Any]) -> list[Vectors]:
        """For each picture, its people's boxes as rows of four fractions, the surest first."""
        import torch

        found = []
        # Padding pictures to one size would make each one's boxes depend on the others.
        for _, alike in groupby(prepared, lambda pixels: pixels.shape):
            with within_memory(), torch.inference_mode():
                pixels = torch.cat(list(alike)).to(best_device(), memory_format=torch.channels_last)
                outputs = self._model(pixel_values=pixels)
            found += self._processor.post_process_object_detection(outputs, threshold=self._threshold)
        return [self._people(objects) for objects in found]

    def _people(self, objects: dict[str, Any]) -> Vectors:
        surest_first = objects["scores"].argsort(descending=True).tolist()
        labels = objects["labels"].tolist()
        people = [number for number in surest_first if labels[number] in self._person_labels]
        return objects["boxes"].cpu().numpy()[people[:MAX_PEOPLE]]

    @cached_property
    def _processor(self) -> Any:
        from transformers import AutoImageProcessor

        processor = self.checkpoint.load(AutoImageProcessor)
        if not hasattr(processor, "post_process_object_detection"):
            raise SquareError(f"{self.checkpoint.name} is no object detector; choose another with --detector")
        return processor

    @cached_property
    def _model(self) -> Any:
        import torch
        from transformers import AutoModelForObjectDetection

        model = self.checkpoint.load(AutoModelForObjectDetection, dtype=torch.float32).eval()
        fold_batch_norms(model)
        with within_memory():
            # Convolutions are a fifth quicker with each pixel's channels side by side.
            return model.to(best_device(), memory_format=torch.channels_last)


def fold_batch_norms(model: Any) -> None:
    """Moves each frozen batch norm into the convolution before it, which saves a pass over the features."""
    import torch
    from torch.nn.utils.fusion import fuse_conv_bn_weights

    for module in list(model.modules()):
        for (_, convolution), (name, norm) in pairwise(list(module.named_children())):
            # Each model of transformers has a class of its own for these.
            if isinstance(convolution, torch.nn.Conv2d) and type(norm).__name__.endswith("FrozenBatchNorm2d"):
                statistics = norm.running_mean, norm.running_var, 1e-5, norm.weight, norm.bias
                folded = fuse_conv_bn_weights(convolution.weight, convolution.bias, *statistics)
                convolution.weight, convolution.bias = folded
                setattr(module, name, torch.nn.Identity())
