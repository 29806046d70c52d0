"""The tags of a video's container, by the names that FFmpeg gives them."""

import re
from collections.abc import Mapping

from square.facts.dates import parse_date
from square.facts.source import Place, Source, as_place, camera_name

_APPLE = "com.apple.quicktime."
# ISO 6709, as in "+48.8584+002.2945/".
_POSITION = re.compile(r"([-+]\d{1,2}(?:\.\d+)?)([-+]\d{1,3}(?:\.\d+)?)")


def read_video_tags(tags: Mapping[str, str]) -> Source:
    def text(*names: str) -> str:
        return next(filter(None, map(tags.get, names)), "")

    # A phone's own tag is in local time, as photos' dates are. The usual one is in UTC, and is set again
    # whenever the video is converted.
    return Source(
        taken=parse_date(text(f"{_APPLE}creationdate"), "video"),
        digitised=parse_date(text("creation_time", "date"), "video"),
        camera=camera_name(
            text(f"{_APPLE}make", "com.android.manufacturer", "make"),
            text(f"{_APPLE}model", "com.android.model", "model"),
        ),
        place=_place(text(f"{_APPLE}location.iso6709", "location")),
    )


def _place(text: str) -> Place | None:
    found = _POSITION.match(text)
    return as_place(float(found[1]), float(found[2])) if found else None
