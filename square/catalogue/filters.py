"""Lets through only a filter that is one plain expression over a row, as DuckDB's own parser sees it."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from square.errors import SquareError, first_line
from square.system.files import encodable

MAX_LENGTH = 2000
EXAMPLE = "price < 50 and colour = 'red'"

_KINDS = {"COLUMN_REF", "CONSTANT", "COMPARISON", "CONJUNCTION", "OPERATOR", "BETWEEN", "CASE", "CAST"}
# None of these reads anything but its arguments, or makes a text longer.
FUNCTIONS = ["abs", "ceil", "contains", "ends_with", "floor", "greatest", "least", "length", "lower"]
FUNCTIONS += ["regexp_matches", "round", "starts_with", "strip_accents", "trim", "upper"]
FUNCTIONS += ["year", "month", "day"]
_OPERATORS = {"+", "-", "*", "/", "//", "%", "~~", "!~~", "~~*", "!~~*"}
_CASTS = {"boolean", "bool", "int", "integer", "bigint", "double", "date", "timestamp", "text", "varchar"}
_LISTS, _FROM_START = ("COMPARE_IN", "COMPARE_NOT_IN"), ("COMPARE_GREATERTHANOREQUALTO", "COMPARE_LESSTHAN")
_ISO = r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?"
_ISO_START = rf"{_ISO}|\d{{4}}(-\d\d)?"


def checked(connection: Any, where: str) -> tuple[str, list[str]]:
    """The statement that gives each row's verdict, and the columns that it names. It runs nothing."""
    where = straight_quotes(where)
    if len(where) > MAX_LENGTH:
        raise SquareError(f"a filter may have at most {MAX_LENGTH:,} characters")
    if "\0" in where or encodable(where) != where:
        raise SquareError("the filter holds a character that is not text")
    # The very text that is checked is the text that runs.
    statement = f"SELECT {where}\nFROM catalogue"
    tree, plain = _parse(connection, statement), _parse(connection, "SELECT 1 FROM catalogue")
    if tree["error"]:
        reason = first_line(ValueError(tree["error_message"])).replace('at or near "FROM"', "at its end")
        raise SquareError(f"cannot read the filter: {reason}; write a condition such as {EXAMPLE}")
    expressions = tree["statements"][0]["node"].get("select_list", [])
    if _frame(tree) != _frame(plain) or len(expressions) != 1 or expressions[0]["alias"]:
        raise SquareError(f"a filter is one condition on a row, such as {EXAMPLE}")
    names = []
    for node in _nodes(expressions):
        if node["class"] == "COLUMN_REF":
            names.append(".".join(node["column_names"]))
        elif node["class"] == "FUNCTION":
            name = ".".join(filter(None, (node["catalog"], node["schema"], node["function_name"]))).lower()
            if name not in FUNCTIONS and name not in _OPERATORS and name != "main.trim":
                raise SquareError(f"a filter cannot use {name}; its functions are {', '.join(FUNCTIONS)}")
            # Compiling a pattern for each row would be slow, and cannot be interrupted.
            if name == "regexp_matches" and any(
                n["class"] != "CONSTANT" for n in _nodes(node["arguments"][1:])
            ):
                raise SquareError("regexp_matches takes its pattern in single quotes")
        elif node["class"] == "TYPE":
            if node["type_name"].lower() not in _CASTS:
                raise SquareError(f"a filter cannot cast to {node['type_name']}; try double, date or text")
        elif node["class"] not in _KINDS:
            kind = node["class"].lower().replace("_", " ")
            raise SquareError(f"a filter cannot hold a {kind}; write a condition such as {EXAMPLE}")
    return statement, names


def check_dates(connection: Any, statement: str, holds_dates: Callable[[str], bool]) -> bool:
    """Refuses a date that would be compared as text, or misread. Says whether a time of day is named."""
    timed = False
    for node in _nodes(_parse(connection, statement)):
        if node["class"] not in ("COMPARISON", "BETWEEN") and node["type"] not in _LISTS:
            continue
        parts = [node[side] for side in ("left", "right", "input", "lower", "upper") if side in node]
        sides = [side.get("child", side) for side in [*parts, *node.get("children", ())]]
        columns = [side["column_names"][-1] for side in sides if side["class"] == "COLUMN_REF"]
        literals = [side["literal"] for side in sides if side["class"] == "CONSTANT"]
        texts = [one["text"] for one in literals if one["kind"] == "STRING" and re.search(r"\d", one["text"])]
        # Text that starts alike sorts right from the start of a year or a month, and before it.
        from_start = node["type"] in _FROM_START and sides[0]["class"] == "COLUMN_REF"
        odd = [text for text in texts if not re.fullmatch(_ISO_START if from_start else _ISO, text)]
        if odd and any(map(holds_dates, columns)):
            raise SquareError(f"write the date '{odd[0][:40]}' as year-month-day, such as '2024-06-30'")
        timed |= any(":" in text for text in texts)
    return timed


def _parse(connection: Any, statement: str) -> Any:
    (text,) = connection.execute("SELECT json_serialize_sql(?::VARCHAR)", [statement]).fetchone()
    if text.count("{") > 5 * MAX_LENGTH:
        raise SquareError("the filter is too involved; write it more simply")
    try:
        return json.loads(text, object_hook=_without_places)
    except RecursionError:
        raise SquareError("the filter is nested too deeply; write it more simply") from None


def straight_quotes(where: str) -> str:
    """Phones type curly quotes. Inside straight ones they are part of the text."""
    curly = r"""'[^']*'|"[^"]*"|[‘’‚](.*?)[’‘'](?!\w)|[“”„](.*?)[”“"]"""

    def straightened(found: re.Match[str]) -> str:
        if found[1] is not None:
            return "'" + found[1].replace("'", "''") + "'"
        return found[0] if found[2] is None else f'"{found[2]}"'

    return re.sub(curly, straightened, where[: MAX_LENGTH + 1])


def _without_places(node: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in node.items() if not key.startswith("query_location")}


def _frame(tree: Any) -> list[Any]:
    """All but what is selected."""
    return [{**each, "node": {**each["node"], "select_list": None}} for each in tree["statements"]]


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            if "class" in node:
                yield node
            node = list(node.values())
        if isinstance(node, list):
            pending += reversed(node)
