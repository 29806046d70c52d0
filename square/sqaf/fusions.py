"""Fusions by name."""

from dataclasses import fields
from typing import Any

from square.errors import SquareError
from square.sqaf.baselines import CaptionOnly, ImageOnly, Product, Slerp, TextOnly
from square.sqaf.default import Default
from square.sqaf.evidence import Fusion
from square.sqaf.linear import Published, Sqaf, Sum

# Each is a frozen dataclass with a `name` and a `version`. Its fields are its settings.
FUSIONS: dict[str, Any] = {
    Default.name: Default,
    Sum.name: Sum,
    Sqaf.name: Sqaf,
    ImageOnly.name: ImageOnly,
    TextOnly.name: TextOnly,
    CaptionOnly.name: CaptionOnly,
    Product.name: Product,
    Slerp.name: Slerp,
}


def make_fusion(name: str | None, alpha: float | None = None, beta: float | None = None) -> Fusion:
    """Whatever is None takes its default."""
    name = Default.name if name is None else name
    if name not in FUSIONS:
        raise SquareError(
            f"unknown fusion {name}; choose from {', '.join(FUSIONS)}, "
            "or give your own: FILE.py:NAME in a command, or the function itself in Python"
        )
    weights = {"alpha": alpha, "beta": beta}
    given: dict[str, Any] = {key: value for key, value in weights.items() if value is not None}
    for key in given:
        takers = [other for other, kind in FUSIONS.items() if key in {field.name for field in fields(kind)}]
        if name not in takers:
            raise SquareError(f"the {name} fusion has no {key}; it belongs to --fusion {' or '.join(takers)}")
    return FUSIONS[name](**given)


def ignores_captions(name: str) -> bool:
    kind = FUSIONS.get(name, object)
    return issubclass(kind, Published) and not kind.reads_captions
