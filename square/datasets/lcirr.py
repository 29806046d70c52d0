"""L-CIRR: CIRR's images and protocol, with texts of several sentences."""

from dataclasses import replace
from pathlib import Path

from square.datasets.base import Source
from square.datasets.benchmark import Annotations, find
from square.datasets.cirr import CIRR, read_pairs


def load(root: Path, source: Source) -> Annotations:
    hub, authors = f"L_cirr_{source.split}.json", f"lcirr_{source.split}.json"
    captions = find(root, f"data/{hub}", hub, authors, f"L-CIRR/data/{hub}", f"L-CIRR/{authors}")
    return read_pairs(
        captions, captions.parent if (captions.parent / "image_splits").is_dir() else root, source
    )


LCIRR = replace(
    CIRR,
    load=load,
    splits=("val", "train"),
    official={("val", "all"): (4181, 2297), ("train", "all"): (28225, None)},
    variants={},
)
