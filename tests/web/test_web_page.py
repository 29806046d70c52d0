"""The search page in a real browser."""

import base64
import re
import threading
from contextlib import ExitStack
from itertools import product
from urllib.parse import parse_qs, urlsplit

import pytest
from browser import chromium, new_page, serving
from fakes import FakeMLLM, colour_answer
from playwright.sync_api import expect

from square import Assistant, Index
from square.pictures.drawing import COLOURS, SHAPES, draw_shape
from square.web.service import Service

MARKUP = "<img src=x onerror=alert(1)>"
SEND = """([kind, data]) => {
  const transfer = new DataTransfer();
  transfer.items.add(new File([Uint8Array.from(atob(data), (c) => c.charCodeAt(0))], "mine.png"));
  document.dispatchEvent(kind === "paste"
    ? new ClipboardEvent(kind, { clipboardData: transfer })
    : new DragEvent(kind, { dataTransfer: transfer, shiftKey: kind === "drop" && !window.plainDrop }));
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def index(tmp_path, cache, encoder):
    for colour, shape in product(COLOURS, SHAPES):
        (tmp_path / "photos" / colour).mkdir(parents=True, exist_ok=True)
        draw_shape(shape, colour).save(tmp_path / "photos" / colour / f"{colour}-{shape}.png")
    return Index(tmp_path / "photos")


@pytest.fixture
def visit(browser):
    with ExitStack() as stack:

        def open_page(service, path="/", token=None, wait=True, **options):
            address = str(stack.enter_context(serving(service, token, wait=wait)).base_url)
            page = stack.enter_context(new_page(browser, address, **options))
            page.goto(address + path)
            return page

        yield open_page


def query_of(page):
    return parse_qs(urlsplit(page.url).query)


def shows(page, hits):
    expect(page.locator(".tile .name")).to_have_text([hit.path.name for hit in hits])


def test_upload_search_refine_and_go_back(visit, index):
    page = visit(Service(index), "/?token=sesame", token="sesame")
    expect(page.locator("#heading")).to_have_text("24 pictures")
    assert query_of(page) == {}
    mine = index.folder / "red/red-star.png"
    page.set_input_files("#file", mine)
    expect(page.locator("#references img")).to_have_js_property("naturalWidth", 224)
    page.keyboard.type("in blue\n")
    first = index.search(mine, "in blue", top=60)
    shows(page, first)

    page.locator(".tile .use").first.click()
    shows(page, index.search(first[0].path, top=60))
    assert query_of(page) == {"image": [first[0].id]}
    page.keyboard.type("in green\n")
    shows(page, index.search(first[0].path, "in green", top=60))

    page.go_back()
    page.go_back()
    for again in (lambda: None, page.reload):
        again()
        shows(page, first)
        expect(page.locator("#text")).to_have_value("in blue")
        expect(page.locator("#references img")).to_have_attribute("alt", "Your picture")

    page.set_input_files("#file", {"name": f"{MARKUP}.png", "mimeType": "image/png", "buffer": b"no picture"})
    expect(page.get_by_role("alert")).to_contain_text(f"{MARKUP}.png: the upload is not an image")
    shows(page, first)

    for count, kind in enumerate(("drop", "paste"), 2):
        data = (index.folder / f"black/black-{SHAPES[count]}.png").read_bytes()
        page.evaluate(SEND, [kind, base64.b64encode(data).decode()])
        expect(page.locator("#references li")).to_have_count(count)
    expect(page.get_by_role("alert")).to_be_hidden()
    page.locator("#references button").first.click()
    shows(page, index.search([index.folder / f"black/black-{s}.png" for s in SHAPES[2:]], "in blue", top=60))


def test_controls_and_markup_at_phone_width(visit, index, tmp_path):
    draw_shape("star", "green").rotate(9).save(index.folder / "green" / f"{MARKUP}.png")
    rows = [f"{c}/{c}-{s}.png,{s},{n}" for c in COLOURS for n, s in enumerate(SHAPES)]
    (tmp_path / "shop.csv").write_text("\n".join(["path,sku,price", *rows, f"green/{MARKUP}.png,{MARKUP},1"]))
    index.update(metadata=tmp_path / "shop.csv")
    phone = {"viewport": {"width": 360, "height": 700}, "color_scheme": "dark", "has_touch": True}
    page = visit(Service(index), "/?image=red/red-star.png", **phone)
    expect(page.locator(".tile")).to_have_count(24)
    page.get_by_label("Options").click()
    page.fill("#text", f"green {MARKUP}")
    page.fill("#avoid", "black, yellow")
    page.fill("#where", "price < 2")
    page.get_by_role("slider").fill("0.8")
    page.select_option("#group_by", "sku")
    page.select_option("#under", "green")
    expect(page.locator(".tile")).to_have_count(3)
    assert query_of(page) == {
        "image": ["red/red-star.png"],
        "text": [f"green {MARKUP}"],
        "avoid": ["black", "yellow"],
        "keep": ["0.8"],
        "under": ["green"],
        "where": ["price < 2"],
        "group_by": ["sku"],
    }
    page.locator(".tile", has_text=f"{MARKUP}.png").locator(".zoom").click()
    expect(page.locator("#viewer dd", has_text=MARKUP)).to_have_count(1)
    expect(page.locator("#viewer-name")).to_have_text(f"{MARKUP}.png")
    expect(page.locator('img[src="x"]')).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 20, 22)")


def test_keyboard_and_scrolling(visit, index):
    for number in range(60):
        draw_shape("star", "black").resize((20 + number, 20)).save(index.folder / f"small-{number}.png")
    page = visit(
        Service(index), "/?copies=1", permissions=["clipboard-read"], viewport={"width": 700, "height": 500}
    )
    expect(page.locator(".tile")).to_have_count(60)
    page.keyboard.press("/")
    page.keyboard.type("blue\n")
    expect(page.locator("#heading")).to_have_text("Best matches")
    hits = index.search(text="blue", top=100)
    page.evaluate("scrollTo(0, 1e6)")
    shows(page, hits)

    # Past Options and Search, the results are one stop.
    for key in ("Tab", "Tab", "Tab", "ArrowRight", "Space", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator("#path")).to_have_value(str(hits[2].path))
    page.get_by_text("Copy path").press("Enter")
    assert page.evaluate("navigator.clipboard.readText()") == str(hits[2].path)
    page.keyboard.press("Escape")
    expect(page.locator(".tile .use").nth(2)).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#references img")).to_have_attribute("alt", hits[2].id)


def test_the_mllm_follows_the_first_pass(visit, index):
    turn = threading.Semaphore(0)
    model = FakeMLLM(lambda parts: turn.acquire(timeout=30) and colour_answer(parts).replace("thing", MARKUP))
    service = Service(index, assistant=Assistant(model, topk=6, method="grid"))
    page = visit(service, "/?image=red/red-star.png&text=in+blue")
    shows(page, index.search(index.folder / "red/red-star.png", "in blue", top=60))
    expect(page.locator("#stage")).to_contain_text("writing a caption")
    turn.release()
    expect(page.locator("#caption")).to_have_value(f"a blue {MARKUP}")
    expect(page.locator("#stage")).to_contain_text("reranking the top 6")
    turn.release(10)
    expect(page.locator("#stage")).to_have_text("The model reranked the top 6.")
    expect(page.locator(".tile .name").first).to_have_text("blue-star.png")
    page.get_by_text("See the marked grid").click()
    expect(page.locator("#grid img")).not_to_have_js_property("naturalWidth", 0)
    page.keyboard.press("Escape")

    page.fill("#caption", "a yellow one")
    page.keyboard.press("Enter")
    expect(page.locator(".tile .name", has_text="yellow").first.locator("../span").first).to_have_text(
        re.compile("^[1-3]$")
    )
    assert query_of(page)["caption"] == ["a yellow one"]
    page.get_by_text("Restore the model's").click()
    expect(page.locator("#caption")).to_have_value(f"a blue {MARKUP}")


def test_the_gallery_fills_as_it_is_indexed(visit, index, encoder, monkeypatch):
    go_on, encode = threading.Event(), encoder.default.encode_images

    def held(prepared):
        if encoder.default.images > 4:
            go_on.wait(60)
        return encode(prepared)

    monkeypatch.setattr(encoder.default, "encode_images", held)
    page = visit(Service(index), wait=False)
    expect(page.locator("#indexing")).to_contain_text("4 of 24 pictures")
    expect(page.locator(".tile")).to_have_count(4)
    page.fill("#text", "half typed")
    go_on.set()
    expect(page.locator(".tile")).to_have_count(24)
    expect(page.locator("#indexing")).to_be_hidden()
    expect(page.locator("#text")).to_have_value("half typed")


def test_a_shops_tiles_show_the_title_the_price_and_what_was_filtered_on(visit, index, tmp_path):
    rows = [f"{size},{MARKUP},red/red-star.png,{price} CAD,Acme" for size, price in (("S", 9), ("M", 1250.5))]
    (tmp_path / "shop.csv").write_text("\n".join(["size,title,image,price,brand", *rows]))
    index.update(metadata=tmp_path / "shop.csv")
    for query in ("", "&text=red"):
        tile = visit(Service(index), f"/?where=size%3D'M'{query}", locale="en-US").locator(".tile")
        expect(tile.locator(".name")).to_have_text(MARKUP)
        expect(tile.locator(".price")).to_have_text("CA$1,250.50")
        expect(tile.locator(".columns > *")).to_have_text(["size", "M"])
