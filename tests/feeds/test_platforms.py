"""Each export describes one shop: a tee in red (S for 20, M for 60) and blue (S for 25), and a mug for 9."""

import json
from pathlib import Path

import pytest
from PIL import Image

from square import Index

U = "https://shop.example/files/"
EXPORTS = {
    "Shopify": f"""\
Handle,Title,Type,Option1 Name,Option1 Value,Option2 Name,Option2 Value,Variant SKU,Variant Price,\
Variant Compare At Price,Image Src,Image Position,Variant Image
tee,Tee,Shirts,Color,Red,Size,S,RS,20.00,30.00,{U}blue.jpg?v=1,1,{U}red.jpg?v=2
tee,,,,Red,,M,RM,60.00,,{U}red.jpg?v=1,2,
tee,,,,Blue,,S,BS,25.00,,,,{U}blue.jpg?v=1
tee,,,,,,,,,,{U}back.jpg,3,
mug,Mug,Kitchen,Title,Default Title,,,MUG,9.00,,{U}mug.jpg,1,
""",
    "Shopify, newer": f"""\
Title,URL handle,Type,SKU,Option1 name,Option1 value,Option2 name,Option2 value,Price,Product image URL,\
Variant image URL
Tee,tee,Shirts,RS,Color,Red,Size,S,20.00,{U}back.jpg,{U}red.jpg
,tee,,RM,,Red,,M,60.00,,{U}red.jpg
,tee,,BS,,Blue,,S,25.00,,{U}blue.jpg
Mug,mug,Kitchen,MUG,,,,,9.00,{U}mug.jpg,
""",
    "WooCommerce": f"""\
ID,Type,SKU,Name,Stock,Sale price,Regular price,Images,Parent,Attribute 1 name,Attribute 1 value(s),\
Attribute 2 name,Attribute 2 value(s),Attribute 3 name,Attribute 3 value(s)
11,variation,RS,,parent,20,30,{U}red.jpg,id:10,Color,Red,Size,S,,
10,variable,tee,Tee,7,,,"{U}red.jpg, {U}blue.jpg, {U}back.jpg",,Cloth,Linen,Color,"Red, Blue",Size,"S, M"
12,variation,RM,,parent,,60,,tee,Color,Red,Size,M,,
13,"variation, virtual",BS,,0,,25,{U}blue.jpg,id:10,Size,S,Color,Blue,,
14,simple,mug,Mug,3,,9,{U}mug.jpg,,,,,,,
""",
    "Magento": """\
sku,store_view_code,product_type,name,price,base_image,small_image,swatch_image,additional_images,\
additional_attributes,configurable_variations
RS,,simple,,20,/r/e/red.jpg,/r/e/red.jpg,dot.png,,,
RM,,simple,,60,,,,,,
BS,,simple,,25,/b/l/blue.jpg,,,,,
tee,,configurable,Tee,,/b/l/blue.jpg,,,"/b/a/back.jpg,/r/e/red.jpg",cloth=Linen,\
"sku=RS,size=S,color=Red|sku=RM,size=M,color=Red|sku=BS,size=S,color=Blue"
tee,de,configurable,Hemd,,,,,,,
mug,,simple,Mug,9,/m/u/mug.jpg,,,,,
mug,de,simple,Becher,,,,,,,
""",
    "Wix, newer": """\
handle,fieldType,name,media,price,sku,productOptionName1,productOptionChoices1,productOptionName2,\
productOptionChoices2
tee,PRODUCT,Tee,,,,Color,#f00:Red;#00f:Blue,Size,S;M
tee,VARIANT,,red.jpg,20,RS,,Red,,S
tee,VARIANT,,,60,RM,,#f00:Red,,M
tee,VARIANT,,blue.jpg,25,BS,,Blue,,S
tee,MEDIA,,blue.jpg,,,,,,
tee,MEDIA,,back.jpg,,,,,,
mug,PRODUCT,Mug,,9,,,,,
mug,MEDIA,,mug.jpg,,,,,,
""",
    "Google or Meta": f"""\
id\titem group id\ttitle\tcolor\tsize\tprice\timage link\tadditional image link
RS\ttee\tTee\tRed\tS\t20.00 CAD\t{U}red.jpg\t{U}back.jpg,{U}blue.jpg
RM\ttee\tTee\tRed\tM\t60.00 CAD\t{U}red.jpg\t{U}back.jpg
BS\ttee\tTee\tBlue\tS\t25.00 CAD\t{U}blue.jpg\t{U}back.jpg,{U}red.jpg
mug\t\tMug\t\t\t9.00 CAD\t{U}mug.jpg\t
""",
}


@pytest.fixture
def shop(encoder, cli):
    Path("shop").mkdir()
    for name, colour in {
        "red": "red",
        "blue": "blue",
        "back": "grey",
        "mug": "green",
        "stray": "black",
    }.items():
        Image.new("RGB", (32, 32), colour).save(f"shop/{name}.jpg")

    def load(text):
        Path("feed.csv").write_text(text)
        return cli("index", "shop", "--metadata", "feed.csv").out

    return load


def found(where, **options):
    return {hit.id[:-4]: hit.columns for hit in Index("shop").search(text="red", where=where, **options)}


@pytest.mark.parametrize("platform", EXPORTS)
def test_every_export_gives_the_same_shop(shop, platform):
    assert (
        f"Catalogue: a {platform.split(',')[0]} export of 2 products in 4 variants, 0 with no image; "
        "4 pictures matched; 1 image with no row."
    ) in shop(EXPORTS[platform])
    index = Index("shop")
    title = index.storage.metadata.table().title
    assert found(f"{title} = 'Tee'").keys() == {"red", "blue", "back"}
    assert found("color = 'Red'").keys() == {"red", "back"}
    assert found("price < 10").keys() == {"mug"}
    # One variant must meet all of it, and the result shows that variant.
    assert found("price < 50 and size = 'M'") == {}
    price = index.storage.metadata.table().price
    for where in ("size = 'M'", "size = 'M' and width = 32"):
        assert {name: row[price] for name, row in found(where).items()} == {"red": 60, "back": 60}
    assert found("price is null and width = 32") == {"stray": {}}
    assert len(found("price > 0", group_by="product")) == 2
    for product in ("tee", "BS"):
        assert {hit.id for hit in index.search(product=product)} == {"mug.jpg", "stray.jpg"}
    assert index.search(product="BS").outcome.query.references[0].path.name == "blue.jpg"


def test_shopify_keeps_what_is_a_variants_or_a_pictures_own(shop):
    shop(EXPORTS["Shopify"])
    assert found("\"Variant Compare At Price\" > 0 and size = 'M'") == {}
    assert found('"Image Position" = 1').keys() == {"blue", "mug"}
    assert found("\"Variant SKU\" = 'RM'")["back"]["Image Src"] == f"{U}back.jpg"


def test_woocommerce_follows_the_products_stock_and_attributes(shop):
    shop(EXPORTS["WooCommerce"])
    assert found("Stock = 7 and Cloth = 'Linen'").keys() == {"red", "back"}
    assert len(Index("shop").search(product="10")) == 2


def test_a_wix_variant_costs_its_surcharge_more(shop):
    assert "2 products in 3 variants" in shop(
        "handleId,fieldType,name,productImageUrl,price,surcharge,inventory,productOptionName1,"
        "productOptionDescription1\n"
        "p1,Product,Tee,red.jpg;back.jpg,19.9,,InStock,Size,S;M\n"
        "p1,Variant,,,,,,,S\n"
        "p1,Variant,,,,40.2,OutOfStock,,M\n"
        "p2,Product,Mug,mug.jpg,9,,InStock,,\n"
    )
    assert {row["price"] for row in found("Size = 'M'").values()} == {60.1}
    assert found("price > 50 and inventory = 'InStock'") == {}


def test_plain_rows_share_pictures_and_list_several(shop, cli):
    said = shop("sku,size,price,images\nA,S,20,red.jpg;back.jpg\nB,M,60,red.jpg;gone.jpg\n")
    assert "3 images with no row; 1 picture not in the folder, such as gone.jpg." in said
    printed = cli("search", "shop", "--text", "red", "--json", "--where", "price > 50").out
    assert json.loads(printed)["columns"]["sku"] == "B"


def test_two_addresses_that_end_alike_are_not_one_picture(shop):
    said = shop(f"sku,image,thumbnail\nA,{U}1/red.jpg,\nB,{U}2/red.jpg,\nC,{U}mug.jpg,{U}small/mug.jpg\n")
    assert "several addresses end in red.jpg" in said
    assert found("sku is not null").keys() == {"mug"}


def answers(cli, queries, *options, **expected):
    Path("queries.jsonl").write_text("".join(json.dumps(query) + "\n" for query in queries))
    printed = cli("search", "shop", "--queries", "queries.jsonl", *options, **expected).out
    return [json.loads(line) for line in printed.splitlines()]


@pytest.mark.parametrize("options", [{}, {"where": "price < 50"}, {"group_by": "product"}])
def test_many_searches_equal_each_one_alone(shop, cli, options):
    shop(EXPORTS["Shopify"])
    asked = [
        ({"id": "a", "reference": "mug", "text": "in blue"}, {"product": "mug", "text": "in blue"}),
        (
            {"image": "stray.jpg", "exclude": ["tee", "unknown"]},
            {"image": "shop/stray.jpg", "exclude": "tee"},
        ),
        ({"text": "red", "exclude": "red.jpg"}, {"text": "red", "exclude": ["red.jpg"]}),
    ]
    flags = [word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", value)]
    lines = answers(cli, [query for query, _ in asked], *flags)
    assert [line["id"] for line in lines] == ["a", 2, 3]
    for line, (_, alone) in zip(lines, asked, strict=True):
        hits = Index("shop").search(**alone, **options)
        assert [(one["id"], one["score"], one["columns"]) for one in line["results"]] == [
            (hit.id, hit.score, hit.columns) for hit in hits
        ]
    assert [one["id"] for one in lines[1]["results"]] == ["mug.jpg"]


def test_one_bad_query_costs_only_itself(shop, cli):
    shop(EXPORTS["Shopify"])
    queries = [{"reference": "hat"}, {"text": "red", "where": "price > 50"}, {"reference": "feed.csv"}]
    lines = answers(cli, [*queries, {"text": "red", "where": "prize > 1"}], fails="3 queries of 4 failed")
    assert [len(line["results"]) for line in lines] == [0, 2, 0, 0]
    assert "no product's id" in lines[0]["error"] and "cannot read image" in lines[2]["error"]
    good, bad = answers(cli, [{"text": "red"}, {"text": "red", "exlude": "a"}], fails="first 2: unknown key")
    assert good["results"] and "did you mean 'exclude'" in bad["error"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Handle,Option1 Name,Option1 Value,Variant SKU,"
            "Variant Inventory Tracker,Variant Inventory Qty,Image Src\n"
            "a,Color,Red,'0042,shopify,0,red.jpg\nb,Colour,Red,'0043,,0,back.jpg\nc,Color,Blue,x,shopify,2,blue.jpg\n",
            {"Color = 'Red'": "back red", "in_stock": "back blue", "\"Variant SKU\" = '0042'": "red"},
        ),
        (
            "ID,Type,Published,In stock?,Stock,Sale price,Date sale price ends,Regular price,Images,Parent\n"
            "1,variable,-1,1,,,,,red.jpg,\n2,variation,1,backorder,'-2,5,2020-01-01 23:59:59,20,,id:1\n"
            "3,simple,1,1,4,5,2999-01-01,20,mug.jpg,\n",
            {
                "Published = 1": "mug",
                "in_stock": "mug",
                "Stock < 0 and status = 'draft'": "red",
                "price < 10": "mug",
            },
        ),
        (
            "sku,product_type,base_image,additional_images,is_in_stock,created_at,updated_at,configurable_variations\n"
            "r,simple,red.jpg,back.jpg,1,6/23/16,11/10/17,\nb,simple,blue.jpg,,0,6/23/16,1/2/17,\n"
            'p,configurable,no_selection,back.jpg,1,,,"sku=r,color=Red|sku=b,color=Blue"\n',
            {"color = 'Blue'": "blue", "in_stock": "back red", "updated_at = '2017-11-10'": "back red"},
        ),
        (
            "handleId,fieldType,productImageUrl,visible,inventory,productOptionName1,productOptionDescription1\n"
            'a,Product,red.jpg,false,,Color,\na,Variant,,true,3,,"rgb(255,0,0):Red"\n'
            "b,Product,mug.jpg,true,OutOfStock,,\n",
            {"Color = 'Red' and in_stock and not visible": "red", "in_stock": "", "visible": "mug"},
        ),
    ],
    ids=["Shopify", "WooCommerce", "Magento", "Wix"],
)
def test_each_platforms_own_habits(shop, text, expected):
    assert "not in the folder" not in shop(text)
    assert {where: " ".join(sorted(found(where))) for where in expected} == expected


def test_a_picture_shows_the_product_whose_main_picture_it_is(shop):
    shop("sku,images\nbundle,back.jpg;mug.jpg\nmug,mug.jpg\n")
    assert found("sku is not null")["mug"]["sku"] == "mug"
    assert found("sku = 'bundle'")["mug"]["sku"] == "bundle"
