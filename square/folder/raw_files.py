"""A camera may save one photo as both a RAW file and a JPEG or HEIC. That picture then stands for both."""

from collections import defaultdict

import numpy as np

from square.facts.dates import Precision
from square.facts.table import UNRATED, Facts
from square.folder.manifest import DAMAGED, PAIRED_RAW, PENDING, Manifest
from square.folder.scan import DEVELOPED
from square.gallery.exact import Positions
from square.pictures import raw

# A camera may write the two files in different seconds.
MAX_GAP = np.timedelta64(2, "s")


def mark_paired_raws(manifest: Manifest) -> None:
    """Sets the rows of the RAW files that a picture stands for. One that has lost it is pending again."""
    manifest.rows[manifest.rows == PAIRED_RAW] = PENDING
    raws, _ = _pairs(manifest)
    manifest.rows[raws] = PAIRED_RAW


def shared_facts(manifest: Manifest) -> Facts:
    """The manifest's facts. A picture with no stars, keywords or place has those of its RAW file."""
    if not (manifest.rows == PAIRED_RAW).any():
        return manifest.facts
    raws, pictures = _pairs(manifest)
    facts = manifest.facts.copy()
    # Cameras write a rating of 0 into every file.
    is_blank = {
        "rating": np.isin(facts["rating"][pictures], (UNRATED, 0)) & (facts["rating"][raws] != UNRATED),
        "keywords": facts["keywords"][pictures] == "",
        "latitude": np.isnan(facts["latitude"][pictures]),
        "longitude": np.isnan(facts["longitude"][pictures]),
    }
    for name, blank in is_blank.items():
        facts[name][pictures[blank]] = facts[name][raws[blank]]
    return facts


def _pairs(manifest: Manifest) -> tuple[Positions, Positions]:
    """The positions of RAW files, and of the pictures that have their name, moment and camera."""
    raws, pictures = _namesakes(manifest.names)
    taken, precision, cameras = (manifest.facts[name] for name in ("taken", "precision", "camera"))
    same_moment = (abs(taken[raws] - taken[pictures]) <= MAX_GAP) & (precision[raws] == Precision.TIME)
    same_camera = np.strings.lower(cameras[raws]) == np.strings.lower(cameras[pictures])
    is_readable = (manifest.rows[raws] != DAMAGED) & (manifest.rows[pictures] != DAMAGED)
    is_pair = same_moment & same_camera & (cameras[raws] != b"") & is_readable
    return raws[is_pair], pictures[is_pair]


def _namesakes(names: list[str]) -> tuple[Positions, Positions]:
    """Each RAW file with each picture of the same name, in any letter case."""
    raws, pictures = [], defaultdict(list)
    for position, name in enumerate(names):
        folder, _, file = name.rpartition("/")
        stem, _, extension = file.lower().rpartition(".")
        stem = f"{folder}/{stem}"
        if extension in raw.EXTENSIONS:
            raws.append((position, stem, extension))
        elif extension in DEVELOPED:
            pictures[stem].append(position)
    pairs = []
    for position, stem, extension in raws:
        # Some editors call their export IMG_1.CR2.jpg.
        pairs += [(position, picture) for picture in pictures[stem] + pictures[f"{stem}.{extension}"]]
    raw_positions, picture_positions = np.array(pairs, np.intp).reshape(-1, 2).T
    return raw_positions, picture_positions
