"""People and videos on the page."""

import io

import numpy as np
import pytest
from browser import serving
from fakes import ColourEncoder, main_colour
from footage import FigureDetector, box_of, overlap, plain, street, write_video
from PIL import Image
from playwright.sync_api import expect

from square import Index
from square.web.service import Service

HOUR = 3600


@pytest.fixture(scope="module")
def footage_index(tmp_path_factory):
    root = tmp_path_factory.mktemp("footage")
    folder = root / "footage"
    empty, yellow, purple = street(), street(("yellow", 0.2), ("red", 0.7)), street(("purple", 0.5))
    times = [0, HOUR + 123, HOUR + 124, HOUR + 126, HOUR + 140, HOUR + 141, HOUR + 142]
    write_video(folder / "gate.mp4", [empty, yellow, yellow, empty, yellow, empty, empty], times=times)
    write_video(folder / "old.avi", [empty, purple, purple], codec="mpeg4")
    street(("red", 0.1), ("blue", 0.6, 0.45)).save(folder / "two.png")
    street(("green", 0.05), ("blue", 0.8), size=(320, 400)).save(folder / "tall.png")
    plain("black").save(folder / "nobody.png")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("square.regions.people.Detector", lambda name, cache: FigureDetector())
        options = {"videos": True, "regions": ["people"], "task": "person"}
        index = Index(folder, encoder=ColourEncoder(), cache=root / "cache", **options)
        index.update()
        yield index


@pytest.fixture(scope="module")
def footage(footage_index):
    with serving(Service(footage_index, update=False)) as api:
        yield api


def drawn_box(within):
    """Where the box is on the picture, as both are laid out."""
    expect(within.locator("img")).not_to_have_js_property("naturalWidth", 0)
    picture, frame = (within.locator(part).bounding_box() for part in ("img", ".frame"))
    left = (frame["x"] - picture["x"]) / picture["width"]
    top = (frame["y"] - picture["y"]) / picture["height"]
    return left, top, left + frame["width"] / picture["width"], top + frame["height"] / picture["height"]


def check_close_up(within, colour, api):
    """The figure must fill the box, and the box most of the small picture's height."""
    box = drawn_box(within)
    picture = Image.open(io.BytesIO(api.get(within.locator("img").get_attribute("src")).content))
    figure = Image.fromarray(FigureDetector().prepare(picture)).getbbox()
    assert main_colour(picture.crop(figure)) == colour
    assert overlap(box, np.divide(figure, picture.size * 2)) > 0.6
    assert box[3] - box[1] > 0.6


def is_around(box, *figure):
    return overlap(box, box_of(*figure)) > 0.6


def chosen_box(user):
    expect(user["#references .frame"]).to_be_visible()
    return list(map(float, user.address["box"][0].split(",")))


def test_a_person_is_chosen_by_one_click_and_shown_by_a_box(user, footage):
    user.visit(footage, "/?image=two.png")
    expect(user["#who button"]).to_have_count(2)
    expect(user.alert).to_be_hidden()
    assert user.can_reach_everything()
    user.press("Person 1")
    expect(user.names.first).to_have_text("tall.png")
    expect(user["#who"]).to_be_hidden()
    assert is_around(chosen_box(user), "blue", 0.6, 0.45)
    check_close_up(user.tiles.first, "blue", footage)
    check_close_up(user["#references"], "blue", footage)

    user.press("Point at a part of two.png")
    user.press("Person 2")
    expect(user.names.first).to_have_text("gate.mp4")
    assert is_around(chosen_box(user), "red", 0.1)

    user.view("gate.mp4")
    assert is_around(drawn_box(user["#viewer"]), "red", 0.7)
    expect(user["#viewer .people button"]).to_have_count(2)
    user.press(user["#outlines span"].last)
    expect(user["#references .moment"]).to_contain_text("1:02:")
    assert user.address["image"] == ["gate.mp4"]
    assert float(user.address["at"][0]) in (HOUR + 123, HOUR + 124, HOUR + 140)
    chosen = user.address
    user.page.reload()
    expect(user["#references .moment"]).to_contain_text("1:02:")
    assert user.address == chosen


def test_a_video_plays_from_each_of_its_moments(user, footage):
    user.visit(footage, "/?text=yellow")
    moments = user[".tile:nth-child(-n+2) .moment"]
    expect(moments).to_have_count(2)
    assert sorted(moment[:9] for moment in moments.all_inner_texts()) == ["▶ 1:02:03", "▶ 1:02:20"]
    user.view("1:02:03")
    assert user.can_reach_everything()
    user.press("▶ Play from 1:02:03")
    user.page.wait_for_function(f"() => document.querySelector('video').currentTime > {HOUR + 123}")
    assert user["video"].evaluate("video => video.played.start(0)") == pytest.approx(HOUR + 123, abs=0.1)
    user.press("Close")
    expect(user["video"]).to_have_js_property("paused", True)

    user.use_tool("1:02:03", "Not like this")
    expect(user.tile("1:02:03")).to_have_count(0)
    expect(user.chips).to_have_text("Not like gate.mp4 1:02:03")

    user.view("1:02:20")
    user.press("▶ Play from 1:02:20")
    user.page.wait_for_function(f"() => document.querySelector('video').currentTime > {HOUR + 140.1}")
    user.press("Search from this")
    expect(user["#references .moment"]).to_contain_text("1:02:2")
    assert float(user.address["at"][0]) > HOUR + 140.1


def test_a_video_that_cannot_be_played_shows_its_frame(user, footage):
    user.visit(footage, "/?text=purple")
    user.view("old.avi")
    user.press("▶ Play from 0:01")
    expect(user["#viewer-note"]).to_contain_text("cannot play this video")
    expect(user["#viewer .close"]).to_be_focused()
    assert is_around(drawn_box(user["#viewer"]), "purple", 0.5)
    with user.page.expect_download() as download:
        user.press("Download")
    assert download.value.suggested_filename == "old.avi"


def test_an_address_may_name_a_moment_and_a_person_brings_the_person_task(desktop, footage):
    desktop.visit(footage, "/?image=gate.mp4&at=1:02:03&task=general")
    expect(desktop["#references .moment"]).to_have_text("1:02:03")
    expect(desktop["#heading"]).to_have_text("Best matches")
    desktop.tab_to("#who button")
    desktop.keys("Enter")
    box = chosen_box(desktop)
    assert is_around(box, "red", 0.7) or is_around(box, "yellow", 0.2)
    expect(desktop["#task"]).to_have_value("person")


def test_each_time_in_an_address_belongs_to_a_video(desktop, footage):
    desktop.visit(footage, "/?image=nobody.png&image=old.avi&at=2")
    expect(desktop["#references .moment"]).to_have_text(["", "0:02"])
    expect(desktop["#about"]).to_have_text("footage · 5 files")
    desktop.visit(footage, "/?image=old.avi&at=soon")
    expect(desktop.alert).to_contain_text('"at" is a number of seconds')
    desktop.press("Remove at: soon")
    expect(desktop["#heading"]).to_have_text("Best matches")


def test_the_page_says_that_it_looks_for_people(desktop, footage):
    desktop.visit(footage)
    held = desktop.hold("people?*")
    desktop.press(desktop.tile("two.png").locator(".use"))
    expect(desktop["#stage"]).to_have_text("Looking for people in the reference…")
    held.release()
    expect(desktop["#who button"]).to_have_count(2)
    expect(desktop["#stage"]).to_be_empty()


def test_without_downloads_no_video_plays(desktop, serve, footage_index):
    desktop.visit(serve(Service(footage_index, update=False, downloads=False)), "/?text=yellow")
    desktop.view("1:02:03")
    desktop.press("▶ Play from 1:02:03")
    expect(desktop["#viewer-note"]).to_contain_text("--allow-downloads")
