"""An earlier release's description of each shop platform, as SQL. square itself reads `feeds/layouts/`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import partial

from square.feeds.cells import Cells, heading_key
from square.feeds.pictures import picture_list
from square.feeds.sql import NO_PICTURES, NULL_TEXT

MAX_OPTIONS = 50
NO_OPTIONS = "[]::STRUCT(name VARCHAR, value VARCHAR)[]"


@dataclass(frozen=True)
class Layout:
    """How one platform's export is read. Its fields hold SQL about a row of the file.

    That row is called `v`, for variant. Columns and options may also name `p`, the row of its product.
    In the functions below, `v("price")` and `p("price")` are SQL for the price column of those two rows.
    """

    name: str
    # What the rows of one product share, and the tables that are joined to find it.
    product: str
    joins: str = ""
    # Whether the row describes a whole product, and whether it is a variant. It may be both, or neither.
    heads: str = "false"
    varies: str = "true"
    # Lists of pictures: this variant's, further ones that it shows, and those of the whole product.
    own: str = NO_PICTURES
    further: str = NO_PICTURES
    shared: str = NO_PICTURES
    # A pattern for the keys of the columns that a variant never takes from its product.
    not_inherited: str = "$^"
    # A list of names and values, such as Colour and Red. The first of each name counts.
    options: str = NO_OPTIONS
    # SQL that replaces a column of the file, by its key, and SQL for columns that the file may lack.
    corrected: dict[str, str] = field(default_factory=dict)
    added: dict[str, str] = field(default_factory=dict)
    # The columns that describe the row's `shared` picture and not its variant, with their types.
    of_picture: dict[str, str] = field(default_factory=dict)
    # Where pictures that are named without an address are kept.
    base_url: str = ""


def heading(self: Cells, *keys: str) -> str | None:
    """The heading for the first of these keys that the file has."""
    by_key = {heading_key(name): name for name in reversed(self.columns)}
    return next((by_key[key] for key in keys if key in by_key), None)


def column(self: Cells, *keys: str, of: str = "") -> str:
    """SQL for the column under that heading, or for NULL if there is none. `of` is a table alias."""
    name = heading(self, *keys)
    if not name:
        return NULL_TEXT
    return f"{of}.{self.columns[name]}" if of else self.columns[name]


def shopify(cells: Cells) -> Layout | None:
    v, p = partial(column, cells, of="v"), partial(column, cells, of="p")
    handle, picture = v("handle", "urlhandle"), heading(cells, "imagesrc", "productimageurl")
    if handle == NULL_TEXT or not picture:
        return None
    price = v("variantprice", "price")
    in_stock = f"try_cast({v('variantinventoryqty', 'inventoryquantity')} AS DOUBLE) > 0"
    tracker = v("variantinventorytracker", "inventorytracker")
    untracked = "false" if tracker == NULL_TEXT else f"{tracker} IS NULL"
    described = {
        picture: "VARCHAR",
        heading(cells, "imageposition"): "BIGINT",
        heading(cells, "imagealttext"): "VARCHAR",
    }
    options = [
        (f"coalesce({v(f'option{n}name')}, {p(f'option{n}name')})", v(f"option{n}value")) for n in (1, 2, 3)
    ]
    codes = ("variantsku", "sku", "variantbarcode", "barcode")
    return Layout(
        "Shopify",
        product=f"last_value({handle} IGNORE NULLS) OVER (ORDER BY v.rowid)",
        heads=f"{v('title')} IS NOT NULL" if heading(cells, "title") else "true",
        varies=f"coalesce({v('option1value')}, {v('variantsku', 'sku')}, {price}) IS NOT NULL",
        own=picture_list(v("variantimage", "variantimageurl")),
        shared=picture_list(f"v.{cells.columns[picture]}"),
        not_inherited=r"variant|option\dvalue|sku|barcode|price|compareat|costper|inventory|weight|unitprice"
        r"|googleshopping(mpn|manufacturer)",
        options=f"list_filter({_option_list(options)}, lambda opt: opt.value <> 'Default Title')",
        # Shopify writes '0042, to keep a spreadsheet from dropping the zeros.
        corrected={key: f"ltrim({v(key)}, chr(39))" for key in codes},
        added={"price": price, "in_stock": f"({in_stock} OR {untracked})::VARCHAR"},
        of_picture={name: kind for name, kind in described.items() if name},
    )


def woocommerce(cells: Cells) -> Layout | None:
    if not all(heading(cells, key) for key in ("type", "parent", "images")):
        return None
    v, p = partial(column, cells, of="v"), partial(column, cells, of="p")
    variation = f"coalesce({v('type')} ILIKE '%variation%', false)"
    key, sku = column(cells, "id"), column(cells, "sku")
    by_id = f"SELECT 'id:' || {key} AS id, min({sku}) AS sku FROM cells GROUP BY id"
    parent = f"coalesce(named.sku, {v('parent')})"
    own_id = f"coalesce({v('sku')}, 'id:' || {v('id')})"
    numbers = _heading_numbers(cells, r"attribute(\d+)name")
    options = [(row(f"attribute{n}name"), row(f"attribute{n}values")) for row in (v, p) for n in numbers]
    corrected = {
        # "parent" stands for the product's stock or tax class. A negative number is written as '-2.
        "stock": f"ltrim(if({v('stock')} = 'parent', {p('stock')}, {v('stock')}), chr(39))",
        "taxclass": f"if({v('taxclass')} = 'parent', {p('taxclass')}, {v('taxclass')})",
        "published": f"ltrim(if({p('published')} <> '1', {p('published')}, {v('published')}), chr(39))",
        "isfeatured": f"coalesce({p('isfeatured')}, {v('isfeatured')})",
    }
    starts = f"try_cast(left({v('datesalepricestarts')}, 10) AS DATE)"
    ends = f"try_cast(left({v('datesalepriceends')}, 10) AS DATE)"
    today = f"DATE '{date.today()}'"
    sale = f"if({starts} > {today} OR {ends} < {today}, NULL, {v('saleprice')})"
    return Layout(
        "WooCommerce",
        product=f"if({variation}, {parent}, {own_id})",
        joins=f"LEFT JOIN ({by_id}) AS named ON named.id = {v('parent')}",
        heads=f"NOT {variation}",
        varies=variation,
        own=f"if({variation}, {picture_list(v('images'))}, [])",
        shared=f"if({variation}, [], {picture_list(v('images'))})",
        not_inherited=r"id$|sku$|gtin|saleprice|datesaleprice|attribute\d",
        options=_option_list(options),
        corrected=corrected,
        added={
            "price": f"coalesce({sale}, {v('regularprice')})",
            "in_stock": f"({v('instock')} = '1')::VARCHAR",
        },
    )


def magento(cells: Cells) -> Layout | None:
    if not all(heading(cells, key) for key in ("sku", "producttype", "baseimage")):
        return None
    v, p = partial(column, cells, of="v"), partial(column, cells, of="p")
    sku, variations, view = map(partial(column, cells), ("sku", "configurablevariations", "storeviewcode"))
    entries = f"SELECT {sku} AS parent, unnest(string_split({variations}, '|')) AS entry FROM cells"
    children = rf"""SELECT regexp_extract(entry, '(?:^|,)\s*sku=([^,]*)', 1) AS sku, min(parent) AS parent,
        arg_min(entry, parent) AS entry FROM ({entries}) GROUP BY sku"""
    # A store view's row holds only what it translates.
    has_main_row = f"{v('sku')} IN (SELECT {sku} FROM cells WHERE {view} IS NULL)"
    is_used = f"({v('storeviewcode')} IS NULL OR NOT coalesce({has_main_row}, false))"
    named = [f"nullif({v(key)}, 'no_selection')" for key in ("baseimage", "smallimage", "thumbnailimage")]
    pictures = f"flatten([{', '.join(map(picture_list, [*named, v('additionalimages')]))}])"
    settings = f"concat_ws(',', child.entry, {v('additionalattributes')}, {p('additionalattributes')})"
    pairs = rf"""regexp_extract_all({settings}, '(?:^|,)\s*\w+=(?:"[^"]*"|[^,]*)')"""
    value = """nullif(trim(regexp_extract(pair, '(?s)=(.*)', 1), '"'), '')"""
    pair = rf"{{'name': regexp_extract(pair, '\w+'), 'value': {value}}}"
    return Layout(
        "Magento",
        product=f"coalesce(child.parent, {v('sku')})",
        joins=f"LEFT JOIN ({children}) AS child ON child.sku = {v('sku')}",
        heads=f"{is_used} AND child.parent IS NULL",
        varies=f"{is_used} AND child.parent IS NOT NULL",
        own=f"if(child.parent IS NULL, [], {pictures})",
        shared=f"if(child.parent IS NULL, {pictures}, [])",
        added={"in_stock": f"({v('isinstock')} = '1')::VARCHAR"},
        not_inherited=r"specialprice|configurable|(base|small|thumbnail|swatch|additional)image",
        options=f"list_filter(list_transform({pairs}, lambda pair: {pair}), lambda opt: opt.name <> 'sku')",
    )


def wix(cells: Cells) -> Layout | None:
    v, p = partial(column, cells, of="v"), partial(column, cells, of="p")
    handle, media, kind = v("handleid", "handle"), v("productimageurl", "media"), f"lower({v('fieldtype')})"
    if NULL_TEXT in (handle, media) or not heading(cells, "fieldtype"):
        return None
    options = []
    for n in _heading_numbers(cells, r"productoptionname(\d+)"):
        name, value = f"productoptionname{n}", v(f"productoptiondescription{n}", f"productoptionchoices{n}")
        # A colour is written as #ff0000:Red, or as rgb(255,0,0):Red.
        value = rf"regexp_replace({value}, '(#\w+|rgba?\([^)]*\)):', '', 'g')"
        options.append((f"coalesce({v(name)}, {p(name)})", value))
    base = f"coalesce({v('price')}, {p('price')})"
    surcharged = f"round(try_cast({base} AS DOUBLE) + try_cast({v('surcharge')} AS DOUBLE), 4)::VARCHAR"
    hidden = f"{p('visible')} ILIKE 'false'"
    inventory = f"coalesce({v('inventory')}, {p('inventory')})"
    in_stock = f"coalesce(try_cast({inventory} AS DOUBLE) > 0, regexp_matches({inventory}, '(?i)^in.?stock'))"
    return Layout(
        "Wix",
        product=handle,
        heads=f"{kind} = 'product'",
        varies=f"{kind} = 'variant'",
        own=f"if({kind} = 'variant', {picture_list(media)}, [])",
        shared=f"if({kind} = 'variant', [], {picture_list(media)})",
        not_inherited=r"sku|barcode|surcharge|strikethrough",
        options=_option_list(options),
        corrected={
            "price": f"coalesce({surcharged}, {base})",
            "visible": f"if({hidden}, {p('visible')}, coalesce({v('visible')}, {p('visible')}))",
        },
        added={"in_stock": f"{in_stock}::VARCHAR"},
        base_url="https://static.wixstatic.com/media/",
    )


def merchant(cells: Cells) -> Layout | None:
    """Each row is a whole variant, so nothing is inherited."""
    if not (heading(cells, "itemgroupid") and heading(cells, "imagelink")):
        return None
    v = partial(column, cells, of="v")
    further = [
        picture_list(f"v.{sql}")
        for name, sql in cells.columns.items()
        if heading_key(name).startswith("additionalimage")
    ]
    return Layout(
        "Google or Meta",
        product=f"coalesce({v('itemgroupid')}, {v('id')})",
        own=picture_list(v("imagelink")),
        further=f"flatten([{', '.join(further)}])" if further else NO_PICTURES,
        options=_option_list([("'color'", v("color", "colour"))]),
        added={"in_stock": f"regexp_matches({v('availability')}, '(?i)^in.?stock')::VARCHAR"},
    )


PLATFORMS: Sequence[Callable[[Cells], Layout | None]] = (wix, shopify, woocommerce, magento, merchant)


def _option_list(pairs: Sequence[tuple[str, str]]) -> str:
    listing = ", ".join(f"{{'name': {name}, 'value': {value}}}" for name, value in pairs)
    return f"[{listing}]" if pairs else NO_OPTIONS


def _heading_numbers(cells: Cells, pattern: str) -> list[str]:
    return [found[1] for name in cells.columns if (found := re.fullmatch(pattern, heading_key(name)))]
