"""Each source of a photo's facts, and which of them is believed."""

import json
import random
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import raw_files
from photos import exif, keywords, scene, write_dng, xmp
from PIL import Image

from square.facts.dates import date_in_name, parse_date
from square.facts.reader import read_photo
from square.facts.sidecars import Sidecars, find_sidecars
from square.facts.table import as_dict, as_row
from square.facts.xmp import read_xmp

ORIGINAL, DIGITISED, EDITED = 0x9003, 0x9004, 0x132
TAKEOUT = {"photoTakenTime": {"timestamp": "1000000000"}, "creationTime": {"timestamp": "1700000000"}}


def facts(path):
    return as_dict(as_row(read_photo(path, *find_sidecars([path]))))


def shown(date):
    return date and f"{date.moment} {date.precision.name.lower()}"


@pytest.mark.parametrize(
    ("text", "date"),
    [
        ("2009:07:14 10:30:05", "2009-07-14 10:30:05 time"),
        ("2009-07-14T10:30:05.25-08:00", "2009-07-14 10:30:05 time"),
        ("2009-07-14T10:30+02:00", "2009-07-14 10:30:00 time"),
        ("20090714 103005+0000", "2009-07-14 10:30:05 time"),
        ("2009/7/4 9:05:00", "2009-07-04 09:05:00 time"),
        ("2009:07:14 25:00:00", "2009-07-14 00:00:00 day"),
        ("2009:07:14   :  :  ", "2009-07-14 00:00:00 day"),
        ("2009-07", "2009-07-01 00:00:00 month"),
        ("2009:02:31", "2009-02-01 00:00:00 month"),
        ("1965", "1965-01-01 00:00:00 year"),
        ("19650000", "1965-01-01 00:00:00 year"),
        ("1965:  :     :  :  ", "1965-01-01 00:00:00 year"),
        ("0000:00:00 00:00:00", None),
        ("14.07.2009", None),
        ("", None),
    ],
)
def test_a_date_is_read_as_far_as_it_is_known(text, date):
    assert shown(parse_date(text, "")) == date


@pytest.mark.parametrize(
    ("name", "date"),
    [
        ("IMG-20190615-WA0007.jpg", "2019-06-15 00:00:00 day"),
        ("PXL_20190615_130509123.MP.jpg", "2019-06-15 13:05:09 time"),
        ("IMG20190615130509.jpg", "2019-06-15 13:05:09 time"),
        ("Screenshot 2019-06-15 at 1.05.09\u202fPM.png", "2019-06-15 13:05:09 time"),
        ("Screenshot 2019-06-15 at 1.05.09 p.m..png", "2019-06-15 13:05:09 time"),
        ("Screen Shot 2019-06-15 at 12.05.09 AM.png", "2019-06-15 00:05:09 time"),
        ("Bildschirmfoto 2019-06-15 um 13.05.09.png", "2019-06-15 13:05:09 time"),
        ("signal-2019-06-15-130509_002.jpeg", "2019-06-15 13:05:09 time"),
        ("photo_7_2019-06-15_13-05-09.jpg", "2019-06-15 13:05:09 time"),
        ("1965.06.15 wedding 12.tif", "1965-06-15 00:00:00 day"),
        ("FB_IMG_1560603909000.jpg", "2019-06-15 13:05:09 time"),
        ("IMG_2019.jpg", None),
        ("wallpaper-1920x1080.jpg", None),
        ("20191315.jpg", None),
        ("20990101.jpg", None),
        ("2001081234_8f3a1c.jpg", None),
        ("4020190615003.jpg", None),
        ("06-07-2019.jpg", None),
    ],
)
def test_only_a_plain_date_in_a_name_counts(name, date):
    assert shown(date_in_name(name)) == date


def test_each_source_of_the_date_yields_to_those_before_it(tmp_path):
    details = {ORIGINAL: "2001:02:03 04:05:06", DIGITISED: "2020:02:03 04:05:06"}
    tags, packet = Image.Exif(), xmp('photoshop:DateCreated="2002"')
    tags.update({EDITED: "2021:02:03 04:05:06", 0x8769: details})
    path = tmp_path / "2005-02-03.jpg"
    path.with_suffix(".xmp").write_bytes(xmp('exif:DateTimeOriginal="2003-02"'))
    path.with_suffix(".jpg.json").write_text(json.dumps(TAKEOUT))

    def date():
        scene(1).save(path, exif=tags.tobytes(), xmp=packet)
        return facts(path)["taken"][:7], facts(path)["taken_from"]

    assert date() == ("2001-02", "EXIF")
    del details[ORIGINAL]
    assert date() == ("2002-01", "XMP")
    packet = b""
    assert date() == ("2003-02", "XMP sidecar")
    path.with_suffix(".xmp").unlink()
    assert date() == ("2001-09", "Google Takeout")
    path.with_suffix(".jpg.json").unlink()
    assert date() == ("2005-02", "file name")
    path = tmp_path / "exported 2024-02-03.jpg"
    assert date() == ("2020-02", "EXIF (digitised)")
    del details[DIGITISED]
    path = tmp_path / "plain.jpg"
    assert date() == ("2021-02", "EXIF (last edit)")


def test_a_sidecars_stars_and_keywords_replace_those_inside(tmp_path):
    scene(1).save(path := tmp_path / "a.jpg", xmp=xmp('xmp:Rating="5"', keywords("old")))
    (tmp_path / "a.jpg.XMP").write_bytes(
        xmp('xmp:Rating="0"', keywords("Cafe\u0301", " two\nwords ", "Café"))
    )
    assert (facts(path)["rating"], facts(path)["keywords"]) == (0, ["Café", "two words"])


@pytest.mark.parametrize(
    "packet",
    [
        xmp('a:Rating="4"', prefix="a"),
        xmp(elements="<xap:Rating>\n 4.0 </xap:Rating>", prefix="xap"),
        xmp('xmlns:xmp="urn:other" xmp:Rating="1" b:Rating="4"', prefix="b"),
        xmp(elements='<dc:x><rdf:Description xmp:Rating="1"/></dc:x><!-- --><xmp:Rating>4</xmp:Rating>'),
        xmp('xmp:Rating="4"', "<dc:title>Q & A \x01</dc:title>") + bytes(99),
        b'\n<?xml version="1.0"?>' + xmp('xmp:Rating="4"'),
        xmp('xmp:Rating="4"').decode().encode("utf-8-sig"),
        xmp('xmp:Rating="4"').decode().encode("utf-16"),
    ],
)
def test_xmp_is_read_by_namespace_however_it_is_written(packet):
    assert read_xmp(packet).rating == 4


def test_xmp_reads_no_other_file(tmp_path):
    (secret := tmp_path / "secret").write_text("private")
    entity = f'<!DOCTYPE x [<!ENTITY e SYSTEM "{secret.as_uri()}">]>'.encode()
    assert "private" not in str(read_xmp(entity + xmp(elements=keywords("&e;"))))


@pytest.mark.parametrize(
    ("elements", "words"),
    [
        (keywords("Italy|Rome", "darktable|exported", tag="lr:hierarchicalSubject"), ["Italy", "Rome"]),
        (keywords("darktable|format|jpg", tag="lr:hierarchicalSubject"), ["old"]),
        (keywords(), None),
        ("", ["old"]),
    ],
)
def test_a_sidecar_may_hold_keywords_in_a_tree_or_remove_them_all(tmp_path, elements, words):
    scene(1).save(path := tmp_path / "a.jpg", xmp=xmp(elements=keywords("old")))
    (tmp_path / "a.xmp").write_bytes(xmp(elements=elements))
    assert facts(path).get("keywords") == words


def test_a_sidecar_is_named_wherever_it_is_cut():
    whole = xmp('xmp:Rating="4"', keywords("Rome"))
    for length in range(len(whole)):
        with pytest.raises(ValueError, match=r"cut short|not XML"):
            read_xmp(whole[:length], is_sidecar=True)


LONG = "a" * 44


@pytest.mark.parametrize(
    ("picture", "beside", "own"),
    [
        ("A.JPG", ["a.xmp", "A.JPG.xmp", "A.PNG.xmp"], ["A.JPG.xmp", "a.xmp"]),
        ("a.nef", ["a.jpg", "a.xmp"], ["a.xmp"]),
        ("a.jpg", ["a.nef", "a.xmp"], []),
        ("a.jpg", ["a.jpg(1).json", "a.png.json", "metadata.json"], []),
        ("a.jpg", ["a.json"], ["a.json"]),
        ("a(1).jpg", ["a.jpg.json", "a.jpg(1).json"], ["a.jpg(1).json"]),
        ("a(1).jpg", ["a.jpg.json", "a(1).jpg.json"], ["a(1).jpg.json"]),
        ("a(2).jpg", ["a.jpg.supplemental-metadata(2).json"], ["a.jpg.supplemental-metadata(2).json"]),
        ("a(1).jpg", ["a.jpg.json"], []),
        ("a-modifie\u0301(1).jpg", ["a.jpg(1).json"], ["a.jpg(1).json"]),
        ("my-edited-life.jpg", ["my-life.jpg.json"], []),
        (f"{LONG}bcd.jpg", [f"{LONG}bcd.jpg.json", f"{LONG}bce.jpg.json"], [f"{LONG}bcd.jpg.json"]),
        ("a-bearbeitet.jpg", ["a.jpg.json"], ["a.jpg.json"]),
        ("a.jpg", ["a.jpg.supplemental-me.json"], ["a.jpg.supplemental-me.json"]),
        (f"{LONG[3:]}.jpg", [f"{LONG[3:]}.jpg..json"], [f"{LONG[3:]}.jpg..json"]),
        (f"{LONG}.jpg", [f"{LONG}.j.json"], [f"{LONG}.j.json"]),
        (f"{LONG}b.jpg", [f"{LONG}b..json"], [f"{LONG}b..json"]),
        (f"{LONG}bcd.jpg", [f"{LONG}bc.json"], [f"{LONG}bc.json"]),
    ],
)
def test_a_sidecar_belongs_to_its_own_picture(picture, beside, own):
    assert Sidecars([picture, *beside]).of(picture) == own


def test_the_title_tells_whose_a_json_file_with_a_cut_name_is(tmp_path):
    (tmp_path / f"{LONG}bc.json").write_text(json.dumps(TAKEOUT | {"title": f"{LONG}bc first.jpg"}))
    for ending, is_its in ((" first", True), (" first-edited", True), (" ", True), (" second", False)):
        scene(1).save(path := tmp_path / f"{LONG}bc{ending}.jpg")
        assert ("taken" in facts(path)) == is_its


def test_takeout_gives_the_place_unless_that_is_two_zeros(tmp_path):
    scene(1).save(path := tmp_path / "a.jpg")
    record = TAKEOUT | {"geoData": {"latitude": 0.0, "longitude": 0.0}}
    (tmp_path / "a.jpg.json").write_text(json.dumps(record), "utf-8-sig")
    assert "latitude" not in facts(path) and facts(path)["taken"] == "2001-09-09T01:46:40"
    record["geoData"] = {"latitude": None, "longitude": 8.5}
    record["geoDataExif"] = {"latitude": 0.0, "longitude": -3.5}
    (tmp_path / "a.jpg.json").write_text(json.dumps(record))
    assert (facts(path)["latitude"], facts(path)["longitude"]) == (0, -3.5)


@pytest.mark.parametrize(
    ("name", "data"),
    [("a.xmp", b""), ("a.xmp", b"words"), ("a.json", b"{"), ("a.json", b'{"photoTakenTime": 3}')],
)
def test_a_damaged_sidecar_is_named_and_costs_nothing_else(tmp_path, caplog, name, data):
    scene(1).save(path := tmp_path / "a.jpg", exif=exif("2001:02:03 04:05:06"))
    (tmp_path / name).write_bytes(data)
    assert facts(path)["taken_from"] == "EXIF" and f"{name} is left out" in caplog.text


@pytest.mark.parametrize(
    ("make", "model", "camera"),
    [
        (b"Acme\0\x9c\x11", b"Trail 2  \0\xfe", "Acme Trail 2"),
        ("EASTMAN KODAK COMPANY", "KODAK DX4900 ZOOM DIGITAL CAMERA", "KODAK DX4900 ZOOM DIGITAL CAMERA"),
        ("Zeiß".encode(), "Ü1".encode(), "Zeiß Ü1"),
        ("Acme", None, "Acme"),
    ],
)
def test_a_camera_has_one_clean_name(tmp_path, make, model, camera):
    scene(1).save(path := tmp_path / "a.jpg", exif=exif(None, make, model))
    assert facts(path)["camera"] == camera


def test_a_pngs_metadata_may_follow_its_pixels(tmp_path):
    scene(1).save(path := tmp_path / "a.png")
    chunk = b"eXIf" + exif("2001:02:03 04:05:06", orientation=6).tobytes()[6:]
    data = path.read_bytes()
    late = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    path.write_bytes(data[:-12] + late + data[-12:])
    assert (facts(path)["taken"], facts(path)["width"]) == ("2001-02-03T04:05:06", 240)


def test_jpeg_xls_metadata_may_be_compressed(tmp_path):
    data = imagecodecs.jpegxl_encode(np.asarray(scene(1)), effort=1, usecontainer=True)
    packed = raw_files.box(b"brob", b"xml " + imagecodecs.brotli_encode(xmp('xmp:Rating="3"')))
    (path := tmp_path / "a.jxl").write_bytes(bytes(data) + packed)
    assert facts(path)["rating"] == 3


def test_no_damage_to_a_header_stops_the_reader(tmp_path):
    tags, rng = exif("2001:02:03 04:05:06", "Acme", "R1"), random.Random(0)
    tags[0x8825] = {1: "N", 2: (1.0, 2.0, 3.0), 3: "E", 4: (4.0, 5.0, 6.0)}
    for extension in ("jpg", "png", "webp"):
        scene(1, (16, 16)).save(tmp_path / f"a.{extension}", exif=tags, xmp=xmp('xmp:Rating="3"'))
    write_dng(tmp_path / "a.dng")
    originals = [path.read_bytes() for path in sorted(tmp_path.iterdir())]
    for original in (*originals, raw_files.crw(), raw_files.cr3(), raw_files.orf()):
        for _ in range(150):
            data = bytearray(original)
            for _ in range(3):
                data[rng.randrange(min(len(data), 400))] = rng.choice([0, 1, 5, 12, 255, rng.randrange(256)])
            (tmp_path / "damaged").write_bytes(data)
            assert json.dumps(as_dict(as_row(read_photo(tmp_path / "damaged"))), allow_nan=False)
