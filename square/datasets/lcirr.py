"""L-CIRR: CIRR's images and protocol, with texts of several sentences."""

from dataclasses import replace
from pathlib import Path

from square.datasets.base import Source
from square.datasets.benchmark import Annotations
from square.datasets.cirr import CIRR, read_pairs
from square.datasets.reading import find_file


def load(root: Path, source: Source) -> Annotations:
    # The Hugging Face hub and the authors' repository name the file differently.
    hub, authors = f"L_cirr_{source.split}.json", f"lcirr_{source.split}.json"
    captions = find_file(root, f"data/{hub}", hub, authors, f"L-CIRR/data/{hub}", f"L-CIRR/{authors}")
    cirr_root = captions.parent if (captions.parent / "image_splits").is_dir() else root
    return read_pairs(captions, cirr_root, source)


LCIRR = replace(
    CIRR,
    load=load,
    splits=("val", "train"),
    official={("val", "all"): (4181, 2297), ("train", "all"): (28225, None)},
    variants={},
)
