"""Requests out to OpenAI's batch JSONL files, and answers back into the cache."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from math import inf
from pathlib import Path
from typing import Any

from more_itertools import peekable

from square.errors import SquareError
from square.mllms.answers import AnswerCache
from square.mllms.base import Answer, Request, Severity
from square.mllms.chat import Server, read_completion
from square.mllms.cost import Cost
from square.mllms.faults import error_message
from square.system.files import json_line, read_jsonl, replacing

MAX_REQUESTS = 50_000
MAX_BYTES = 200_000_000


def export_batch(
    requests: Iterable[tuple[str, Request]], server: Server, path: Path, max_tokens: int | None = None
) -> dict[Path, int]:
    """Writes `path`, then `NAME.2.jsonl` and so on past the limits. Returns each file's line count."""

    def line_and_tokens(key: str, request: Request) -> tuple[bytes, int]:
        # A provider that refused the schema would fail the whole batch, and say so a day later.
        body = server.body(replace(request, schema=None), "max_completion_tokens")
        record = {"custom_id": key, "method": "POST", "url": "/v1/chat/completions", "body": body}
        return json_line(record), Cost.of(request, server.identity).input_tokens

    lines = peekable(line_and_tokens(key, request) for key, request in requests)
    written: dict[Path, int] = {}
    while lines or not written:
        part = _numbered(path, len(written) + 1)
        check_replaceable(part)
        count = tokens = 0
        with replacing(part) as file:
            while lines and count < MAX_REQUESTS:
                data, cost = lines.peek()
                if max_tokens and cost > max_tokens:
                    raise SquareError(f"one request takes about {cost:,} tokens; raise --batch-tokens")
                too_large = file.tell() + len(data) > MAX_BYTES or tokens + cost > (max_tokens or inf)
                if too_large and count:
                    break
                file.write(data)
                next(lines)
                count, tokens = count + 1, tokens + cost
        written[part] = count
    # Files that are left over from a larger export would be sent and paid for again.
    number = len(written) + 1
    while _numbered(path, number).exists() and _is_export(_numbered(path, number)):
        _numbered(path, number).unlink()
        number += 1
    return written


def check_replaceable(path: Path) -> None:
    if path.exists() and not _is_export(path):
        raise SquareError(f"{path} exists and is not an earlier export; name another file")


def _is_export(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(re.match(rb'\{"custom_id": "[0-9a-f]{32}", "method"|$', file.read(64)))


def _numbered(path: Path, number: int) -> Path:
    return path.with_suffix(f".{number}{path.suffix}") if number > 1 else path


@dataclass
class Imported:
    answers: int = 0
    errors: list[str] = field(default_factory=list)
    # The key of every answer that was read.
    keys: set[str] = field(default_factory=set)
    # What did not go into the cache, by its key: an error, or a second answer to the same request.
    uncached: dict[str, Answer] = field(default_factory=dict)


def import_batch(paths: Sequence[Path], cache: AnswerCache) -> Imported:
    """Caches every good answer under its `custom_id`, which fits only the request that it came from."""
    imported = Imported()
    for path in paths:
        for number, line in read_jsonl(path):
            key = str(line.get("custom_id"))
            if not re.fullmatch("[0-9a-f]{32}", key):
                raise SquareError(f"{path}, line {number}: its custom_id is not one that square exported")
            if "response" not in line and "error" not in line:
                raise SquareError(f"{path}, line {number}: no response here; import the batch's output file")
            answer = _read_answer(line)
            if answer.error:
                imported.errors.append(answer.error)
                imported.uncached.setdefault(key, Answer(error=answer.error, severity=Severity.QUERY))
                continue
            # An answer that a run may already have used is never replaced.
            stored = cache.get(key)
            if stored is None:
                cache.put(key, answer)
            elif stored.text != answer.text:
                imported.uncached[key] = answer
            imported.keys.add(key)
            imported.answers += 1
    return imported


def _read_answer(line: dict[str, Any]) -> Answer:
    response = line.get("response")
    if line.get("error") or not isinstance(response, dict):
        return Answer(error=error_message(line.get("error") or "no response"))
    if response.get("status_code", 200) != 200:
        return Answer(error=error_message(response.get("body")))
    return read_completion(response.get("body"))
