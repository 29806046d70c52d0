"""Asks an MLLM to describe the wanted image and the reference."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from square.asking import query_fields, task_prompt
from square.data import Caption, Query
from square.errors import SquareError
from square.files import read_jsonl, typed
from square.mllms.answers import is_refusal
from square.mllms.base import MLLM, Failure, Job, Request
from square.prompts import Prompts
from square.sqaf import describe

# Each style that takes one call: its prompt, and the tokens that a local model may write.
_ONE_CALL = {"plain": ("caption", 128), "detailed": ("caption_detailed", 400)}
STYLES = ("auto", "describe", *_ONE_CALL)


@dataclass(frozen=True)
class Captioner:
    prompts: Prompts
    style: str = "auto"

    def __post_init__(self) -> None:
        if self.style not in STYLES:
            raise SquareError(f"unknown caption style {self.style}; choose from {', '.join(STYLES)}")

    def suited_to(self, mllm: MLLM) -> "Captioner":
        """Resolves `auto`: a small model describes well and follows instructions badly."""
        if self.style != "auto":
            return self
        return replace(self, style="describe" if getattr(mllm, "small", False) else "detailed")

    def prompt_names(self, queries: Sequence[Query]) -> list[str]:
        if self.style == "describe":
            return list(describe.PROMPTS)
        return [_ONE_CALL[self.style][0], *map(task_prompt, queries)]

    def job(self, query: Query) -> Job[Caption] | Job[Caption | Failure]:
        if self.style == "describe":
            return describe.describe_job(query, self.prompts)
        if not query.text.strip():
            # With no change asked for, the image says all that a caption could.
            return Job([], lambda _: Caption(""))
        name, max_tokens = _ONE_CALL[self.style]
        # What to avoid stays out: a caption that names it would attract it.
        parts = self.prompts.render(name, **query_fields(replace(query, avoid=()), self.prompts))
        return Job([Request(parts, max_tokens=max_tokens)], lambda answers: parse_caption(answers[0].text))


def parse_caption(answer: str) -> Caption | Failure:
    """Reads the JSON object that the prompts ask for, what is whole of a broken one, or bare prose."""
    text = answer.rpartition("</think>")[2]
    if is_refusal(text):
        return Failure("the model refused")
    fields = {}
    for match in re.finditer(r'"(\w+)"\s*:\s*', text):
        try:
            fields[match[1]] = json.JSONDecoder(strict=False).raw_decode(text, match.end())[0]
        except json.JSONDecodeError:
            continue
    if not fields and "{" not in text:
        labelled = re.findall(
            r"^\W*(reference[ _])?(?:target )?caption\W*:\W*(.+?)[\"*\s]*$", text, re.I | re.M
        )
        fields = {"reference_caption" if reference else "caption": value for reference, value in labelled}
        fields = fields or {"caption": text.strip('"`\n ')}
    caption, reference = fields.pop("caption", None), fields.pop("reference_caption", "")
    if not isinstance(caption, str) or not re.search(r"\w", caption):
        return Failure("the answer holds no caption")
    extra = {
        name: fields[name] for name in ("reasoning", "detailed", "add", "keep", "remove") if name in fields
    }
    return Caption(" ".join(caption.split()), reference.strip() if isinstance(reference, str) else "", extra)


def caption_row(query_id: str, result: Caption | Failure) -> dict[str, Any]:
    if isinstance(result, Failure):
        return {"id": query_id, "caption": "", "error": result.reason}
    return {
        "id": query_id,
        "caption": result.caption,
        "reference_caption": result.reference_caption,
        **result.extra,
    }


def caption_from_row(row: Mapping[str, Any]) -> Caption | None:
    extra = {name: value for name, value in row.items() if name not in ("id", "caption", "reference_caption")}
    if not str(row.get("caption") or "").strip():
        return None
    return Caption(str(row["caption"]), str(row.get("reference_caption") or ""), extra)


def read_caption_rows(path: Path) -> dict[str, dict[str, Any]]:
    """A user's captions file, by query id."""
    rows: dict[str, dict[str, Any]] = {}
    for number, row in read_jsonl(path):
        if not isinstance(row.get("id"), str | int) or not isinstance(row.get("caption"), str):
            raise SquareError(f'{path}, line {number}: needs an "id" and a "caption" that is text')
        query_id = str(row["id"]).strip()
        if query_id in rows:
            raise SquareError(f"{path}, line {number}: a second caption for query {query_id}")
        texts = {k: typed(row[k]) for k in ("caption", "reference_caption") if isinstance(row.get(k), str)}
        rows[query_id] = {**row, **texts, "id": query_id}
    return rows
