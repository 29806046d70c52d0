"""XML feeds and JSON documents."""

import json

import pytest

from square import SquareError
from square.feeds import export, variants

U = "https://shop.example/"
G = 'xmlns:g="http://base.google.com/ns/1.0"'
ITEM = f"""<id>urn:1</id><g:id>t1</g:id><title><![CDATA[Tee & café]]></title><!-- a note -->
  <g:shipping><g:price>4.99 EUR</g:price></g:shipping><g:price>
    20.00 EUR </g:price><g:availability>in_stock</g:availability><description>A <b>soft</b> tee</description>
  <g:product_detail><g:attribute_name>Fit</g:attribute_name><g:attribute_value>Slim</g:attribute_value>
  </g:product_detail><g:image_link>{U}a.jpg?w=1&amp;h=2</g:image_link>
  <g:additional_image_link>{U}b.jpg</g:additional_image_link>
  <g:additional_image_link>{U}c.jpg</g:additional_image_link>"""
RSS = f"<rss {G}><channel><title>Shop</title><item>{ITEM}</item></channel></rss>"
FEEDS = {
    "RSS": RSS,
    "Atom": f'<feed xmlns="http://www.w3.org/2005/Atom" {G}><entry>{ITEM}</entry></feed>',
    "another prefix": RSS.replace("<g:", "<n:").replace("</g:", "</n:").replace("xmlns:g", "xmlns:n"),
    "Latin-1": f'<?xml version="1.0" encoding="ISO-8859-1"?>\r\n{RSS}'.encode("latin-1"),
    "UTF-16": RSS.encode("utf-16"),
}


@pytest.mark.parametrize("form", FEEDS)
def test_a_feed_reads_the_same_in_every_form(load, form):
    assert load(FEEDS[form], name="feed.xml").values(
        "product title description price in_stock fit pictures"
    ) == [("t1", "Tee & café", "A soft tee", 20, True, "Slim", "a b c")]


def test_any_xml_by_a_layout(load):
    feed = """<shop><ads><good id="0"/></ads><goods><good id="7"><picture>a.jpg</picture><sizes>
        <size stock="0"><param name="Size">S</param><param name="Fit">Slim</param></size>
        <size stock="2"><param name="Size">M</param></size></sizes></good></goods></shop>"""
    layout = """records = "goods/good"\nvariants = "sizes.size"\nproduct = "id"\npictures = "picture"
        in_stock = "stock > 0"\noptions = { name = "param.name", value = "param" }"""
    assert load(feed, layout, "feed.xml").values("product in_stock size fit pictures") == [
        (7, False, "S", "Slim", "a"),
        (7, True, "M", None, "a"),
    ]
    with pytest.raises(SquareError, match=r"has nothing under 'sizes\.sise'"):
        load(feed, layout.replace(".size", ".sise"), "feed.xml")


def test_no_entity_is_read(load, tmp_path):
    (tmp_path / "other.txt").write_text("text of another file")
    for definition in ('"Shop"', f'SYSTEM "{(tmp_path / "other.txt").as_uri()}"'):
        feed = f"<!DOCTYPE rss [<!ENTITY own {definition}>]>{RSS.replace('soft', '&own;')}"
        with pytest.raises(SquareError, match="the entity &own; is not read"):
            load(feed, name="feed.xml")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("feed.xml", RSS.replace("Slim", "&nbsp;"), "not valid XML: line 4: Entity 'nbsp' not defined"),
        ("feed.xml", RSS[:-30], "not valid XML"),
        ("feed.xml", "<shop><good/></shop>", "no element item or entry; .*--layout"),
        ("feed.php", RSS, "holds XML; give it a name that ends in .xml"),
        ("feed.txt", '{"products": []}', "holds JSON"),
        ("feed.xml.gz", b"\x1f\x8b", "is an archive; unpack it"),
        ("feed.json", '{"products": [{"handle": ', "cannot read .* as JSON"),
        ("feed.json", '{"products": []}', "has no products"),
    ],
    ids=lambda value: ascii(value[:12]),
)
def test_a_file_that_cannot_be_read_gets_its_cause(load, name, text, message):
    with pytest.raises(SquareError, match=message):
        load(text, name=name)


@pytest.mark.parametrize("name", ["feed.xml", "feed.json", "feed.csv"])
def test_a_file_past_the_limit_is_refused_unread(tmp_path, name):
    with (tmp_path / name).open("wb") as file:
        file.truncate(3 << 30)
    with pytest.raises(SquareError, match="holds more than 1 GiB"), variants.read_variants(tmp_path / name):
        pass


RED = {"id": 5, "src": f"{U}red.jpg?v=1"}
TEE = {
    "id": 1,
    "title": "Tee",
    "handle": "tee",
    "variants": [
        {"title": "S", "option1": "Red", "featured_image": RED, "available": True, "price": "20.00"},
        {"title": "M", "option1": "Blue", "featured_image": None, "available": False, "price": "25.00"},
    ],
    "images": [RED, {"id": 6, "src": f"{U}back.jpg"}],
    "options": [{"name": "Color", "values": ["Red", "Blue"]}],
}
CAP = {**TEE, "handle": "cap"}
PAGES = [{"products": [TEE]}, {"products": [CAP]}]
DOCUMENTS = {
    "as it is served": json.dumps({"products": [TEE, CAP]}),
    "a list, from Windows": "\ufeff" + json.dumps([TEE, CAP], indent=2).replace("\n", "\r\n"),
    "pages, one after another": "\n".join(map(json.dumps, PAGES)),
    "a list of pages": json.dumps(PAGES),
    "single products": "\n".join(json.dumps({"product": product}) for product in (TEE, CAP)),
}


@pytest.mark.parametrize("form", DOCUMENTS)
def test_shopifys_json_reads_the_same_in_every_form(load, form, monkeypatch):
    monkeypatch.setattr(export, "BATCH", 5)  # The second product's variants are in two batches.
    table = load(DOCUMENTS[form], name="products.json")
    assert table.values("title price in_stock published color pictures") == 2 * [
        ("Tee", 20, True, True, "Red", "red back"),
        ("Tee", 25, False, True, "Blue", "back"),
    ]
    assert table.products == 2
