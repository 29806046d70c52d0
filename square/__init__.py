"""Find the picture that a person means by "like this one, but..."."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from square import aliases

if TYPE_CHECKING:
    from square.assistant import Assistant as Assistant
    from square.data import Caption as Caption
    from square.data import Item as Item
    from square.data import Query as Query
    from square.datasets import Source as Source
    from square.errors import SquareError as SquareError
    from square.feeds.download import download as download
    from square.folder.hits import Hit as Hit
    from square.gallery.scoring import Scorer as Scorer
    from square.index import Index as Index
    from square.mllms import Local as Local
    from square.mllms import Server as Server
    from square.runs import Run as Run
    from square.runs import compare as compare
    from square.runs import figure as figure
    from square.runs.experiment import Experiment as Experiment
    from square.sqaf.evidence import Evidence as Evidence

# The public names. Each is imported when first used, so that the command line starts quickly.
_HOMES = {
    "Assistant": "assistant",
    "Caption": "data",
    "Evidence": "sqaf.evidence",
    "Experiment": "runs.experiment",
    "Hit": "folder.hits",
    "Index": "index",
    "Item": "data",
    "Local": "mllms",
    "Query": "data",
    "Run": "runs",
    "Scorer": "gallery.scoring",
    "Server": "mllms",
    "Source": "datasets",
    "SquareError": "errors",
    "compare": "runs",
    "download": "feeds.download",
    "figure": "runs",
}
__all__ = list(_HOMES)

aliases.install()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        return aliases.moved_from(__name__)(name)
    return getattr(import_module(f"square.{_HOMES[name]}"), name)
