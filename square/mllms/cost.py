"""Estimates of what requests cost, before any is sent."""

from dataclasses import dataclass
from math import ceil

from square.mllms.base import Request
from square.system.progress import plural

# Providers count differently. These are near Qwen's and Claude's rules.
CHARACTERS_A_TOKEN = 4
PATCH = 28


@dataclass(frozen=True)
class Cost:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    @staticmethod
    def of(request: Request) -> "Cost":
        sizes = [
            len(part) / CHARACTERS_A_TOKEN
            if isinstance(part, str)
            else ceil(part.width / PATCH) * ceil(part.height / PATCH)
            for part in request.parts
        ]
        # A request's own limit is about twice what its answer needs.
        return Cost(1, ceil(sum(sizes)), request.max_tokens // 2 if request.operation == "generate" else 0)

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(*(one + two for one, two in zip(vars(self).values(), vars(other).values(), strict=True)))

    def __mul__(self, times: int) -> "Cost":
        return Cost(*(times * value for value in vars(self).values()))

    def __str__(self) -> str:
        tokens = f", with about {self.input_tokens:,} tokens in and {self.output_tokens:,} out"
        return f"{plural(self.calls, 'call')} to make" + (tokens if self.calls else "")
