"""A query's fields as flags, made from their one declaration."""

from collections.abc import Mapping
from dataclasses import make_dataclass
from typing import Annotated, Any

from square.cli.groups import flag
from square.query import FIELDS, RUN_FIELDS, Field, Kind

_REPEATABLE = (Kind.TEXTS, Kind.IDS, Kind.PICTURES, Kind.PICTURES_BY_RESPECT, Kind.BOXES, Kind.TIMES)


def _flags(field: Field) -> tuple[str, ...]:
    return field.flags or (f"--{field.name.replace('_', '-')}",)


def _attribute(field: Field) -> str:
    return _flags(field)[-1].removeprefix("--").replace("-", "_")


def _definition(field: Field) -> tuple[str, Any, Any]:
    if field.kind is Kind.SWITCH:
        return _attribute(field), Annotated[bool, flag(field.help, None, *_flags(field))], False
    # A text is read later, just as the same value in JSON is.
    value_type: Any = float if field.kind is Kind.FRACTION else str
    help_text = field.help
    if field.kind in _REPEATABLE:
        value_type, help_text = list[value_type], f"{help_text} Repeatable."
    return (
        _attribute(field),
        Annotated[value_type | None, flag(help_text, field.metavar, *_flags(field))],
        None,
    )


def _group(name: str, fields: Mapping[str, Field]) -> Any:
    return make_dataclass(name, list(map(_definition, fields.values())), namespace={"heading": "Query"})


QueryFlags: Any = _group("QueryFlags", FIELDS)
RunQueryFlags: Any = _group("RunQueryFlags", RUN_FIELDS)


def given_fields(flags: Any) -> dict[str, Any]:
    """The fields that one of these groups was given, by name."""
    values = {name: vars(flags).get(_attribute(field)) for name, field in FIELDS.items()}
    return {name: value for name, value in values.items() if value is not None and value is not False}
