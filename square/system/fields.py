"""Values in the JSON lines that users write, by hand or from a data frame."""

from typing import Any

from square.errors import SquareError


def as_text(value: Any, key: str) -> str:
    # Data frames write an empty cell as NaN, and whole numbers beside it as 7.0.
    if value is None or (isinstance(value, float) and value != value):
        return ""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise SquareError(f'"{key}" must be text, not {str(value)[:60]}')
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def as_texts(value: Any, key: str) -> list[str]:
    """One text or several, without the blank ones."""
    entries = value if isinstance(value, list | tuple | set | frozenset) else [value]
    texts = [as_text(entry, key) for entry in entries]
    return [text for text in texts if text.strip()]


def as_keep(value: Any) -> float | None:
    try:
        return float(text) if (text := as_text(value, "keep").strip()) else None
    except (ValueError, SquareError):
        raise SquareError(f'"keep" must be a number from 0 to 1, not {value!r}') from None
