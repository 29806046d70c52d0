"""`square.aliases`, with which a module found the names that had left it."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from square._compat.tables import MOVED

__all__ = ["MOVED", "install", "moved_from"]


def moved_from(module: str) -> Callable[[str], Any]:
    return partial(getattr, import_module(module))


def install() -> None:
    """Importing square has done it."""
