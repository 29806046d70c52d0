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

from typer import Option
from typer.core import TyperCommand


def flag(help: str, metavar: str | None = None, *names: str, **more: Any) -> Any:
    return Option(*names, help=help, metavar=metavar, show_default=False, **more)


def given(**flags: Any) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Typer sees each field of a dataclass parameter as a flag, and `function` gets the dataclass."""
    own_parameters = inspect.signature(function).parameters
    flat = [member for parameter in own_parameters.values() for member in _flatten(parameter)]
    signature = inspect.Signature(flat)

    @wraps(function)
    def run(*arguments: Any, **keywords: Any) -> None:
        bound = signature.bind(*arguments, **keywords)
        bound.apply_defaults()
        values = {name: _expand_home(value) for name, value in bound.arguments.items()}
        function(**{name: _assemble(parameter, values) for name, parameter in own_parameters.items()})

    run.__signature__ = signature  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run


def _flatten(parameter: inspect.Parameter, heading: str | None = None) -> list[inspect.Parameter]:
    """A parameter for each flag of a group, which may hold other groups."""
    group: Any = parameter.annotation
    if is_dataclass(parameter.annotation):
        members = inspect.signature(group).parameters.values()
        return [flat for member in members for flat in _flatten(member, group.heading)]
    value_type, option = get_args(parameter.annotation)
    option = copy(option)
    option.rich_help_panel = heading
    return [parameter.replace(annotation=Annotated[value_type, option], kind=parameter.POSITIONAL_OR_KEYWORD)]


def _assemble(parameter: inspect.Parameter, values: dict[str, Any]) -> Any:
    """A flag's value, or a group made of its flags' values."""
    group: Any = parameter.annotation
    if not is_dataclass(parameter.annotation):
        return values[parameter.name]
    members = inspect.signature(group).parameters
    return group(**{name: _assemble(member, values) for name, member in members.items()})


def _expand_home(value: Any) -> Any:
    """A shell leaves the ~ in `--out=~/a` alone, and it would become a folder of that name."""
    if isinstance(value, list):
        return list(map(_expand_home, value))
    return Path(os.path.expanduser(value)) if isinstance(value, Path) else value


class HeadedCommand(TyperCommand):
    """Typer prints headings only through rich, which is slow to import and draws boxes."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections = defaultdict(list)
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                plain = "Arguments" if parameter.param_type_name == "argument" else "Options"
                sections[getattr(parameter, "rich_help_panel", None) or plain].append(record)
        for heading in sorted(sections, key=lambda name: name == "Options"):
            with formatter.section(heading):
                formatter.write_dl(sections[heading])
