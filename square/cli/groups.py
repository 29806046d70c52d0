"""Lets commands share a group of flags, declared once as a dataclass and listed under its own heading."""

import inspect
import os
from collections import defaultdict
from collections.abc import Callable
from copy import copy
from dataclasses import is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_args

from typer.core import TyperCommand


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Typer sees each field of a dataclass parameter as a flag, and `function` gets the dataclass."""
    own = inspect.signature(function).parameters
    flags = [flag for parameter in own.values() for flag in _flags(parameter)]
    signature = inspect.Signature(flags)

    @wraps(function)
    def run(*words: Any, **named: Any) -> None:
        given = signature.bind(*words, **named)
        given.apply_defaults()
        values = {name: _with_home(value) for name, value in given.arguments.items()}
        function(**{name: _value(parameter, values) for name, parameter in own.items()})

    run.__signature__ = signature  # type: ignore[attr-defined]
    run.__annotations__ = {flag.name: flag.annotation for flag in flags}
    return run


def _flags(parameter: inspect.Parameter, heading: str | None = None) -> list[inspect.Parameter]:
    if is_dataclass(group := parameter.annotation):
        members = inspect.signature(group).parameters.values()  # type: ignore[arg-type]
        return [flag for member in members for flag in _flags(member, getattr(group, "heading"))]  # noqa: B009
    kind, option = get_args(parameter.annotation)
    option = copy(option)
    option.rich_help_panel = heading
    return [parameter.replace(annotation=Annotated[kind, option], kind=parameter.POSITIONAL_OR_KEYWORD)]


def _value(parameter: inspect.Parameter, values: dict[str, Any]) -> Any:
    group: Any = parameter.annotation
    if not is_dataclass(parameter.annotation):
        return values[parameter.name]
    return group(
        **{name: _value(member, values) for name, member in inspect.signature(group).parameters.items()}
    )


def _with_home(value: Any) -> Any:
    """A shell leaves the ~ in `--out=~/a` alone, and it would become a folder of that name."""
    if isinstance(value, list):
        return list(map(_with_home, value))
    return Path(os.path.expanduser(value)) if isinstance(value, Path) else value


class HeadedCommand(TyperCommand):
    """Typer prints headings only through rich, which is slow to import and draws boxes."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections = defaultdict(list)
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                plain = "Arguments" if parameter.param_type_name == "argument" else "Options"
                sections[getattr(parameter, "rich_help_panel", None) or plain].append(record)
        for heading in sorted(sections, key="Options".__eq__):
            with formatter.section(heading):
                formatter.write_dl(sections[heading])
