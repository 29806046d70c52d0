"""What every reader of a model's text needs: the text without its thoughts, and the JSON in it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

# How families open and close their reasoning.
THOUGHTS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<reasoning>": "</reasoning>",
    "<analysis>": "</analysis>",
    "<scratchpad>": "</scratchpad>",
    "<THINK>": "</THINK>",
    "<seed:think>": "</seed:think>",
    "◁think▷": "◁/think▷",
    "[THINK]": "[/THINK]",
    "<|channel>": "<channel|>",
    "<|channel|>analysis": "<|channel|>final<|message|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<unused94>": "<unused95>",
}
# What some families put around the answer itself.
_WRAPPER = re.compile(r"</?answer>|<\|(?:(?:begin|end)_of_(?:box|solution)|(?:START|END)_RESPONSE|return)\|>")
# Where an object or an array starts. Braces with no colon in them, as in \boxed{3, 1}, are no object.
_START = {"{": re.compile(r"\{(?=[^{}]*[:：])"), "[": re.compile(r"\[")}
_END = {"{": "}", "[": "]"}
_STRING_OR_BRACKET = re.compile(r'\\.|"(?:[^"\\\n]|\\.)*"|[][{}]')
# A string that was cut off runs on into this mark.
_CUT = "\u241e"
_SENTENCE_END = re.compile(r"[.!?]\s|\n")
_CORRECTION = re.compile(r"\b(?:final|corrected|correction|revised)\b", re.IGNORECASE)


def without_thoughts(text: str) -> str | None:
    """The answer alone, or None if the model's reasoning never ends."""
    if is_only_json(text):
        return text.strip()  # A marker in one of its strings is the user's own text.
    for opening, closing in THOUGHTS.items():
        *thoughts, answer = text.split(closing)
        if opening in answer:
            return None
        if thoughts and not answer.strip() and opening in thoughts[-1]:
            answer = thoughts[-1].partition(opening)[0]  # It answered first, and reasoned afterwards.
        text = answer
    return _WRAPPER.sub("", text).strip()


def is_only_json(text: str) -> bool:
    try:
        return isinstance(json.loads(without_fence(text)), dict | list)
    except (ValueError, RecursionError):
        return False


def without_fence(text: str) -> str:
    """The text without a Markdown code fence around it."""
    return re.sub(r"^```(?:json|\w+(?=\r?\n))?|```$", "", text.strip()).strip()


@dataclass(frozen=True)
class Json:
    """An object or an array, and its place in the text."""

    value: Any
    start: int
    end: int
    is_closed: bool

    def fields(self) -> dict[str, Any]:
        return _whole_fields(self.value)

    def fields_with(self, *names: str) -> dict[str, Any]:
        """The fields of the object that has any of these names: this one, or one inside it."""
        waiting = [self.value]
        for value in waiting:
            fields = _whole_fields(value)
            if fields.keys() & set(names):
                return fields
            if isinstance(value, dict | list):
                waiting += value.values() if isinstance(value, dict) else value
        return {}


def _whole_fields(value: Any) -> dict[str, Any]:
    """An object's fields by their `field_name`, without one that was cut off."""
    if not isinstance(value, dict):
        return {}
    return {field_name(name): inner for name, inner in value.items() if _CUT not in str(inner)}


def find_json(text: str, bracket: str = "{") -> Iterator[Json]:
    """Each outermost object, or with "[" each array. They are repaired one by one, since the library would
    read the prose between them as more JSON, and keep only the last of two that look alike."""
    from json_repair import loads

    position = 0
    while found := _START[bracket].search(text, position):
        end = _closing_position(text, found.start())
        position = end or len(text)
        try:
            value = loads(text[found.start() : position] + ("" if end else _CUT))
        except (ValueError, RecursionError):
            value = None
        yield Json(value, found.start(), position, is_closed=end is not None)


def _closing_position(text: str, start: int) -> int | None:
    opening, depth = text[start], 0
    for token in _STRING_OR_BRACKET.finditer(text, start):
        if token[0] == opening:
            depth += 1
        elif token[0] == _END[opening]:
            depth -= 1
            if depth == 0:
                return token.end()
    return None


def field_name(label: object) -> str:
    """A label such as "**Reference caption**" as `reference_caption`."""
    return "_".join(re.findall("[a-z0-9]+", str(label).lower()))


def lead_in(text: str, position: int) -> str:
    """The words that introduce what starts here: its sentence so far, or the heading on the line above."""
    before = text[max(0, position - 200) : position]
    sentence = _SENTENCE_END.split(before)[-1]
    if re.search(r"[^\W\d]", sentence):
        return sentence
    lines = [line.strip() for line in before.split("\n")[:-1] if re.search(r"\w", line) and "```" not in line]
    is_heading = lines and re.search(r"^#|^\*\*.*\*\*$|:\W*$", lines[-1])
    return _SENTENCE_END.split(lines[-1])[-1] if is_heading else ""


def is_correction(text: str, position: int) -> bool:
    """Whether the model says that what starts here, as after "Final answer:", replaces what came before."""
    return bool(_CORRECTION.search(lead_in(text, position)))


def object_schema(**fields: dict[str, Any]) -> dict[str, Any]:
    """The JSON schema of an object with exactly these fields, in the form that strict servers demand."""
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
