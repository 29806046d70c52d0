"""What a shop's searches do with drafts, unknown stock, shared pictures and sales."""

import datetime
import json
from pathlib import Path

import pytest
from PIL import Image

from square import Index
from square.catalogue import computed, source

EXPORT = """\
Handle,Title,Status,Option1 Name,Option1 Value,Variant Inventory Tracker,Variant Price,Image Src
card,Card,active,Size,S,,4,fern.jpg
poster,Poster,active,Size,S,,25,fern.jpg
poster,,,,L,,60,wall.jpg
sketch,Sketch,draft,Size,S,,2,fern.jpg
mug,Mug,active,Size,S,shopify,12,mug.jpg
cap,Cap,archived,Size,S,shopify,9,cap.jpg
"""


@pytest.fixture
def shop(encoder, cli):
    Path("shop").mkdir()
    for name, colour in {"fern": "green", "wall": "blue", "mug": "red", "cap": "yellow"}.items():
        Image.new("RGB", (32, 32), colour).save(f"shop/{name}.jpg")
    Path("feed.csv").write_text(EXPORT)
    return cli("index", "shop", "--metadata", "feed.csv").out


def found(**options):
    hits = Index("shop").search(**{"text": "green", "fusion": "sum", **options})
    return " ".join(sorted(f"{hit.columns['product']}:{hit.path.stem}" for hit in hits))


def test_the_summary_says_what_was_understood_and_a_filter_what_it_lost(shop, cli):
    assert "a Shopify export of 5 products in 6 variants, 0 with no image; 4 pictures matched" in shop
    assert "Drafts or hidden: 2 products, and 2 variants in all." in shop
    assert "in_stock is unknown for 2 variants." in shop and "Variant Inventory Qty, which the file" in shop
    search = ["search", "shop", "--text", "red", "--where"]
    assert "leaves out 1 variant whose in_stock is unknown" in cli(*search, "in_stock").err
    assert "leaves out" not in cli(*search, "in_stock and price > 20").err
    kept = cli(*search, "in_stock is not false")
    assert "mug.jpg" in kept.out and "leaves out" not in kept.err


def test_drafts_are_results_only_when_asked_for(shop):
    assert found() == "card:fern mug:mug poster:wall"
    assert found(where="price < 10") == found(where="price < 10 and width = 32") == "card:fern"
    assert found(where="not published") == "cap:cap sketch:fern"
    assert found(where="Status = 'archived'") == "cap:cap"
    assert found(product="cap") == found()


def test_products_that_share_a_picture_all_stay(shop, cli):
    assert found(group_by="product") == "card:fern mug:mug poster:fern"
    assert found(group_by="product", top=2) == "card:fern poster:fern"
    assert found(group_by="product", where="price > 20") == "poster:fern"
    assert found(group_by="product", distinct=True) == found(group_by="product")
    assert found(group_by="product", rerank=lambda query, items: range(len(items))) == found(
        group_by="product"
    )
    for leaving_out in ({"product": "card"}, {"exclude": "card"}):
        assert found(**leaving_out) == "mug:mug poster:fern poster:wall"
        assert found(**leaving_out, group_by="product") == "mug:mug poster:fern"
    assert found(product="poster", group_by="product") == "card:fern mug:mug"
    assert found(exclude="fern.jpg", group_by="product") == "mug:mug poster:wall"
    Path("queries.jsonl").write_text('{"reference": "card"}\n{"reference": "mug"}\n')
    lines = cli("search", "shop", "--queries", "queries.jsonl", "--group-by", "product").out.splitlines()
    products = [{hit["columns"]["product"] for hit in json.loads(line)["results"]} for line in lines]
    assert products == [{"poster", "mug"}, {"card", "poster"}]


def test_a_layout_is_remembered_followed_and_forgotten(shop, cli):
    Path("own.csv").write_text("model,photo,cents\ntee,mug.jpg,900\n")
    assert "read as a plain table" in cli("index", "shop", "--metadata", "own.csv").err
    Path("acme.toml").write_text('product = "model"\nprice = "cents / 100"\n')
    assert "an acme export of 1 product" in cli("index", "shop", "--layout", "acme.toml").out
    assert found(where="price = 9") == "tee:mug"
    Path("acme.toml").write_text('product = "model"\nprice = "cents / 10"\n')
    assert cli("search", "shop", "--text", "red", "--where", "price = 90").out.endswith("mug.jpg\n")
    Path("acme.toml").write_text('price = "sents"\n')
    cli("index", "shop", fails="acme.toml, price: unknown column sents")
    assert "Catalogue: 1 row" in cli("index", "shop", "--layout", "auto").out


def test_a_sale_ends_although_the_file_stays(shop, cli, monkeypatch):
    class Tomorrow(datetime.date):
        @classmethod
        def today(cls):
            return datetime.date.today() + datetime.timedelta(1)

    headings = "Type,SKU,Sale price,Date sale price ends,Regular price,Images"
    Path("feed.csv").write_text(f"{headings}\nsimple,mug,5,{datetime.date.today()} 23:59:59,20,mug.jpg\n")
    search = ["search", "shop", "--text", "red", "--json", "--where", "price > 0"]
    assert json.loads(cli(*search).out)["columns"]["price"] == 5
    for module in (computed, source):
        monkeypatch.setattr(module, "date", Tomorrow)
    assert json.loads(cli(*search).out)["columns"]["price"] == 20
