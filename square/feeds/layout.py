"""A layout file, which says how to read a shop's export. docs/layouts.md explains each key."""

from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from square.system.toml import OneOrMore, Strict, read_toml

FORMAT = 1
# Reads "Size: M, Colour=White, Cream". A value ends only at a separator that another option follows.
_PAIRS = r"([^,;|:=]+)[:=]([^,;|]*(?:[,;|][^,;|:=]*)*)(?:[,;|]|$)"

Headings = OneOrMore[str]
# For each regular expression, what replaces it.
Replacements = dict[str, str]


class Rows(Strict):
    product: str
    variant: str
    unique: str = ""


class Alias(Strict):
    column: str
    prefix: str = ""


class Children(Strict):
    column: str
    separator: str = ","
    key: str = "(.+)"


class Pictures(Strict):
    own: Headings = []
    further: Headings = []
    shared: Headings = []
    details: Headings = []
    separator: str = ""
    main: str = "false"
    base_url: str = ""


class Options(Strict):
    value: str
    name: str = ""
    pattern: str = _PAIRS
    when: str = "true"
    replace: Replacements = {}


class Layout(Strict):
    format: int = FORMAT
    name: str = ""
    # Of a list within this list, any one heading will do.
    requires: OneOrMore[Headings] = []
    records: str = ""
    variants: str = ""
    product: str = "null"
    alias: Alias | None = None
    children: Children | None = None
    rows: Rows = Rows(product="false", variant="true")
    not_inherited: Headings = []
    headings: dict[str, Headings] = {}
    replace: dict[str, Replacements] = {}
    pictures: Pictures = Field(default_factory=Pictures)
    options: OneOrMore[Options] = []
    columns: dict[str, str] = {}
    price: str = ""
    in_stock: str = ""
    published: str = ""

    @field_validator("pictures", mode="before")
    @classmethod
    def _headings_alone(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"own": value}

    @field_validator("options", mode="before")
    @classmethod
    def _heading_alone(cls, value: Any) -> Any:
        return {"value": value} if isinstance(value, str) else value

    @field_validator("price", "in_stock", "published", mode="before")
    @classmethod
    def _constant(cls, value: Any) -> Any:
        return str(value) if isinstance(value, bool | int | float) else value

    @property
    def computed(self) -> dict[str, str]:
        """The expression for each column that is worked out, in the order in which that is done."""
        fields = {"price": self.price, "in_stock": self.in_stock, "published": self.published}
        return self.columns | {name: expression for name, expression in fields.items() if expression}


def read_layout(path: Path) -> Layout:
    layout = read_toml(path, Layout, FORMAT)
    layout.name = layout.name or path.stem
    if layout.variants:
        layout.rows = Rows(product=f'"{layout.variants}" is null', variant=f'"{layout.variants}" is not null')
    return layout
