"""Checks, with DuckDB's own parser, that a filter is one plain expression over a row."""

import json
import re
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from square.errors import SquareError, first_line
from square.system.files import encodable

MAX_LENGTH = 2000
EXAMPLE = "price < 50 and colour = 'red'"

_NODE_CLASSES = {"COLUMN_REF", "CONSTANT", "COMPARISON", "CONJUNCTION", "OPERATOR", "BETWEEN", "CASE", "CAST"}
# None of these reads anything but its arguments, or makes a text longer.
FUNCTIONS = ["abs", "ceil", "contains", "ends_with", "floor", "greatest", "least", "length", "lower"]
FUNCTIONS += ["nullif", "regexp_extract", "regexp_matches", "round", "starts_with", "strip_accents", "trim"]
FUNCTIONS += ["upper", "year", "month", "day"]
_OPERATORS = {"+", "-", "*", "/", "//", "%", "~~", "!~~", "~~*", "!~~*"}
_CASTS = {"boolean", "bool", "int", "integer", "bigint", "double", "date", "timestamp", "text", "varchar"}
_IN_LIST = ("COMPARE_IN", "COMPARE_NOT_IN")
_ISO = r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?"
_ISO_START = rf"{_ISO}|\d{{4}}(-\d\d)?"
# Text in straight quotes, which stays as it is, or in curly ones.
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|[‘’‚](?P<single>.*?)[’‘'](?!\w)|[“”„](?P<double>.*?)[”“"]""")


def parse_filter(connection: Any, where: str) -> tuple[str, list[str]]:
    """The SELECT statement for a filter, and the columns that it names. It runs nothing."""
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
    is_only_select = _without_selection(tree) == _without_selection(plain)
    if not is_only_select or len(expressions) != 1 or expressions[0]["alias"]:
        raise SquareError(f"a filter is one condition on a row, such as {EXAMPLE}")
    nodes = list(_nodes(expressions))
    for node in nodes:
        _check_node(node)
    return statement, [".".join(node["column_names"]) for node in nodes if node["class"] == "COLUMN_REF"]


def define_expression(connection: Any, expression: str) -> tuple[str, list[list[str]]]:
    """Checks an expression as a filter is checked, and makes a macro of it.

    Returns the macro's name and its arguments, which are the columns that it names, split at their dots.
    """
    tree = _parse(connection, parse_filter(connection, expression)[0])
    columns: list[list[str]] = []
    for node in _nodes(tree):
        if node["class"] == "COLUMN_REF":
            if node["column_names"] not in columns:
                columns.append(node["column_names"])
            node["column_names"] = [f"argument{columns.index(node['column_names'])}"]
    (statement,) = connection.execute("SELECT json_deserialize_sql(?::JSON)", [json.dumps(tree)]).fetchone()
    body = statement.removeprefix("SELECT ").removesuffix(" FROM catalogue")
    name, parameters = f"expression_{uuid.uuid4().hex}", (f"argument{n}" for n in range(len(columns)))
    connection.execute(f"CREATE MACRO {name}({', '.join(parameters)}) AS ({body})")
    return name, columns


def _check_node(node: dict[str, Any]) -> None:
    if node["class"] == "FUNCTION":
        name = ".".join(filter(None, (node["catalog"], node["schema"], node["function_name"]))).lower()
        if name not in FUNCTIONS and name not in _OPERATORS and name != "main.trim":
            raise SquareError(f"a filter cannot use {name}; its functions are {', '.join(FUNCTIONS)}")
        # Compiling a pattern for each row would be slow, and cannot be interrupted.
        pattern = _nodes(node["arguments"][1:]) if name.startswith("regexp_") else ()
        if any(part["class"] != "CONSTANT" for part in pattern):
            raise SquareError(f"{name} takes its pattern in single quotes")
    elif node["class"] == "TYPE":
        if node["type_name"].lower() not in _CASTS:
            raise SquareError(f"a filter cannot cast to {node['type_name']}; try double, date or text")
    elif node["class"] not in _NODE_CLASSES:
        kind = node["class"].lower().replace("_", " ")
        raise SquareError(f"a filter cannot hold a {kind}; write a condition such as {EXAMPLE}")


def check_dates(connection: Any, statement: str, holds_dates: Callable[[str], bool]) -> bool:
    """Refuses a date that is not written year-month-day. Returns whether the filter names a time of day."""
    names_time = False
    for node in _nodes(_parse(connection, statement)):
        if node["class"] not in ("COMPARISON", "BETWEEN") and node["type"] not in _IN_LIST:
            continue
        operands = [node[side] for side in ("left", "right", "input", "lower", "upper") if side in node]
        # The operand of a cast is its child.
        operands = [operand.get("child", operand) for operand in (*operands, *node.get("children", ()))]
        columns = [operand["column_names"][-1] for operand in operands if operand["class"] == "COLUMN_REF"]
        literals = [operand["literal"] for operand in operands if operand["class"] == "CONSTANT"]
        texts = [literal["text"] for literal in literals if literal["kind"] == "STRING"]
        # `added >= '2024-03'` and `added < '2024'` are right even when compared as text.
        is_bound = node["type"] in ("COMPARE_GREATERTHANOREQUALTO", "COMPARE_LESSTHAN")
        allowed = _ISO_START if is_bound and operands[0]["class"] == "COLUMN_REF" else _ISO
        for text in filter(re.compile(r"\d").search, texts):
            if not re.fullmatch(allowed, text) and any(map(holds_dates, columns)):
                raise SquareError(f"write the date '{text[:40]}' as year-month-day, such as '2024-06-30'")
            names_time = names_time or ":" in text
    return names_time


def _parse(connection: Any, statement: str) -> Any:
    (text,) = connection.execute("SELECT json_serialize_sql(?::VARCHAR)", [statement]).fetchone()
    if text.count("{") > 5 * MAX_LENGTH:
        raise SquareError("the filter is too involved; write it more simply")
    try:
        return json.loads(text, object_hook=_without_locations)
    except RecursionError:
        raise SquareError("the filter is nested too deeply; write it more simply") from None


def straight_quotes(where: str) -> str:
    """Replaces the curly quotes that phones type, unless they stand inside straight ones."""

    def straighten(match: re.Match[str]) -> str:
        if match["single"] is not None:
            return "'" + match["single"].replace("'", "''") + "'"
        return match[0] if match["double"] is None else f'"{match["double"]}"'

    return _QUOTED.sub(straighten, where[: MAX_LENGTH + 1])


def _without_locations(node: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in node.items() if not key.startswith("query_location")}


def _without_selection(tree: Any) -> list[Any]:
    return [{**each, "node": {**each["node"], "select_list": None}} for each in tree["statements"]]


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    """Every expression in a parsed tree, from left to right."""
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            if "class" in node:
                yield node
            node = list(node.values())
        if isinstance(node, list):
            pending += reversed(node)
