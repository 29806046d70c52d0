"""Reads the names of metrics, such as "R@50, nDCG@10", and says which a data set can be scored on."""

import re
from collections.abc import Iterable, Sequence

from square.datasets.base import Protocol
from square.errors import SquareError

# A text of names with commas between them, or a list of such texts.
Metrics = str | Iterable[str] | None

WITH_CUT_OFF = ("R", "P", "mAP", "nDCG", "MRR", "Rsubset")
WITHOUT_CUT_OFF = ("mAP", "nDCG", "MRR", "mINP", "Avg")


def parse_metrics(given: Metrics) -> list[str]:
    """The names in their usual spelling, each once."""
    text = given if isinstance(given, str) else ",".join(given or ())
    names = [name.strip() for name in text.split(",")]
    return list(dict.fromkeys(_usual_spelling(name) for name in names if name))


def _usual_spelling(name: str) -> str:
    if match := re.fullmatch(r"([a-z]+)(?:\s*@\s*0*([1-9][0-9]{0,8}))?", name.lower()):
        typed, cut = match.groups()
        for kind in WITH_CUT_OFF if cut else WITHOUT_CUT_OFF:
            if kind.lower() == typed:
                return f"{kind}@{cut}" if cut else kind
    raise SquareError(
        f"there is no metric {name!r}; choose R@K, P@K, mAP@K, nDCG@K or MRR, with a K of 1 or more, "
        "and put commas between them"
    )


def cut_off(metric: str) -> int | None:
    _, _, cut = metric.partition("@")
    return int(cut) if cut else None


def applicable(protocol: Protocol, metrics: Iterable[str]) -> list[str]:
    """Only some benchmarks have subsets or an average."""
    has_subsets = any(name.startswith("Rsubset") for name in protocol.metrics)
    available = {"Rsubset": has_subsets, "Avg": bool(protocol.summary)}
    return [name for name in metrics if available.get(name.partition("@")[0], True)]


def require_applicable(protocols: Sequence[Protocol], metrics: Iterable[str]) -> None:
    for name in metrics:
        if not any(applicable(protocol, [name]) for protocol in protocols):
            raise SquareError(f"there is no metric {name!r} here; only a benchmark that defines it has it")


def require_depth(metrics: Iterable[str], depth: int, fix: str = "") -> None:
    """`depth` is how many results a run keeps of a gallery that holds more."""
    for name in metrics:
        if (cut_off(name) or 0) > depth:
            raise SquareError(
                f"{name} goes deeper than the {depth} results that the run keeps for each query; "
                f"choose a cut-off of at most {depth}{fix}"
            )
