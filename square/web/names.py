"""File names as JSON and HTML can hold them, whatever bytes they are made of."""

import os
import re
from urllib.parse import quote, unquote

from square.system.progress import readable

__all__ = ["id_of", "name_of", "readable"]


def id_of(name: str) -> str:
    """The name itself, with percent signs for bytes that are not UTF-8. It never looks like an upload's."""
    return re.sub("[%\udc80-\udcff]|(?<=^upload):", lambda match: quote(os.fsencode(match[0])), name)


def name_of(picture_id: str) -> str:
    return unquote(picture_id, errors="surrogateescape")
