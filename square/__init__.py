"""Find the picture that a person means by "like this one, but..."."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from square.assistant import Assistant
    from square.datasets import Source
    from square.errors import SquareError
    from square.index import Hit, Index
    from square.mllms import Server
    from square.runs import Run
    from square.scoring import Scorer
    from square.sqaf.evidence import Evidence

__all__ = ["Assistant", "Evidence", "Hit", "Index", "Run", "Scorer", "Server", "Source", "SquareError"]

# Imported when first used, so that the command line starts quickly.
_HOMES = {
    "Assistant": "assistant",
    "Evidence": "sqaf.evidence",
    "Hit": "index",
    "Index": "index",
    "Run": "runs",
    "Scorer": "scoring",
    "Server": "mllms",
    "Source": "datasets",
    "SquareError": "errors",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'square' has no attribute {name!r}")
    return getattr(import_module(f"square.{_HOMES[name]}"), name)
