"""Estimates of what requests cost, before any is sent."""

from dataclasses import astuple, dataclass
from math import ceil
from operator import add

from square.mllms.base import Operation, Request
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
        characters = sum(len(part) for part in request.parts if isinstance(part, str))
        patches = sum(ceil(image.width / PATCH) * ceil(image.height / PATCH) for image in request.images)
        # A request's own limit is about twice what its answer needs.
        output_tokens = request.max_tokens // 2 if request.operation == Operation.GENERATE else 0
        return Cost(1, ceil(characters / CHARACTERS_A_TOKEN) + patches, output_tokens)

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(*map(add, astuple(self), astuple(other)))

    def __mul__(self, times: int) -> "Cost":
        return Cost(times * self.calls, times * self.input_tokens, times * self.output_tokens)

    def __str__(self) -> str:
        tokens = f", with about {self.input_tokens:,} tokens in and {self.output_tokens:,} out"
        return f"{plural(self.calls, 'call')} to make" + (tokens if self.calls else "")
