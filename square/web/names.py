"""Turns file names, whatever bytes they are made of, into ids that JSON and HTML can hold, and back."""

import os
import re
from urllib.parse import quote, unquote

from square.system.progress import readable

__all__ = ["id_of", "name_of", "readable"]


def id_of(name: str) -> str:
    """Percent-encodes `%`, bytes that are not UTF-8, and the colon of `upload:`, which marks an upload."""
    return re.sub("[%\udc80-\udcff]|(?<=^upload):", lambda match: quote(os.fsencode(match[0])), name)


def name_of(picture_id: str) -> str:
    return unquote(picture_id, errors="surrogateescape")
