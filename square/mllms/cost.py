"""Estimates of what requests cost, before any is sent."""

import re
from collections.abc import Callable, Mapping
from dataclasses import astuple, dataclass
from functools import partial
from math import ceil
from operator import add
from typing import Any

from PIL.Image import Image

from square.mllms.base import Operation, Request
from square.system.progress import plural

CHARACTERS_A_TOKEN = 4
PATCH = 28

# Gives the tokens of a picture, at the detail that was asked for.
PictureRule = Callable[[Image, str | None], int]


def _patches(side: int, image: Image, detail: str | None) -> int:
    return ceil(image.width / side) * ceil(image.height / side)


def _gemini_3(image: Image, detail: str | None) -> int:
    return 1120


def _gpt_4o(image: Image, detail: str | None) -> int:
    if detail == "low":
        return 85
    scale = min(1, 2048 / max(image.size), 768 / min(image.size))
    tiles = ceil(round(image.width * scale) / 512) * ceil(round(image.height * scale) / 512)
    return 85 + 170 * tiles


def _unknown_model(image: Image, detail: str | None) -> int:
    """`detail` is OpenAI's field, so a model that is given it is taken to count as GPT-4o does."""
    return _gpt_4o(image, detail) if detail == "low" else _patches(PATCH, image, detail)


# By a pattern in the model's name. The first match is used.
PICTURE_RULES: dict[str, PictureRule] = {
    "qwen-?3": partial(_patches, 32),
    "qwen|claude": partial(_patches, PATCH),
    "gemini-?3": _gemini_3,
    "gpt-4o(?!-mini)": _gpt_4o,
    "": _unknown_model,
}


@dataclass(frozen=True)
class Cost:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    # How many fewer tokens go in by the cheapest of the providers' rules, and how many more by the dearest.
    fewer: int = 0
    more: int = 0

    @staticmethod
    def of(request: Request, identity: Mapping[str, Any] | None = None) -> "Cost":
        """`identity` is the MLLM's. Its `model` and `detail` decide how pictures are counted."""
        identity = identity or {}
        model, detail = str(identity.get("model", "")).lower(), identity.get("detail")
        by_rule = {
            pattern: sum(rule(image, detail) for image in request.images)
            for pattern, rule in PICTURE_RULES.items()
        }
        pictures = next(tokens for pattern, tokens in by_rule.items() if re.search(pattern, model))
        characters = sum(len(part) for part in request.parts if isinstance(part, str))
        # A request's own limit is about twice what its answer needs.
        output_tokens = request.max_tokens // 2 if request.operation == Operation.GENERATE else 0
        return Cost(
            1,
            ceil(characters / CHARACTERS_A_TOKEN) + pictures,
            output_tokens,
            fewer=pictures - min(by_rule.values()),
            more=max(by_rule.values()) - pictures,
        )

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(*map(add, astuple(self), astuple(other)))

    def __mul__(self, times: int) -> "Cost":
        return Cost(*(times * number for number in astuple(self)))

    def __str__(self) -> str:
        text = f"{plural(self.calls, 'call')} to make"
        if self.calls:
            text += f", with about {self.input_tokens:,} tokens in and {self.output_tokens:,} out"
        if self.fewer or self.more:
            least, most = self.input_tokens - self.fewer, self.input_tokens + self.more
            text += f" ({least:,} to {most:,} in, as providers count pictures differently)"
        return text
