"""The answer cache: every MLLM answer, by a hash of all that decided it."""

import hashlib
import json
import re
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from square.errors import DamagedFile, SquareError, first_line
from square.mllms.base import Answer, Request
from square.mllms.reading import find_json, without_thoughts
from square.system.cache import plain_diskcache
from square.system.files import check_format, fingerprint

FORMAT = 1
_LEFT_AS_IT_IS = (
    "It holds paid answers, so it is left as it is. If it is damaged, restore it, mend it with sqlite3's "
    ".recover, or move the folder away"
)
_REFUSAL = re.compile(
    r"\W*(?:(?:i['’]?m|i am) (?:\w+ )?sorry|sorry,|i apologi[sz]e|unfortunately, i|as an ai"
    r"|i (?:can ?not|can['’]t|won['’]t|will not|am unable|am not able)|i['’]m (?:unable|not able))",
    re.IGNORECASE,
)


def request_key(identity: Mapping[str, Any], request: Request) -> str:
    parts = [
        part if isinstance(part, str) else [part.mode, part.size, hashlib.sha256(part.tobytes()).hexdigest()]
        for part in request.parts
    ]
    return fingerprint([dict(identity), request.operation, parts, request.max_tokens, request.prefill])


def is_usable(answer: Answer, request: Request, identity: Mapping[str, Any]) -> bool:
    """Whether the answer is whole and passes the request's check. A stored one has no mark for "cut off"."""
    if request.usable is None:
        return True
    settings = {**identity, **identity.get("extra", {})}
    limit = settings.get("max_completion_tokens") or settings.get("max_tokens")
    # More tokens than the limit means that the server does not count reasoning against it.
    reached_limit = answer.output_tokens == (limit or request.max_tokens)
    text = without_thoughts(answer.text)
    if reached_limit or text is None:
        return False
    has_open_bracket = text.count("{") > text.count("}") or text.count("[") > text.count("]")
    if has_open_bracket and not any(found.is_closed for found in find_json(text)):
        return False
    return request.usable(text)


def is_refusal(text: str) -> bool:
    # "I can't identify people, but: {...}" still answers.
    return bool(_REFUSAL.match(text)) and not re.search(r"[{\[]", text)


class AnswerCache:
    def __init__(self, cache: Path) -> None:
        self._file = cache / "answers" / "cache.db"
        try:
            self._rows = plain_diskcache(self._file.parent, eviction_policy="none")
        except DamagedFile as error:
            raise SquareError(f"{error}. {_LEFT_AS_IT_IS}") from None

    def get(self, key: str) -> Answer | None:
        with self._naming_damage():
            row = self._rows.get(key, retry=True)
            if row is None:
                return None
            record = json.loads(row)
            check_format("a cached answer", record.pop("format"), FORMAT)
            if not isinstance(record["text"], str):
                raise ValueError("an answer has no text")
            return Answer(**record)

    def put(self, key: str, answer: Answer) -> None:
        fields = {name: getattr(answer, name) for name in ("text", "score", "input_tokens", "output_tokens")}
        with self._naming_damage():
            self._rows.set(key, json.dumps({"format": FORMAT, **fields}), retry=True)

    def drop(self, key: str) -> None:
        with self._naming_damage():
            self._rows.delete(key, retry=True)

    @contextmanager
    def _naming_damage(self) -> Iterator[None]:
        """SQLite does not notice damage inside a row, which then fails in whatever reads it."""
        try:
            yield
        except (sqlite3.DatabaseError, AttributeError, KeyError, TypeError, ValueError) as error:
            raise SquareError(f"cannot use {self._file} ({first_line(error)}). {_LEFT_AS_IT_IS}") from None
