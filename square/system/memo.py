"""Caches a method's results without keeping its object alive."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar
from weakref import WeakMethod

T = TypeVar("T")


def memoized(method: Callable[..., T], size: int) -> Callable[..., T]:
    """For an object to store, and to call only from its own methods.

    A plain `lru_cache` of a bound method makes a cycle. The object, with a catalogue's database and threads,
    would then stay until Python's next full collection, which in a server may be days away.
    """
    reference: Any = WeakMethod(method)
    return lru_cache(size)(lambda *arguments: reference()(*arguments))
