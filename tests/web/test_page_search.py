"""Asking and refining on the search page."""

import io

import pytest
from browser import serving, until
from fakes import ColourEncoder
from photos import scene
from PIL import Image
from playwright.sync_api import expect

from square import Index
from square.pictures.drawing import COLOURS
from square.web.service import Service

STAR = "/?image=red/red-star.png"
MARKUP = "<img src=x onerror=alert(1)>"


def as_file(name, image):
    image.save(buffer := io.BytesIO(), "PNG")
    return {"name": name, "mimeType": "image/png", "buffer": buffer.getvalue()}


def test_upload_search_refine_and_go_back(user, site, fixed_index):
    user.visit(site)
    expect(user["#heading"]).to_have_text("24 pictures")
    mine = fixed_index.folder / "red/red-star.png"
    user.pick("Add a reference picture", mine)
    expect(user["#references img"]).to_have_js_property("naturalWidth", 224)
    user.type("#text", "in blue\n")
    first = fixed_index.search(mine, "in blue", top=60)
    user.sees(first)

    user.press(user[".use"].first)
    user.sees(fixed_index.search(first[0].path, top=60))
    assert user.address == {"image": [first[0].id]}
    expect(user["#text"]).to_be_empty()
    user.page.go_back()
    user.sees(first)
    user.page.reload()
    user.sees(first)
    expect(user["#text"]).to_have_value("in blue")

    user.pick("Add a reference picture", {"name": f"{MARKUP}.png", "mimeType": "image/png", "buffer": b"no"})
    expect(user.alert).to_contain_text(f"{MARKUP}.png: the upload is not an image")
    user.sees(first)
    user.press("Dismiss")
    expect(user.alert).to_be_hidden()
    user.press("Remove Your picture")
    user.sees(fixed_index.search(text="in blue", top=60))


def test_words_typed_during_an_upload_stay(user, site, fixed_index):
    user.visit(site)
    held = user.hold("upload")
    user.pick("Add a reference picture", fixed_index.folder / "black/black-star.png")
    expect(user["#pick"]).to_have_attribute("aria-busy", "true")
    user.type("#text", "in ")
    held.release()
    expect(user.page.get_by_label("Remove Your picture")).to_be_visible()
    user.page.keyboard.type("blue\n")
    user.sees(fixed_index.search("black/black-star.png", "in blue", top=60))
    expect(user["#text"]).to_have_value("in blue")
    # A phone's keyboard makes way for the results.
    expect(user["#text:focus"]).to_have_count(0 if user.on_phone else 1)


def test_dropping_and_pasting(desktop, site, fixed_index):
    desktop.visit(site, f"{STAR}&text=in+green")
    held = desktop.hold("upload")
    desktop.drop(fixed_index.folder / "black/black-star.png")
    expect(desktop["#pick"]).to_have_attribute("aria-busy", "true")
    desktop.page.keyboard.type("in blue")
    held.release()
    desktop.sees(fixed_index.search("black/black-star.png", "in blue", top=60))

    desktop.drop(fixed_index.folder / "black/black-circle.png", shift=True)
    expect(desktop["#references li"]).to_have_count(2)
    copy = """async () => navigator.clipboard.write([new ClipboardItem({ "image/png": await new Promise(
      (resolve) => document.createElement("canvas").toBlob(resolve)) })])"""
    desktop.page.evaluate(copy)
    desktop.keys("ControlOrMeta+v")
    expect(desktop["#references li"]).to_have_count(3)


def test_avoid_keep_task_and_borrow(user, site, fixed_index):
    user.visit(site, f"{STAR}&text=bigger")
    user.open_options()
    user.type("#avoid", "black, yellow")
    user.keys("Tab", "ArrowRight", "ArrowRight")
    user.choose("Task", "fa")
    user.choose("Borrow", "p")
    user.pick("from a picture…", fixed_index.folder / "blue/blue-circle.png")
    expect(user["#borrowed"]).to_have_text("pattern")
    assert user.can_reach_everything()
    user.open_options()
    user.view("green-circle")
    user.press("colour")
    borrowed = {"pattern": "blue/blue-circle.png", "colour": "green/green-circle.png"}
    asked = {"avoid": ["black", "yellow"], "keep": 0.6, "task": "fashion", "top": 60}
    user.sees(fixed_index.search("red/red-star.png", "bigger", borrow=borrowed, **asked))
    user.press("Remove Your picture")
    user.sees(
        fixed_index.search("red/red-star.png", "bigger", borrow={"colour": borrowed["colour"]}, **asked)
    )
    assert user.address == {
        "image": ["red/red-star.png"],
        "text": ["bigger"],
        "avoid": ["black", "yellow"],
        "keep": ["0.6"],
        "task": ["fashion"],
        "borrow": ["colour=green/green-circle.png"],
    }


def test_borrowing_before_there_is_a_search(desktop, site, fixed_index):
    desktop.visit(site)
    desktop.view("green-circle")
    desktop.press("colour")
    desktop.press(desktop.tile("red-star").locator(".use"))
    desktop.sees(fixed_index.search("red/red-star.png", borrow={"colour": "green/green-circle.png"}, top=60))


def test_pointing_at_a_part(user, site):
    pair = Image.new("RGB", (400, 200), COLOURS["blue"])
    pair.paste(COLOURS["green"], (200, 0, 400, 200))
    user.visit(site)
    user.pick("Add a reference picture", as_file("pair.png", pair))
    expect(user["#references img"]).to_have_js_property("naturalWidth", 400)
    user.press("Point at a part of Your picture")
    user.press("Close")
    expect(user["#pointer"]).to_be_hidden()
    user.press("Point at a part of Your picture")
    expect(user["#area img"]).to_have_js_property("naturalWidth", 400)
    assert user.can_reach_everything()
    user.drag("#area", (0.6, 0.1), (0.9, 0.8))
    user.press("Use this part")
    expect(user["#references .frame"]).to_be_visible()
    expect(user.names.first).to_contain_text("green")
    box = list(map(float, user.address["box"][0].split(",")))
    assert box == pytest.approx([0.6, 0.1, 0.9, 0.8], abs=0.01)
    user.page.go_back()
    expect(user["#references .frame"]).to_be_hidden()
    user.tab_to(".point")
    user.keys("Enter", *["ArrowLeft"] * 11, "Enter")
    expect(user["#references .frame"]).to_be_visible()
    expect(user.names.first).to_contain_text("blue")


def test_each_mark_can_be_taken_back_alone(user, site):
    user.visit(site, "/?text=blue")
    user.use_tool("green-star", "More like this")
    expect(user.names.first).to_have_text("green-star.png")
    expect(user.tiles.first.locator(".rank")).to_be_hidden()
    user.use_tool("blue-circle", "Not like this")
    user.use_tool("blue-star", "Not like this")
    expect(user.tiles).to_have_count(22)
    user.press("Remove Not like blue-circle.png")
    expect(user.tile("blue-circle")).to_be_visible()
    assert user.address == {
        "text": ["blue"],
        "like": ["green/green-star.png"],
        "unlike": ["blue/blue-star.png"],
    }
    user.use_tool("green-star", "More like this")
    expect(user.names.first).to_contain_text("blue")
    user.press("Clear 1 mark")
    expect(user.tiles).to_have_count(24)


def test_everything_by_keyboard(desktop, site, fixed_index):
    desktop.visit(site, "/?exclude=blue/blue-star.png&exclude=blue/blue-circle.png&utm=1")
    desktop.keys("/")
    desktop.page.keyboard.type("blue\n")
    hits = fixed_index.search(text="blue", exclude=["blue/blue-star.png", "blue/blue-circle.png"], top=60)
    desktop.sees(hits)
    expect(desktop.chips).to_have_text(["exclude: blue/blue-star.png", "exclude: blue/blue-circle.png"])
    desktop.tab_to(".use")
    desktop.keys("ArrowRight", "Space", "ArrowRight")
    desktop.tab_to("#copy")
    desktop.keys("Enter")
    assert desktop.page.evaluate("navigator.clipboard.readText()") == str(hits[2].path)
    desktop.keys("Escape")
    expect(desktop[".use"].nth(2)).to_be_focused()
    # The results are one stop, and Tab comes back to the same picture.
    desktop.keys("Shift+Tab")
    expect(desktop.chips.last).to_be_focused()
    desktop.keys("Tab", "-")
    expect(desktop.tiles).to_have_count(21)
    expect(desktop[".use"].nth(2)).to_be_focused()
    liked = desktop.names.nth(2).inner_text()
    desktop.keys("+")
    expect(desktop.names.first).to_have_text(liked)
    expect(desktop["#results"]).to_have_attribute("aria-busy", "false")
    expect(desktop[".use"].nth(2)).to_be_focused()
    chosen = desktop.names.nth(2).get_attribute("title")
    desktop.keys("Enter")
    expect(desktop["#text"]).to_be_focused()
    assert desktop.address["image"] == [chosen]

    # A new search is entered at its best result.
    desktop.tab_to(".use")
    desktop.keys("ArrowDown", "/")
    desktop.page.keyboard.type("bigger\n")
    expect(desktop["#results"]).to_have_attribute("aria-busy", "false")
    desktop.tab_to(".use")
    expect(desktop[".use"].first).to_be_focused()


def test_a_late_reply_does_not_replace_a_newer_one(desktop, site, fixed_index):
    desktop.visit(site)
    held = desktop.hold("search")
    desktop.type("#text", "red\n")
    desktop.type("#text", "green\n")
    desktop.sees(fixed_index.search(text="green", top=60))
    held.release()
    desktop.view("green-star")
    desktop.page.mouse.click(5, 5)
    expect(desktop["#viewer"]).to_be_hidden()
    desktop.sees(fixed_index.search(text="green", top=60))


@pytest.fixture(scope="module")
def large_site(tmp_path_factory):
    root = tmp_path_factory.mktemp("large")
    (root / "photos").mkdir()
    for number in range(134):
        scene(number, (24, 18)).save(root / f"photos/{number:03}.png")
    with serving(Service(Index(root / "photos", encoder=ColourEncoder(), cache=root / "cache"))) as api:
        yield api


def test_a_long_list_keeps_its_place(desktop, large_site):
    desktop.visit(large_site)
    expect(desktop.tiles).to_have_count(60)
    desktop.view("059.png")
    desktop.press("Next")
    expect(desktop["#viewer-name"]).to_have_text("060.png")
    desktop.page.go_back()
    expect(desktop["#viewer"]).to_be_hidden()
    desktop.page.mouse.wheel(0, 10_000)
    expect(desktop.tiles).to_have_count(134)
    desktop.tile("105.png").locator(".use").hover()
    place = desktop.page.evaluate("scrollY")
    desktop.page.reload()
    until(lambda: desktop.page.evaluate("scrollY") == place)
    desktop.tile("105.png").locator(".use").dblclick(delay=200)
    expect(desktop["#heading"]).to_have_text("Best matches")
    assert desktop.address == {"image": ["105.png"]}
    desktop.page.go_back()
    until(lambda: desktop.page.evaluate("scrollY") == place)


@pytest.mark.parametrize(
    ("field", "tool", "word"), [("unlike", "Not like this", "wrong"), ("like", "More like this", "right")]
)
def test_a_mark_past_the_limit_gets_a_message(user, large_site, field, tool, word):
    marks = "".join(f"&{field}={number:03}.png" for number in range(32))
    user.visit(large_site, f"/?text=blue&copies=1{marks}")
    name = user[".tile:has(.rank:visible) .name"].first.inner_text()
    user.use_tool(name, tool)
    expect(user.alert).to_contain_text(f"At most 32 results can be marked as {word}")
    expect(user.alert).to_be_in_viewport()
    expect(user.tile(name)).to_be_visible()
    assert len(user.address[field]) == 32


def test_a_token_in_the_address_opens_the_page(desktop, serve, fixed_index):
    api = serve(Service(fixed_index), token="a+b/c=")
    desktop.visit(api, "/?token=a+b/c=")
    expect(desktop.tiles).to_have_count(24)
    desktop.page.goto(f"{api.base_url}/?token=wrong")
    expect(desktop["body"]).to_contain_text("square: wrong token")
