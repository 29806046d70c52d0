"""Find the picture that a person means by "like this one, but..."."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from square import _compat

if TYPE_CHECKING:
    from square.assistant import Assistant as Assistant
    from square.datasets import Source as Source
    from square.ebr.candidate import Candidate as Candidate
    from square.errors import SquareError as SquareError
    from square.feeds.download import download as download
    from square.gallery.scoring import Scorer as Scorer
    from square.index import Index as Index
    from square.index.hits import Hit as Hit
    from square.item import Item as Item
    from square.mllms import Local as Local
    from square.mllms import Server as Server
    from square.papers.comparing import compare as compare
    from square.papers.comparing import figure as figure
    from square.papers.experiment import Experiment as Experiment
    from square.query import Caption as Caption
    from square.query import Query as Query
    from square.runs import Run as Run
    from square.sqaf.evidence import Evidence as Evidence

# The public names. Each is imported when first used, so that the command line starts quickly.
_HOMES = {
    "Assistant": "assistant",
    "Candidate": "ebr.candidate",
    "Caption": "query",
    "Evidence": "sqaf.evidence",
    "Experiment": "papers.experiment",
    "Hit": "index.hits",
    "Index": "index",
    "Item": "item",
    "Local": "mllms",
    "Query": "query",
    "Run": "runs",
    "Scorer": "gallery.scoring",
    "Server": "mllms",
    "Source": "datasets",
    "SquareError": "errors",
    "compare": "papers.comparing",
    "download": "feeds.download",
    "figure": "papers.comparing",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"square.{_HOMES[name]}"), name)


_compat.install()
