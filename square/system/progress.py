"""Notes and progress bars. Both go to stderr, and are silent until the `square` logger allows INFO."""

import logging
import re
import sys
from collections.abc import Callable
from typing import Any

log = logging.getLogger("square")

# Is told how many files, frames or regions of the current step are done, and how many there are.
OnProgress = Callable[[int, int], None]


def bar(description: str, total: int | None, unit: str) -> Any:
    """A tqdm bar that appears only once the work has proved slow."""
    from tqdm import tqdm

    terminal = sys.stderr.isatty()
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        delay=1 if terminal else 5,
        mininterval=0.2 if terminal else 15,
        maxinterval=60,
        leave=not terminal,
        disable=not log.isEnabledFor(logging.INFO),
    )


def printable(text: object) -> str:
    """Text with control characters and undecodable bytes escaped, so that it is safe in a terminal."""
    return "".join(c if c.isprintable() else _escape(c) for c in str(text))


def readable(name: object) -> str:
    """A file's name with its undecodable bytes escaped, for JSON and HTML."""
    return re.sub("[\udc80-\udcff]", lambda match: _escape(match[0]), str(name))


def _escape(char: str) -> str:
    if "\udc80" <= char <= "\udcff":
        return f"\\x{ord(char) - 0xDC00:02x}"
    return char.encode("unicode_escape").decode()


def plural(count: int, noun: str, many: str = "") -> str:
    many = many or noun + "s"
    return f"{count:,} {noun if count == 1 else many}"
