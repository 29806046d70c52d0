"""The page's filter controls, for photos and for a shop."""

import csv
import sys

import pytest
from browser import serving
from fakes import ColourEncoder
from photos import exif, keywords, scene, xmp
from PIL.ExifTags import Base as Tag
from playwright.sync_api import expect

from square import Index
from square.web.service import Service

MARKUP = "<img src=x onerror=alert(1)>"
# As SQL, this colour would let every product pass.
ODD = "x') or ('1'='1 ‘é’"
DESCRIPTION = (
    '<style>p { color: red }</style><p style="color: red">Soft&nbsp;<b>linen</b> &amp; cotton.</p>'
    f"<ul><li>Wash cold</li></ul>{MARKUP}<script>alert(2)</script><p>{'It lasts. ' * 80}</p>"
)


def new_index(tmp_path_factory):
    root = tmp_path_factory.mktemp("filters")
    (root / "photos").mkdir()
    return Index(root / "photos", encoder=ColourEncoder(), cache=root / "cache")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    index = new_index(tmp_path_factory)
    photos = [
        ("home/a.jpg", "2023:12:31 10:00:00", "R1", 5),
        ("home/b.jpg", "2024:06:30 18:00:00", "R1", 4),
        ("home/c.jpg", "2024:06:01 09:00:00", "R1", 2),
        ("home/d.jpg", "2024:06:02 09:00:00", "R2", 5),
        ("trip/e.jpg", "2024:06:03 09:00:00", "R1", 5),
        ("trip/f.jpg", "2024:07:01 00:00:00", "R2", 5),
    ]
    for number, (name, taken, model, stars) in enumerate(photos):
        (index.folder / name).parent.mkdir(exist_ok=True)
        tags = exif(taken, "Acme", model)
        tags[Tag.Rating] = stars
        scene(number).save(index.folder / name, exif=tags)
    scene(9).save(index.folder / "trip/g.jpg")
    place = 'exif:GPSLatitude="41,54N" exif:GPSLongitude="12,30W"'
    (index.folder / "home/a.xmp").write_bytes(xmp(place, keywords("Smith, Ann", "&lt;b>'s (1)")))
    (index.folder / "trip/e.xmp").write_bytes(xmp(elements=keywords("Smith, Anne", "&lt;b>'s (1)")))
    index.update()
    with serving(Service(index, update=False)) as api:
        yield api


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    index = new_index(tmp_path_factory)
    rows = [
        ["image", "title", "price", "Size", 'The "real" colour', "in_stock", "brand", "fit", "description"],
        ["0.png", "Shirt", "9 CAD", "S", "red", "no", "Acme", "slim", DESCRIPTION],
        ["0.png", "Shirt", "1250.50 CAD", "M", "red", "yes", "Acme", "slim", DESCRIPTION],
        ["1.png", "Sock", "5 CAD", "S, M, L", ODD, "yes", "Acme", "wide", "a < b, in size <M>"],
        ["2.png", MARKUP, "20 CAD", "XS", "blue", "", "Zed", "wide", ""],
    ]
    for number in range(3):
        scene(number).save(index.folder / f"{number}.png")
    with (path := index.folder.with_name("shop.csv")).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    index.update(metadata=path)
    with serving(Service(index, update=False)) as api:
        yield api


def shows(user, letters):
    expect(user.names).to_have_text([f"{letter}.jpg" for letter in letters])


def test_keywords_filter_and_the_large_view_gives_each_fact(user, library):
    user.visit(library)
    user.press("Keywords")
    user.tick("<b>'s (1)")
    shows(user, "ae")
    user.press("Remove Keywords: <b>'s (1)")
    user.tick("Smith, Ann")
    shows(user, "a")
    user.view("a.jpg")
    for fact in ("2023-12-31 10:00:00", "EXIF", "Smith, Ann; <b>'s (1)", "41.90000, -12.50000"):
        expect(user["#viewer"].get_by_text(fact, exact=True)).to_be_visible()


def test_a_librarys_dates_cameras_stars_and_folders(user, library):
    user.visit(library)
    user.press("Date")
    assert user.can_reach_everything()
    user.keys("Tab")
    user.page.keyboard.type("01012024")
    user.tab_to("[name=max]")
    user.page.keyboard.type("06302024\n")
    shows(user, "bcde")
    expect(user["#stage"]).to_contain_text("leaves out 1 picture with no date")
    user.press("Camera")
    user.tick("Acme R1")
    shows(user, "bce")
    user.press("Stars")
    user.tick("5 ★")
    user.tick("4 ★ or more")
    shows(user, "be")
    user.press("Folder")
    user.choose("Only in", "h")
    shows(user, "b")

    user.page.reload()
    chips = ["Date from 2024-01-01", "Date to 2024-06-30", "Camera: Acme R1", "4 ★ or more", "Folder: home"]
    expect(user.chips).to_have_text(chips)
    assert user.can_reach_everything()
    user.press("Remove Camera: Acme R1")
    shows(user, "bd")
    user.page.go_back()
    shows(user, "b")


def test_sql_joins_the_controls_and_its_mistakes_are_named(user, library):
    user.visit(library, "/?to=2024-06-30")
    user.press("Advanced")
    assert user.can_reach_everything()
    user.type("#where", "stars = 5\n")
    expect(user.alert).to_contain_text("unknown column stars")
    user.type("#where", "rating = 2 or folder = 'trip' -- mine")
    user.press("Apply")
    shows(user, "ce")
    user.choose("One per", "ca")
    shows(user, "c")
    user.press("Remove rating = 2 or folder = 'trip' -- mine")
    shows(user, "ad")
    expect(user["#where"]).to_be_empty()
    assert user.address == {"max.taken": ["2024-06-30"], "group_by": ["camera"]}


def test_without_duckdb_only_folders_are_offered(user, library, monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    user.visit(library)
    expect(user["#filter-bar button"]).to_have_text(["Folder", "Advanced"])
    user.press("Advanced")
    expect(user["#panel"]).to_contain_text("pip install duckdb")
    expect(user["#where"]).to_be_hidden()
    expect(user["#group_by"]).to_be_hidden()
    user.press("Folder")
    user.choose("Only in", "t")
    shows(user, "efg")


def test_a_shops_price_size_colour_and_stock(user, shop):
    user.visit(shop, "/?text=red")
    user.press("Size")
    expect(user["#facet .pill"]).to_have_text(["XS", "S", "M", "L"])
    user.tick("S")
    expect(user.tiles).to_have_count(2)
    user.press("In stock")
    user.tick("yes")
    expect(user.names).to_have_text(["Sock"])
    user.press("Size")
    user.tick("M")
    expect(user.tile("Shirt").locator(".price")).to_have_text("CA$1,250.50")
    expect(user.tile("Shirt").locator("dd")).to_have_text(["M", "yes"])
    user.press("Price")
    user.type("[name=min]", "5.01\n")
    expect(user.names).to_have_text(["Shirt"])
    expect(user.chips).to_have_text(["Size: S", "In stock: yes", "Size: M", "Price from 5.01"])

    user.visit(shop)
    user.press('The "real" colour')
    user.tick(ODD)
    expect(user.names).to_have_text(["Sock"])
    user.tick("blue")
    expect(user.names).to_have_text(["Sock", MARKUP])
    user.press("More")
    user.press("Fit")
    user.tick("slim")
    expect(user["#empty"]).to_have_text("No picture passes these filters.")


def test_filters_by_keyboard(desktop, shop):
    desktop.visit(shop)
    expect(desktop["#filter-bar button"].first).to_have_text("Price")
    desktop.tab_to("#filter-bar button")
    desktop.keys("Tab", "Enter", "Tab", "Space")
    expect(desktop.names).to_have_text([MARKUP])
    desktop.keys("Escape")
    expect(desktop["#panel"]).to_be_hidden()
    expect(desktop["#filter-bar :focus"]).to_have_text("Size")
    desktop.tab_to(".chip")
    desktop.keys("Enter")
    expect(desktop.tiles).to_have_count(3)


def test_the_large_view_shows_a_products_facts_as_text(user, shop):
    user.visit(shop)
    user.view("Shirt")
    expect(user["#viewer-price"]).to_have_text("CA$9.00")
    description = user["#viewer dd"].filter(has_text="linen")
    assert description.inner_text().startswith("Soft\xa0linen & cotton.\n• Wash cold\nIt lasts.")
    expect(user["#viewer dd"].filter(has_text="Acme")).to_be_in_viewport(ratio=0.9)
    expect(user["#download"]).to_be_in_viewport(ratio=0.9)
    assert user.can_reach_everything()
    user.press("Next")
    expect(user["#viewer dd"].filter(has_text="size")).to_have_text("a < b, in size <M>")
    user.press("Next")
    expect(user["#viewer-name"]).to_have_text(MARKUP)
    user.press("Previous")
    expect(user["#viewer-name"]).to_have_text("Sock")
    user.press("Close")
    expect(user["#viewer"]).to_be_hidden()
