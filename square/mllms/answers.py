"""The answer cache: every MLLM answer, by a hash of all that decided it."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import diskcache
from diskcache.core import MODE_PICKLE

from square.errors import SquareError
from square.files import check_format, fingerprint
from square.mllms.base import Answer, Request

FORMAT = 1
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


def is_refusal(text: str) -> bool:
    # "I can't identify people, but: {...}" still answers.
    return bool(_REFUSAL.match(text)) and not re.search(r"[{\[]", text)


class _NoPickle(diskcache.Disk):
    """diskcache unpickles any row that says so, which would run code from a planted cache."""

    def fetch(self, mode: int, filename: str, value: Any, read: bool) -> Any:
        if mode == MODE_PICKLE:
            raise SquareError(f"the answer cache {self._directory} holds a pickle, which square never writes")
        return super().fetch(mode, filename, value, read)


class AnswerCache:
    def __init__(self, cache: Path) -> None:
        (cache / "answers").mkdir(mode=0o700, exist_ok=True)
        self._rows = diskcache.Cache(str(cache / "answers"), disk=_NoPickle, eviction_policy="none")

    def get(self, key: str) -> Answer | None:
        row = self._rows.get(key, retry=True)
        if row is None:
            return None
        record = json.loads(row)
        check_format("a cached answer", record.pop("format"), FORMAT)
        return Answer(**record)

    def put(self, key: str, answer: Answer) -> None:
        fields = {name: getattr(answer, name) for name in ("text", "score", "input_tokens", "output_tokens")}
        self._rows.set(key, json.dumps({"format": FORMAT, **fields}), retry=True)
