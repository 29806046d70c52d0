"""The JSON file that Google Takeout puts beside each photo."""

import json
from typing import Any

from square.facts.dates import date_of_timestamp
from square.facts.sidecars import is_other_title
from square.facts.source import Place, Source, as_place


def read_takeout(data: bytes, picture: str) -> Source:
    """Any other program's JSON says nothing, and neither does that of a picture with a similar name."""
    record = json.loads(data)
    if not isinstance(record, dict) or "photoTakenTime" not in record:
        return Source()
    if is_other_title(record.get("title", ""), picture):
        return Source()
    # `creationTime` is when the photo was uploaded.
    timestamp = int(record["photoTakenTime"].get("timestamp") or 0)
    return Source(
        taken=date_of_timestamp(timestamp, "Google Takeout"),
        place=_place(record.get("geoData")) or _place(record.get("geoDataExif")),
    )


def _place(position: dict[str, Any] | None) -> Place | None:
    if not position or None in (position.get("latitude"), position.get("longitude")):
        return None
    return as_place(float(position["latitude"]), float(position["longitude"]))
