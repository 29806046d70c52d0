"""The API's requests. A query's fields come from their one declaration, with the server's limits on sizes."""

import json
from typing import Annotated, Any

from fastapi import UploadFile
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SkipValidation,
    create_model,
    field_validator,
)

from square import query
from square.parsing import advice_for_unknown
from square.query import Kind

MAX_TEXT = 2_000
MAX_AVOID_TEXT = 200
MAX_EXTRA = 8_000
MAX_EXTRA_TEXTS = 200
MAX_EXCLUDED = 1_000
MAX_TOP = 200
MAX_OFFSET = 2_000
MAX_BATCH, MAX_BATCH_RESULTS = 1_000, 20_000

Text = Annotated[str, Field(max_length=MAX_TEXT)]
Id = Annotated[str, Field(max_length=4096, coerce_numbers_to_str=True)]


def small_enough(extra: dict[str, Any]) -> bool:
    """A fusion may encode each of a caption's further texts."""
    text = json.dumps(extra, ensure_ascii=False)
    return len(text) <= MAX_EXTRA and text.count('"') <= 2 * MAX_EXTRA_TEXTS


class Written(BaseModel):
    """What an MLLM wrote about a query, or a person in its place."""

    caption: Text = Field(description="The wanted picture, in words.")
    reference_caption: Text = Field(default="", description="The reference, in words.")
    extra: dict[str, Any] = Field(default={}, description="Further fields of the model's answer.")

    @field_validator("extra")
    @classmethod
    def _bounded(cls, extra: dict[str, Any]) -> dict[str, Any]:
        if not small_enough(extra):
            raise ValueError(f"may hold at most {MAX_EXTRA_TEXTS} texts and {MAX_EXTRA} characters")
        return extra


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | None) else [value]


def _as_written(value: Any) -> Any:
    if isinstance(value, str):
        return {"caption": value}
    return {"caption": ""} if value is False else value


# The type of each kind of field that holds a list, which may also be given as one entry.
_ENTRY_TYPES: dict[Kind, Any] = {
    Kind.TEXTS: Annotated[str, Field(max_length=MAX_AVOID_TEXT)],
    Kind.IDS: Id,
    Kind.PICTURES: Id,
}
_TYPES: dict[Kind, Any] = {
    Kind.TEXT: Text,
    Kind.VERBATIM: Text,
    Kind.TASK: Text,
    Kind.FRACTION: Annotated[float, Field(ge=0, le=1)],
    Kind.SWITCH: bool,
    Kind.PICTURES_BY_RESPECT: dict[str, Id] | list[Text] | Text,
    Kind.BOXES: list[float] | list[list[float] | Text | None] | Text,
    Kind.TIMES: float | Text | list[float | Text],
    Kind.CAPTION: Annotated[Written, BeforeValidator(_as_written, json_schema_input_type=Written | str)],
}


def _definition(field: query.Field, description: str) -> tuple[Any, Any]:
    if field.kind not in _ENTRY_TYPES:
        return _TYPES[field.kind] | None, Field(default=None, description=description)
    entry = _ENTRY_TYPES[field.kind]
    entries = Annotated[list[entry] | None, BeforeValidator(_as_list)]  # type: ignore[valid-type]
    return entries, Field(default=None, max_length=field.limit or MAX_EXCLUDED, description=description)


def _model(name: str, fields: dict[str, query.Field]) -> Any:
    definitions: dict[str, Any] = {}
    for field in fields.values():
        definitions[field.name] = _definition(field, field.help)
        for spelling in field.spellings:
            definitions[spelling] = _definition(field, f"The same as `{field.name}`.")
    # A misspelt filter must not pass for no filter.
    return create_model(name, __config__=ConfigDict(extra="forbid"), **definitions)


QueryFields: Any = _model("QueryFields", query.FIELDS)
SharedFields: Any = _model("SharedFields", query.SHARED_FIELDS)


class Search(QueryFields):
    """One query. Pictures are named by the ids that the server gave them."""

    top: int = Field(default=20, ge=1, le=MAX_TOP, description="How many results.")
    offset: int = Field(default=0, ge=0, le=MAX_OFFSET, description="How many of the best to skip.")


class FileSearch(Search):
    file: list[UploadFile] = Field(
        max_length=query.FIELDS["reference"].limit, description="A reference picture. Repeatable."
    )


class OneOfMany(QueryFields):
    id: Id | None = Field(default=None, description="Comes back with its results.")


class Batch(SharedFields):
    # Each is validated later, so that a mistake in one is that query's own.
    queries: list[SkipValidation[OneOfMany]] = Field(max_length=MAX_BATCH)
    top: int = Field(default=20, ge=1, le=MAX_TOP, description="How many results for each query.")


class Ids(BaseModel):
    id: list[Id] = Field(max_length=MAX_TOP)


def describe_mistake(error: Any, place: str) -> str:
    """One of pydantic's errors as one line."""
    if error["type"] == "extra_forbidden":
        return f"{place[:100]}: no such field; {advice_for_unknown(place)}"
    if error["type"] != "too_long":
        return f"{place[:100]}: {error['msg']}"
    entries = {"id": "pictures", "queries": "queries"}
    for field in query.FIELDS.values():
        entries |= dict.fromkeys((field.name, *field.spellings), field.entries)
    return f"a request takes at most {error['ctx']['max_length']} {entries.get(place) or f'in {place[:100]}'}"
