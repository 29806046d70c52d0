"""Reading the text files that users write, and writing files so that a kill loses nothing."""

import hashlib
import json
import os
import sys
import time
import unicodedata
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile

from square.errors import SquareError

# What numpy raises on a damaged .npz file.
NPZ_DAMAGE = (BadZipFile, EOFError, KeyError, ValueError, NotImplementedError, RuntimeError, OSError)
_STRAIGHT_QUOTES = str.maketrans("‘’“”", "''\"\"")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise SquareError(f"{path} does not exist") from None
    except UnicodeDecodeError:
        raise SquareError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def read_json(path: Path) -> Any:
    try:
        return _parsed(read_text(path))
    except json.JSONDecodeError as error:
        raise SquareError(f"{path}, line {error.lineno}: not valid JSON ({error.msg})") from None


def read_jsonl(path: Path, torn: bool = False) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each line's number and object. It skips blank lines, and with `torn` a half-written last one."""
    text = path.read_text("utf-8-sig", "replace") if torn else read_text(path)
    # Not splitlines(): a JSON string may hold U+2028.
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            record = _parsed(line)
        except json.JSONDecodeError as error:
            if torn and number == len(lines):
                return
            cause = f"not valid JSON ({error.msg}); write one JSON object on each line"
            raise SquareError(f"{path}, line {number}: {cause}") from None
        if not isinstance(record, dict):
            raise SquareError(f"{path}, line {number}: expected one JSON object on each line")
        yield number, record


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        raise
    except (RecursionError, ValueError):
        raise json.JSONDecodeError("it is nested too deeply, or a number is too long", text, 0) from None


def clean_text(text: str) -> str:
    """Normalises accents, quotes and spaces, so that texts that look the same get the same tokens."""
    return " ".join(unicodedata.normalize("NFC", text).translate(_STRAIGHT_QUOTES).split())


def encodable(text: str) -> str:
    """Replaces lone surrogates, from undecodable bytes or from JSON, which UTF-8 and tokenizers reject."""
    return text.encode(errors="replace").decode()


def json_line(record: Any) -> bytes:
    # backslashreplace turns the surrogates of an undecodable file name into their JSON escapes.
    return (json.dumps(record, ensure_ascii=False) + "\n").encode("utf-8", "backslashreplace")


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def _replace(source: Path, target: Path) -> None:
    # Windows refuses while a reader or a virus scanner has the target open.
    pauses = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2) if sys.platform == "win32" else ()
    for pause in pauses:
        with suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(pause)
    os.replace(source, target)


@contextmanager
def locked(path: Path, busy: Callable[[], None]) -> Iterator[None]:
    """Holds a lock that a kill releases. If another holds it, calls `busy`, which may raise, then waits."""
    from filelock import FileLock, Timeout

    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        busy()
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as file:
        file.write(json.dumps(value, indent=2).encode() + b"\n")


def fingerprint(value: Any) -> str:
    """A stable 128-bit hash of a JSON value, in hex."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def check_format(what: object, found: object, known: int) -> None:
    if not isinstance(found, int) or not 1 <= found <= known:
        raise SquareError(f"{what} has format {found}, and this square reads up to {known}; upgrade square")
