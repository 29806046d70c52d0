"""The page's tools for a photo library, at desktop and phone widths."""

import base64
import io
import shutil
import zipfile
from pathlib import Path

import pytest
from browser import serving, until
from fakes import FakeMLLM, counting_answer
from photos import exif, scene
from PIL import Image
from playwright.sync_api import expect
from test_web_page import SEND, browser, index, query_of, visit  # noqa: F401

from square import Assistant, Index
from square.mllms.base import Answer
from square.pictures.drawing import COLOURS, draw_shape
from square.web import watching
from square.web.service import Service

# ruff: noqa: F811
SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 800}},
    "phone": {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True},
}
STAR = "/?image=red/red-star.png"


@pytest.fixture(params=SCREENS)
def show(request, visit, index):
    def open_page(path="/", service=None, **options):
        page = visit(service or Service(index), path, **SCREENS[request.param], **options)
        page.is_phone = request.param == "phone"
        return page

    return open_page


def names(page):
    return page.locator(".tile .name")


def options(page):
    if page.is_phone:
        page.get_by_label("Options").click()


def fill(folder, count):
    for number in range(count):
        scene(number, (24, 18)).save(folder / f"{number:03}.png")


def test_pointing_at_a_part(show, index):
    pair = Image.new("RGB", (400, 200), COLOURS["blue"])
    pair.paste(COLOURS["green"], (200, 0, 400, 200))
    pair.save(index.folder / "pair.png")
    page = show("/?image=pair.png")
    page.locator(".point").click()
    expect(page.locator("#area img")).to_have_js_property("naturalWidth", 400)
    area = page.locator("#area").bounding_box()
    page.mouse.move(area["x"] + 0.6 * area["width"], area["y"] + 0.1 * area["height"])
    page.mouse.down()
    page.mouse.move(area["x"] + 0.9 * area["width"], area["y"] + 0.8 * area["height"])
    page.mouse.up()
    page.get_by_text("Search from this part").click()
    expect(page.locator("#references .frame")).to_be_visible()
    expect(names(page).first).to_contain_text("green")
    assert list(map(float, query_of(page)["box"][0].split(","))) == pytest.approx(
        [0.6, 0.1, 0.9, 0.8], abs=0.01
    )
    page.go_back()
    expect(page.locator("#references .frame")).to_be_hidden()
    page.locator(".point").press("Enter")
    for key in ["ArrowLeft"] * 11 + ["Enter"]:
        page.keyboard.press(key)
    expect(page.locator("#references .frame")).to_be_visible()
    expect(names(page).first).to_contain_text("blue")


def test_a_liked_picture_stays_in_front_until_its_mark_is_taken_back(show):
    page = show("/?text=blue")
    star = page.locator(".tile", has_text="green-star")
    star.locator(".use").press("+")
    expect(names(page).first).to_have_text("green-star.png")
    expect(star.locator(".like")).to_have_attribute("aria-pressed", "true")
    expect(star.locator(".rank")).to_be_empty()
    star.locator(".use").press("+")
    expect(names(page).first).to_contain_text("blue")
    assert "like" not in query_of(page)


def test_the_address_takes_fields_that_have_no_control(show):
    page = show("/?reference=red/red-star.png&exclude=blue/blue-star.png&exclude=blue/blue-circle.png&utm=1")
    expect(page.locator(".tile")).to_have_count(21)
    page.locator("#text").press_sequentially("in blue")
    page.keyboard.press("Enter")
    expect(names(page).first).to_contain_text("blue")
    expect(page.locator(".tile")).to_have_count(21)
    assert len(query_of(page)["exclude"]) == 2


def test_marks_dates_copies_and_nothing_fitting(show, index, encoder):
    encoder.default.calibration = (20.0, -15.0)
    draw_shape("star", "blue").save(index.folder / "dated.jpg", exif=exif("2024:06:30 18:00:00"), quality=95)
    page = show("/?text=blue+green")
    expect(page.locator(".tile")).to_have_count(24)
    page.locator(".tile", has_text="green-star").locator(".zoom").click()
    page.locator("#like").click()
    expect(page.locator("#marks")).to_have_text("Clear 1 mark")
    expect(names(page).nth(3)).to_contain_text("green")
    page.locator(".tile", has_text="blue-circle").locator(".use").press("-")
    expect(page.locator(".tile")).to_have_count(23)
    assert query_of(page)["text"] == ["blue green"]
    page.locator("#marks").click()
    expect(page.locator(".tile")).to_have_count(24)
    page.get_by_text("+1").click()
    expect(page.locator(".tile")).to_have_count(25)

    options(page)
    expect(page.locator("#to")).to_be_hidden()
    page.get_by_text("Dates and more").click()
    page.fill("#to", "2024-06-30")
    expect(names(page)).to_have_text(["dated.jpg"])
    expect(page.locator("#nothing")).to_be_hidden()
    page.fill("#text", "a leather sofa")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Nothing here matches well")).to_be_visible()
    expect(names(page)).to_have_text(["dated.jpg"])


def test_downloads(show, index):
    page = show("/?text=blue")
    page.locator(".tile .zoom").first.click()
    first = Path(page.input_value("#path"))
    with page.expect_download() as download:
        page.locator("#download").click()
    assert download.value.suggested_filename == first.name
    assert Path(download.value.path()).read_bytes() == first.read_bytes()
    page.keyboard.press("Escape")
    expect(page.locator(".tile .use").first).to_be_focused()
    with page.expect_download() as download:
        for key in ("x", "ArrowRight", "x", "d"):
            page.keyboard.press(key)
    assert len(zipfile.ZipFile(download.value.path()).namelist()) == 2
    expect(page.locator("#download-all")).to_have_text("Download 2 pictures")


def test_originals_behind_a_token_need_the_flag(index):
    key, wanted = {"authorization": "Bearer a"}, {"id": ["red/red-star.png", "blue/blue-star.png"]}
    with serving(Service(index), "a") as api:
        assert "--allow-downloads" in api.get("/api/original", params=wanted, headers=key).json()["error"]
    with serving(Service(index, downloads=True), "a") as api:
        archive = zipfile.ZipFile(io.BytesIO(api.get("/api/original", params=wanted, headers=key).content))
        assert all(archive.read(name) == (index.folder / name).read_bytes() for name in wanted["id"])
        assert api.get("/api/original", params={"id": "../secret"}, headers=key).status_code == 404


def test_the_page_follows_the_folder(show, index):
    page = show("/?text=blue")
    expect(page.locator(".tile")).to_have_count(24)
    (index.folder / "blue" / names(page).first.inner_text()).unlink()
    (index.folder / "green").rename(index.folder / "leaves")
    (index.folder / "torn.jpg").write_bytes(b"\xff\xd8 torn")
    expect(page.locator(".tile")).to_have_count(23)
    expect(page.locator("#about")).to_contain_text("23 pictures")
    expect(page.locator("#under option", has_text="leaves (4)")).to_have_count(1)
    expect(page.locator('.name[title^="leaves/"]')).to_have_count(4)
    page.get_by_text("1 file could not be read").click()
    expect(page.locator("#skipped p")).to_contain_text("torn.jpg")


def test_the_server_polls_where_events_fail_and_follows_new_settings(index, tmp_path, monkeypatch):
    def no_events(*_, **__):
        raise OSError("OS file watch limit reached")

    monkeypatch.setattr("watchfiles.watch", no_events)
    monkeypatch.setattr(watching, "POLL", 0.1)
    (shop := tmp_path / "shop.csv").write_text("file,price\nblue-star.png,1\n")
    with serving(Service(index)) as api, serving(Service(Index(index.folder), update=False)) as still:
        Index(index.folder, exclude=["red"]).update(metadata=shop)
        shop.write_text("file,cost\nblue-star.png,2\n")
        fill(index.folder, 2)
        until(
            lambda: (
                [api.get("/api/status").json()[key] for key in ("images", "columns")]
                == [22, ["file", "cost"]]
            )
        )
        assert still.get("/api/status").json()["version"] == 1


def test_an_empty_folder_that_fills_and_a_status_that_fails(show, index, tmp_path):
    (empty := tmp_path / "empty").mkdir()
    page = show(service=Service(Index(empty)))
    expect(page.locator("#indexing")).to_contain_text("Indexing stopped")
    page.route("**/api/status", lambda route: route.abort(), times=1)
    expect(page.locator("#offline")).to_be_visible()
    shutil.copytree(index.folder / "red", empty / "red")
    expect(page.locator(".tile")).to_have_count(4)
    expect(page.locator("#indexing")).to_be_hidden()
    expect(page.locator("#offline")).to_be_hidden()


def test_a_new_picture_starts_a_new_search(show, index):
    page = show(f"{STAR}&text=in+blue&keep=0")
    first = names(page).first.get_attribute("title")
    page.locator(".tile .use").first.dblclick(delay=200)
    expect(page.locator("#references img")).to_have_attribute("alt", first)
    assert query_of(page) == {"image": [first]}
    expect(page.locator("#keep")).to_be_disabled()
    page.fill("#text", "in green")
    expect(page.locator("#keep")).to_be_enabled()
    page.keyboard.press("Enter")
    page.evaluate("window.plainDrop = true")
    page.evaluate(SEND, ["drop", base64.b64encode((index.folder / "red/red-star.png").read_bytes()).decode()])
    expect(page.locator("#references img")).to_have_attribute("alt", "Your picture")
    assert list(query_of(page)) == ["image"]
    options(page)
    page.fill("#avoid", ",".join("abcdefghi"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("at most 8 things to avoid")


def test_browsing_groups_and_does_not_offer_avoid(show, index, tmp_path):
    rows = [f"{path.name},{path.parent.name}" for path in index.folder.rglob("*.png")]
    (tmp_path / "shop.csv").write_text("\n".join(["file,colour", *rows]))
    index.update(metadata=tmp_path / "shop.csv")
    page = show()
    expect(page.locator(".tile")).to_have_count(24)
    expect(page.locator("#avoid")).to_be_disabled()
    options(page)
    page.select_option("#group_by", "colour")
    expect(page.locator(".tile")).to_have_count(6)


def test_the_large_view_and_the_scroll_position_survive_back(show, index):
    fill(index.folder, 230)
    page = show()
    expect(names(page).first).to_have_text("000.png")
    page.locator(".tile .zoom").nth(59).dispatch_event("click")
    page.get_by_label("Next").click()
    expect(page.locator("#viewer-name")).to_have_text("060.png")
    assert page.locator("#path").evaluate("box => box.scrollHeight <= box.clientHeight + 2")
    page.go_back()
    expect(page.locator("#viewer")).to_be_hidden()
    until(lambda: page.evaluate("scrollTo(0, 1e6), document.querySelectorAll('.tile').length") == 254)
    page.locator(".tile .use").nth(240).scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    page.reload()
    until(lambda: page.evaluate("scrollY") == place)
    page.locator(".tile .use").nth(240).dispatch_event("click")
    expect(page.locator("#heading")).to_have_text("Best matches")
    page.go_back()
    until(lambda: page.evaluate("scrollY") == place)


def test_a_failed_model_says_so_and_my_caption_counts(show, index):
    broken = FakeMLLM(lambda parts: Answer(error="cannot reach the server"))
    page = show(f"{STAR}&text=in+blue", Service(index, assistant=Assistant(broken, topk=4, method="grid")))
    expect(page.locator("#stage")).to_contain_text("Keeping the first pass: cannot reach")
    expect(page.locator("#open-grid")).to_be_hidden()
    page.fill("#caption", "a yellow one")
    page.locator("#go").click()
    until(lambda: page.evaluate("location.search").endswith("caption=a+yellow+one"))
    expect(page.locator("#caption")).to_have_value("a yellow one")

    counting = FakeMLLM(counting_answer)
    counting.local = False
    page = show(f"{STAR}&text=in+blue", Service(index, assistant=Assistant(counting, captions=False, topk=4)))
    expect(page.locator("#stage")).to_contain_text("did not solve the test grids")


def test_a_token_with_a_plus_opens_and_a_wrong_one_gets_a_sentence(show):
    page = show("/?token=a+b/c=", token="a+b/c=")
    expect(page.locator("#heading")).to_have_text("24 pictures")
    page.goto(page.url + "?token=wrong")
    expect(page.locator("body")).to_contain_text("square: wrong token")


def test_controls_fit_a_finger(visit, index):
    page = visit(Service(index), f"{STAR}&text=blue&copies=1", **SCREENS["phone"])
    expect(page.locator(".tile")).to_have_count(23)
    page.get_by_label("Options").click()
    page.locator(".tile .zoom").first.click()
    small = """() => [...document.querySelectorAll("button, select, a, input:not([type=checkbox])")]
      .filter((one) => one.checkVisibility({ opacityProperty: true }))
      .filter((one) => Math.min(one.offsetWidth, one.offsetHeight) < 44).map((one) => one.outerHTML)"""
    assert page.evaluate(small) == [] and page.evaluate("document.documentElement.scrollWidth") <= 360
