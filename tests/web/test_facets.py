"""What the page offers to filter by."""

import csv

import pytest
from photos import exif, scene

from square import Index
from square.web.service import Service


@pytest.fixture
def index(tmp_path, cache, encoder):
    (folder := tmp_path / "photos").mkdir()
    for number in range(4):
        scene(number, (24, 18)).save(folder / f"{number}.png")
    return Index(folder)


def offered(index):
    return {
        facet.label: (facet.kind, facet.values or [facet.low, facet.high])
        for facet in Service(index).facets()
    }


def test_photos_offer_only_the_facts_that_they_have(index):
    index.update()
    assert offered(index) == {}
    scene(4).save(index.folder / "a.jpg", exif=exif("2024:06:30 18:00:00", "Acme", "R10"))
    scene(5).save(index.folder / "b.jpg", exif=exif("2021:01:02 08:00:00", "Acme", "R9"))
    index.update()
    assert offered(index) == {
        "Date": ("dates", ["2021-01-02", "2024-06-30"]),
        "Camera": ("choice", ["Acme R9", "Acme R10"]),
    }


def test_a_shop_offers_its_own_columns_with_the_usual_ones_first(index, tmp_path):
    columns = {
        "image": ["0.png", "1.png", "2.png", "3.png"],
        "sku": ["a", "b", "c", "d"],
        "title": ["A", "B", "C", "D"],
        "brand": ["Zed", "acme", "Zed", ""],
        "vendor": ["us"] * 4,
        "description": ["long " * 20, "b", "c", "d"],
        "added": ["2024-03-01", "2023-01-31", "", "2024-01-01"],
        "in_stock": ["yes", "", "yes", ""],
        "Farbe": ["rot", "blau", "rot", "rot"],
        "Size": ["XL", "S, M, L", "M", "XS"],
        "shoe size": ["9", "10.5", "9", "11"],
        "price": ["19.50", "5", "120", "7"],
        "empty": [""] * 4,
    }
    with (tmp_path / "shop.csv").open("w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    index.update(metadata=tmp_path / "shop.csv")
    assert list(offered(index).items()) == [
        ("Price", ("numbers", ["5", "120"])),
        ("Size", ("list", ["XS", "S", "M", "L", "XL"])),
        ("Shoe size", ("choice", ["9", "10.5", "11"])),
        ("Farbe", ("choice", ["blau", "rot"])),
        ("In stock", ("choice", ["true", "false"])),
        ("Brand", ("choice", ["acme", "Zed"])),
        ("Added", ("dates", ["2023-01-31", "2024-03-01"])),
    ]
