"""The shipped layouts, and those that users write."""

import re
from datetime import date, timedelta
from pathlib import Path

import pytest

from square import SquareError
from square.feeds.headings import SHIPPED
from square.feeds.layout import Layout, Options, Pictures, read_layout

PAGE = (Path(__file__).parents[2] / "docs" / "layouts.md").read_text()
(STOCK,) = re.findall(r"```csv\n(.*?)```", PAGE, re.DOTALL)
TEN_LINES, NESTED, SEVERAL_ROWS, _ = re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)
U = "https://shop.example/"
FIELDS = "product price in_stock published"


def test_the_manuals_ten_lines(load):
    table = load(STOCK, TEN_LINES)
    assert (len(TEN_LINES.splitlines()), table.platform, table.unfilled) == (10, "Warehouse", {})
    assert table.values(f"{FIELDS} colour size pictures") == [
        ("tee", 15, True, True, "Red", "S", "red back"),
        ("tee", 20, False, True, "Blue", "M", "blue back"),
        ("mug", 9, True, False, None, None, "mug"),
    ]
    windows = "\ufeff" + TEN_LINES.replace("\n", "\r\n").replace("Photos", "photos")
    assert load(STOCK, windows).values(FIELDS) == table.values(FIELDS)


def test_a_key_is_the_same_however_its_accents_are_stored(load):
    accented = STOCK.replace("101,tee", "101,caf\u00e9").replace("102,tee", "102,cafe\u0301")
    assert load(accented, TEN_LINES).products == 2


def test_a_whole_number_saved_with_a_point_is_the_same_key(load):
    export = "ID,Type,Published,Parent,Images\n10.0,variable,-1.0,,a.jpg\n11.0,variation,1.0,id:10,b.jpg\n"
    assert load(export).values("product published") == [("id:10", False)]
    assert load(STOCK.replace("101,tee", "101,7").replace("102,tee", "102,7.0"), TEN_LINES).products == 2


@pytest.mark.parametrize("written", ["%Y-%m-%d", "%Y-%m-%d 09:30:00", "%d.%m.%Y"])
def test_dates_are_compared_with_today(load, written):
    yesterday, today, tomorrow = (f"{date.today() + timedelta(days):{written}}" for days in (-1, 0, 1))
    sales = [(today, today), (yesterday, yesterday), (tomorrow, tomorrow), ("", "")]
    export = "Photo,Price,Starts,Ends\n" + "".join(f"a.jpg,20,{starts},{ends}\n" for starts, ends in sales)
    layout = "price = 'case when today between Starts and Ends then Price / 2 else Price end'"
    assert load(export, layout).values("price") == [(10,), (20,), (20,), (20,)]


def test_a_cell_that_spoils_an_expression_is_named(load):
    with pytest.raises(
        SquareError, match=r"in_stock: On hand is text because of .*many.*; correct that cell"
    ):
        load(STOCK.replace(",12,", ",many,"), TEN_LINES)


def test_the_manuals_other_layouts(load):
    nested = """{"data": {"shops": [{"code": "x"}], "items": [{"code": "A", "photos": [{"url": "a.jpg"}],
        "skus": [{"code": "A1", "cost": {"cents": 1999}, "traits": [{"name": "Fit", "value": "Slim"}]}]}]}}"""
    assert load(nested, NESTED, "feed.json").values("product price fit pictures") == [
        ("A", 19.99, "Slim", "a")
    ]
    rows = "Kind,Code,Offer,Price,Photo\nitem,A,1,5,a.jpg\nsize,A1,,,\nphoto,,,,b.jpg\nitem,B,2,6,c.jpg\n"
    assert load(rows, SEVERAL_ROWS).values("product offer price pictures") == [
        ("A", None, 5, "a b"),
        ("B", 2, 6, "c"),
    ]


def test_the_manual_names_every_key():
    for key in (*Layout.model_fields, *Pictures.model_fields, *Options.model_fields):
        assert re.search(rf"(`\[*|^){key}\b", PAGE, re.MULTILINE), key


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("price =", "Prise =", "no key 'Prise' here; did you mean price"),
        (
            '"Model"',
            '"Modell"',
            "mine.toml, product: unknown column Modell; the catalogue has Article, Model",
        ),
        ('"Model"', '"Article > 5"', "product: .* every cell is text here"),
        ('"Model"', "“Model”", "not valid TOML: .*line 4.*straight quotes"),
        ("'live'", "live", "published: unknown column live; .* Text goes in single quotes"),
        ('"On hand" > 0', "State > 0", "in_stock: .*compare numbers with numbers"),
        ('"On hand" > 0', "(select 1) > 0", "in_stock: a filter cannot hold a subquery"),
        ('"Features"', '{ value = "Features", pattern = "(" }', r"options: missing \)"),
        ("format = 1", "format = 2", "has format 2.*upgrade"),
        ("format = 1", 'variants = "skus"', "variants: it is for JSON and XML"),
        ("format = 1", 'requires = "Colour"', "requires: unknown column Colour"),
    ],
)
def test_a_mistake_in_a_layout_is_named(load, right, wrong, message):
    with pytest.raises(SquareError, match=message):
        load(STOCK, TEN_LINES.replace(right, wrong))


def test_what_a_layout_leaves_out_is_unknown(load):
    table = load(STOCK, 'in_stock = true\nprice = "Offer"')
    assert table.values("price in_stock published") == [(15, True, None), *[(None, True, None)] * 2]
    assert table.unfilled["price"][0] == 2 and "comes from Offer" in table.unfilled["price"][1]
    assert table.unfilled["published"] == (3, "The layout does not work it out; add a line for published.")


def test_every_shipped_layout_is_valid_and_says_what_it_requires():
    layouts = [read_layout(path) for path in SHIPPED.glob("*.toml")]
    assert len(layouts) > 8 and all(one.requires and one.in_stock and one.published for one in layouts)


MAGENTO = "sku,product_type,product_online,visibility,price,special_price,special_price_to_date,base_image,"
MAGENTO += "is_in_stock,additional_attributes,configurable_variations\n"
# For each export, its variants as product, price, in_stock, published, color and pictures.
EXPORTS = {
    "BigCommerce": (
        "Item,ID,Name,Options,Inventory Tracking,Current Stock,Price,Sale Price,Is Visible,"
        "Variant Image URL,Internal Image URL (Export),Image is Thumbnail\n"
        "Product,7,Tee,,variant,0,20,15,TRUE,,,\n"
        "Variant,1,,Type=Radio|Name=Size|Value=S || Type=Swatch|Name=Color|Value=Red[#f00],,3,,,,red.jpg,,\n"
        "Variant,2,,Type=Radio|Name=Size|Value=MType=Product List|Name=Color|Value=Blue,,0,30,0,,,,\n"
        f"Image,1,,,,,,,,,{U}back.jpg,FALSE\nImage,2,,,,,,,,,{U}front.jpg,TRUE\n"
        f"Product,8,Mug,,none,0,9,0,FALSE,,,\nImage,3,,,,,,,,,{U}mug.jpg,TRUE\n",
        [
            (7, 15, True, True, "Red", "red front back"),
            (7, 30, False, True, "Blue", "front back"),
            (8, 9, True, False, None, "mug"),
        ],
    ),
    "BigCommerce, older": (
        "Item Type,Product ID,Product Name,Price,Sale Price,Product Visible?,Track Inventory,"
        "Current Stock Level,Product Image URL - 1,Product Image URL - 2\n"
        f"Product,7,Tee,20,0,Y,by option,0,{U}a.jpg,{U}b.jpg\n"
        '  SKU,1,"[RB]Size=S,[CS]Color=Red:#ff0000",[FIXED]25,,,,3,,\n'
        f"Product,8,Mug,9,7,N,by product,0,{U}mug.jpg,\n",
        [(7, 25, True, True, "Red", "a b"), (8, 7, False, False, None, "mug")],
    ),
    "Squarespace": (
        "Product ID [Non Editable],Title,Option Name 1,Option Value 1,Price,Sale Price,On Sale,Stock,Visible,"
        f"Hosted Image URLs\nt,Tee,Color,Red,20,15,Yes,0,Yes,{U}a.jpg {U}b\n"
        f",,Color,Blue,25,5,No,Unlimited,,\nm,Mug,,,9,0,No,,No,{U}mug.jpg\n",
        [
            ("t", 15, False, True, "Red", "a b"),
            ("t", 25, True, True, "Blue", "a b"),
            ("m", 9, None, False, None, "mug"),
        ],
    ),
    "Magento": (
        f"{MAGENTO}w,simple,1,Not Visible Individually,20,15,2999-01-01,/w.jpg,1,,\n"
        "r,simple,2,Not Visible Individually,20,15,2020-01-01,/r.jpg,0,,\n"
        'p,configurable,1,Search,,,,,1,,"sku=w,color=White, Cream,size=M|sku=r,color=Red,size=M"\n'
        'b,bundle,1,Search,50,80,,/b.jpg,1,"color=""Red, Blue"",x=""1""",\n',
        [
            ("p", 15, True, True, "White, Cream", "w"),
            ("p", 20, False, False, "Red", "r"),
            ("b", 40, True, True, "Red, Blue", "b"),
        ],
    ),
    "Wix": (
        "handleId,fieldType,productImageUrl,price,surcharge,visible,discountMode,discountValue,inventory,"
        "productOptionName1,productOptionType1,productOptionDescription1\n"
        "t,Product,a~mv2.jpg;b;c.png,20,,true,PERCENT,25,InStock,Color,COLOR,black:Black\n"
        "t,Variant,,,4,true,,,0,,,black:Black\nm,Product,m.jpg,9,,false,AMOUNT,2,Soon,,,\n",
        [("t", 18, False, True, "Black", "a~mv2 b c"), ("m", 7, None, False, None, "m")],
    ),
    "Shopify": (
        "Handle,Title,Status,Option1 Name,Option1 Value,Variant Inventory Tracker,Variant Inventory Qty,"
        "Variant Inventory Policy,Variant Price,Variant Image\n"
        "t,Tee,active,Color,Red,shopify,0,continue,20,r.jpg\nt,,,,Blue,shopify,,deny,25,b.jpg\n"
        "m,Mug,unlisted,Title,Default Title,,,deny,9,m.jpg\n",
        [
            ("t", 20, True, True, "Red", "r"),
            ("t", 25, None, True, "Blue", "b"),
            ("m", 9, True, False, None, "m"),
        ],
    ),
    "WooCommerce": (
        "ID,Type,SKU,Published,Visibility in catalog,In stock?,Regular price,Images,Parent,Attribute 1 name,"
        'Attribute 1 value(s)\n1,variable,,1,visible,1,,t.jpg,,,\n2,variation,,0,,backorder,"19,90",,id:1,'
        'Color,"Red\\, dark"\n3,simple,m,1,hidden,?,9,m.jpg,,,\n4,variation,lost,1,,1,3,l.jpg,,,\n',
        [
            ("id:1", 19.9, False, False, "Red, dark", "t"),
            ("m", 9, None, False, None, "m"),
            ("lost", 3, True, True, None, "l"),
        ],
    ),
    "Google or Meta": (
        "# Required | An id,# Required,# Optional,# Optional,# Required,# Optional,# Optional,# Link\n"
        "id,price,sale_price,sale_price_effective_date,availability,status,color,image_link\n"
        "a,20.00 USD,15.00 USD,2020-04-30T09:30-08:00/2020-05-30T23:59-08:00,preorder,archived,Red,a.jpg\n"
        "b,20.00 USD,15.00 USD,,in stock,active,,b.jpg\nc,9.00 USD,,,ask us,,,c.jpg\n",
        [
            ("a", 20, False, False, "Red", "a"),
            ("b", 15, True, True, None, "b"),
            ("c", 9, None, True, None, "c"),
        ],
    ),
}


@pytest.mark.parametrize("platform", EXPORTS)
def test_each_platforms_prices_stock_and_drafts(load, platform):
    text, expected = EXPORTS[platform]
    table = load(text)
    assert table.platform == platform.removesuffix(", older")
    assert table.values(f"{FIELDS} color pictures") == expected


@pytest.mark.parametrize(
    "headings",
    [
        "Typ,Artikelnummer,Veröffentlicht,Vorrätig?,Angebotspreis,Regulärer Preis,Bilder,"
        "Übergeordnetes Produkt,Attribut 1 Name,Attribut 1 Wert(e)",
        "Type,UGS,Publié,En stock\xa0?,Tarif promo,Tarif régulier,Images,Parent,Nom de l'attribut 1,"
        "Valeur(s) de l’attribut 1 ",
        "Tipo,COD,Pubblicato,In stock?,Prezzo in offerta,Prezzo di listino,Immagine,Genitore,"
        "Attributo 1 nome,Attributo 1 valuta(e)",
        "Тип,Артикул,Опубликован,В наличии?,Акционная цена,Базовая цена,Изображения,Родительский,"
        "Название атрибута 1,Значения атрибутов 1",
    ],
    ids=["de", "fr", "it", "ru"],
)
def test_woocommerce_in_other_languages(load, headings):
    table = load(f"{headings}\nvariable,t,-1,1,,,t.jpg,,Size,S\nvariation,s,1,0,15,20,,t,Size,S\n")
    assert table.values(f"{FIELDS} size pictures") == [("t", 15, False, False, "S", "t")]


def test_no_option_is_lost(load):
    many = ",".join(f"a{n}=x{n}" for n in range(60))
    table = load(f'{MAGENTO}s,simple,1,4,5,,,s.jpg,1,"{many},price=high,product=tee,sku=own",\n')
    assert table.values("a0 a59 price option_price option_product option_sku") == [
        ("x0", "x59", 5, "high", "tee", "own")
    ]


def test_a_price_that_cannot_be_worked_out_is_unknown_and_not_the_list_price(load):
    wix = "handleId,fieldType,productImageUrl,price,discountMode,discountValue"
    table = load(f"{wix}\nt,Product,a.jpg,20,PERCENT,ten\n")
    assert table.values("price regular_price") == [(None, 20)]
    assert "cannot be worked out" in table.unfilled["price"][1]
    table = load(f"{MAGENTO}a,simple,1,4,20,15,1/2/27,a.jpg,1,,\nb,simple,1,4,9,,,b.jpg,1,,\n")
    assert table.values("price") == [(None,), (9,)] and "day or the month" in table.unfilled["price"][1]


def test_a_filter_on_a_price_that_is_text_names_the_cell(load):
    table = load("Handle,Variant Price,Image Src\na,5,a.jpg\nb,call us,b.jpg\nc,6,c.jpg\n")
    with pytest.raises(SquareError, match="line 3: 'call us' in the column Variant Price"):
        table.matches("price < 50")
