"""The fusion for a small MLLM's descriptions."""

from dataclasses import dataclass
from typing import ClassVar

from square.sqaf.default import Default


@dataclass(frozen=True)
class Described(Default):
    name: ClassVar[str] = "described"
