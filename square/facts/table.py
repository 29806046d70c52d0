"""The facts of many photos, as one array with a row for each."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from square.facts.dates import Precision
from square.facts.reader import Photo

# The width is UNREAD until the header has been read, and 0 if it could not be read.
UNREAD, UNRATED = -1, -9
SEPARATOR = "; "
# Each field's type, and its value for a photo that does not say.
_FIELDS: dict[str, tuple[str, object]] = {
    "taken": ("M8[s]", np.datetime64("NaT")),
    "precision": ("i1", Precision.TIME),
    "taken_from": ("S24", b""),
    "camera": ("S48", b""),
    "rating": ("i1", UNRATED),
    # They are None until they have been read, which earlier releases did not do.
    "keywords": ("O", None),
    "latitude": ("f8", np.nan),
    "longitude": ("f8", np.nan),
    "width": ("i4", UNREAD),
    "height": ("i4", 0),
    # A video's seconds. They are known only once its frames have been read.
    "duration": ("f8", np.nan),
}
DTYPE = np.dtype([(name, kind) for name, (kind, _) in _FIELDS.items()])
# What a filter may name.
COLUMNS = (*(name for name in _FIELDS if name != "precision"), "folder")
PLACE_COLUMNS = ("latitude", "longitude")

Facts = NDArray[np.void]


def unread(count: int) -> Facts:
    blank = np.array([tuple(value for _, value in _FIELDS.values())], DTYPE)
    return blank.repeat(count)


def completed(facts: Facts) -> Facts:
    """These facts with every field, where they have only some."""
    if facts.dtype == DTYPE:
        return facts
    whole = unread(len(facts))
    for name in facts.dtype.names or ():
        whole[name] = facts[name]
    return whole


def as_arrays(facts: Facts) -> dict[str, NDArray[Any]]:
    """For an .npz file, which could hold texts of any length only as pickles."""
    fixed = [name for name in _FIELDS if name not in ("keywords", "duration")]
    keywords = "\0".join(text or "" for text in facts["keywords"].tolist())
    return {
        "facts": facts[fixed].astype([(name, DTYPE[name]) for name in fixed]),
        "keywords": np.frombuffer(keywords.encode(), np.uint8),
    }


def from_arrays(arrays: Mapping[str, NDArray[Any]]) -> Facts:
    """Earlier formats have fewer facts, or none."""
    facts = completed(arrays.get("facts", unread(0)))
    if "keywords" in arrays and len(facts):
        facts["keywords"] = np.array(arrays["keywords"].tobytes().decode().split("\0"), object)
    return facts


def as_row(photo: Photo) -> np.void:
    row = unread(1)[0]
    if photo.taken:
        row["taken"], row["precision"], row["taken_from"] = photo.taken
    if photo.rating is not None:
        row["rating"] = photo.rating
    if photo.place:
        row["latitude"], row["longitude"] = photo.place
    row["camera"] = photo.camera.encode()
    row["keywords"] = SEPARATOR.join(photo.keywords)
    row["width"], row["height"] = photo.size
    return row


def shutter_time(row: np.void) -> np.datetime64:
    """NaT unless the photo itself tells the second. Edits, scans and uploads come seconds apart too."""
    is_own = row["taken_from"] in (b"EXIF", b"XMP", b"CRW", b"")  # Earlier releases stored no source.
    return row["taken"] if is_own and row["precision"] == Precision.TIME else np.datetime64("NaT")


def as_dict(row: np.void) -> dict[str, Any]:
    """The facts that the photo has, as plain values."""
    values: dict[str, Any] = {}
    if not np.isnat(row["taken"]):
        values["taken"] = str(row["taken"])
    if row["taken_from"]:
        values["taken_from"] = row["taken_from"].decode()
    if row["precision"] != Precision.TIME:
        values["precision"] = Precision(row["precision"]).name.lower()
    if camera := row["camera"].decode(errors="ignore"):
        values["camera"] = camera
    if row["rating"] != UNRATED:
        values["rating"] = int(row["rating"])
    if row["keywords"]:
        values["keywords"] = row["keywords"].split(SEPARATOR)
    if row["width"] > 0:
        values.update(width=int(row["width"]), height=int(row["height"]))
    for name in (*PLACE_COLUMNS, "duration"):
        if not np.isnan(row[name]):
            values[name] = round(float(row[name]), 7)
    return values
