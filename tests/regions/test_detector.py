import json

import numpy as np
import pytest
import torch
import transformers as t
from footage import overlap, street
from PIL import Image

from square import defaults
from square.errors import SquareError
from square.item import Item
from square.regions import detector as detection
from square.regions.detector import Detector
from square.regions.people import People

LABELS = {"id2label": {0: "kite", 1: "Person"}}
LAYERS = {"d_model": 32, "decoder_layers": 1, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32, "num_queries": 80}
RESNET = {"embedding_size": 8, "hidden_sizes": [8, 16, 24, 32], "depths": [1, 1, 1, 1]}


def detr():
    backbone = t.ResNetConfig(**RESNET, out_features=["stage4"])
    config = t.DetrConfig(backbone_config=backbone, encoder_layers=1, **LAYERS, **LABELS)
    return t.DetrForObjectDetection(config), t.DetrImageProcessor()


def rt_detr():
    backbone = t.RTDetrResNetConfig(**RESNET, out_indices=[2, 3, 4])
    widths = {"encoder_in_channels": [16, 24, 32], "encoder_hidden_dim": 32, "decoder_in_channels": [32] * 3}
    config = t.RTDetrConfig(backbone_config=backbone, **widths, **LAYERS, **LABELS)
    return t.RTDetrForObjectDetection(config), t.RTDetrImageProcessor(size={"height": 128, "width": 128})


def yolos():
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    return t.YolosForObjectDetection(t.YolosConfig(**sizes, **LABELS)), t.YolosImageProcessor()


def saved(build, folder):
    """A random detector, whose batch norms do something, and which takes many things for people."""
    torch.manual_seed(0)
    model, processor = build()
    for name, values in model.state_dict().items():
        if name.endswith(("running_mean", "running_var")):
            values += torch.rand_like(values) / 4
        elif "class_" in name and name.endswith("bias") and len(values) < 4:
            values[1] = 4.0
        elif name.endswith(("query_position_embeddings.weight", "detection_tokens")):
            values.normal_()
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize("build", [detr, rt_detr, yolos])
def test_it_finds_what_transformers_itself_finds(build, tmp_path, cache):
    name = saved(build, tmp_path / "detector")
    detector = Detector(name, cache)
    pictures = [street(("red", 0.1)), street(("blue", 0.6)), street(("green", 0.3), size=(120, 200))]
    prepared = list(map(detector.prepare, pictures))
    model = t.AutoModelForObjectDetection.from_pretrained(name).eval()
    processor = t.AutoImageProcessor.from_pretrained(name)
    for pixels, boxes in zip(prepared, detector.encode_images(prepared), strict=True):
        with torch.inference_mode():
            (objects,) = processor.post_process_object_detection(model(pixel_values=pixels), threshold=0.5)
        people = objects["boxes"][objects["labels"] == 1].numpy()
        assert len(people) > len(boxes) == detection.MAX_PEOPLE
        assert np.abs(boxes[:, None] - people).max(axis=2).min(axis=1).max() < 1e-3


def test_a_model_that_knows_no_person_is_refused_before_it_loads(tmp_path, cache):
    t.DetrConfig(backbone_config=t.ResNetConfig(), id2label={0: "table"}).save_pretrained(tmp_path / "tables")
    with pytest.raises(SquareError, match='has no label "person"'):
        Detector(str(tmp_path / "tables"), cache)


@pytest.mark.weights
def test_the_default_detector_finds_a_pedestrian_in_a_turned_photo(shared, tmp_path, cache):
    frame, box = next(iter(json.loads((shared / "sets/streets/boxes.json").read_text())["q000"].items()))
    stored = Image.open(shared / "sets/streets/images" / frame).transpose(Image.Transpose.ROTATE_90)
    exif = Image.Exif()
    exif[0x0112] = 6
    stored.save(tmp_path / "turned.jpg", exif=exif, quality=95)
    boxes = People(defaults.DETECTOR, cache).boxes(Item("", tmp_path / "turned.jpg"))
    assert 3 <= len(boxes) <= 15 and max(overlap(found, box) for found in boxes) > 0.6
