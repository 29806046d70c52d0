"""Reads a TOML file that a user wrote, and names its first mistake in one line."""

import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from square.errors import SquareError
from square.system.files import check_format, read_text


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


T = TypeVar("T")
# In the file, one value may stand for a list of one.
OneOrMore = Annotated[list[T], BeforeValidator(_as_list)]


class Strict(BaseModel):
    """A table in which a misspelt key is an error, and is never ignored."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, table: Any) -> Any:
        for key in table if isinstance(table, dict) else ():
            if key not in cls.model_fields:
                meant = get_close_matches(key.lower(), cls.model_fields, 1)
                advice = (
                    f"did you mean {meant[0]}?" if meant else f"choose from {', '.join(cls.model_fields)}"
                )
                raise ValueError(f"there is no key {key[:80]!r} here; {advice}")
        return table


Model = TypeVar("Model", bound=Strict)


def read_toml(path: Path, model: type[Model], newest_format: int) -> Model:
    try:
        table = tomllib.loads(read_text(path))
        if isinstance(table.get("format"), int):
            check_format(path, table["format"], newest_format)
        return model.model_validate(table)
    except tomllib.TOMLDecodeError as error:
        fix = "text goes in straight quotes, and text with a backslash in single ones"
        raise SquareError(f"{path} is not valid TOML: {error}; {fix}") from None
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(part for part in first["loc"] if isinstance(part, str))
        problem = "Input should be a table" if first["type"] == "model_type" else first["msg"]
        raise SquareError(f"{path}{key and ', '}{key}: {problem.removeprefix('Value error, ')}") from None
