"""A folder's facts as filters, and how they follow its files."""

import io
import json
import os
import time

import numpy as np
import pytest
from browser import serving, until
from photos import exif, keywords, scene, write_dng, xmp

import square
from square.web.service import Service

pytestmark = pytest.mark.usefixtures("cache", "encoder")
# As `write_dng` gives them.
SHOT = "2021:05:06 07:08:09", "Acme", "Acme R1"


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "photos").joinpath("chat").mkdir(parents=True)
    place = 'exif:GPSLatitude="41,54N" exif:GPSLongitude="12,30E" xmp:Rating="1"'
    scene(1).save(folder / "rome.jpg", exif=exif(*SHOT), xmp=xmp(place, keywords("Rome", "Ann's")))
    scene(2).save(folder / "chat/IMG-20190615-WA0007.jpg")
    scene(3).save(folder / "chat/undated.jpg")
    scene(4).save(folder / "undated.bmp")
    return folder


def indexed(folder, **options):
    (index := square.Index(folder, **options)).update()
    return index


def passing(folder, where):
    return sorted(hit.path.name for hit in indexed(folder).search(text="red", where=where))


def edit_in_place(path, old, new):
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:  # The file system's clock ticks slowly.
        path.write_bytes(path.read_bytes().replace(old, new))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


@pytest.mark.parametrize(
    "where",
    [
        "keywords ilike '%rome%'",
        "contains(keywords, 'Ann''s')",
        "'Rome' in keywords",
        "keywords is not null",
        "latitude between 41.8 and 42 and longitude = 12.5",
        "taken_from = 'EXIF'",
    ],
)
def test_keywords_and_places_are_columns(folder, where):
    assert passing(folder, where) == ["rome.jpg"]


def test_a_result_says_where_its_date_came_from(cli, folder):
    search = ["search", folder, "--text", "red", "--where", "year(taken) = 2019"]
    photo = json.loads(cli(*search, "--json").out)["photo"]
    assert (photo["taken"], photo["taken_from"], photo["precision"]) == (
        "2019-06-15T00:00:00",
        "file name",
        "day",
    )
    assert "2019-06-15, from file name" in cli(*search, "--explain").out


@pytest.mark.parametrize(
    ("where", "under", "count"),
    [
        ("year(taken) = 2019", "", "2 pictures"),
        ("year(taken) = 2019", "chat", "1 picture"),
        ("taken > '2000-01-01' and folder = ''", "", "1 picture"),
        ("taken > '2000-01-01' or taken is null", "", None),
        ("rating = 1", "", None),
    ],
)
def test_a_date_filter_counts_what_it_left_out_for_having_no_date(folder, where, under, count):
    notes = indexed(folder).search(text="red", where=where, under=under).outcome.notes
    assert [note.split(".")[0] for note in notes] == [f"The filter leaves out {count} with no date"] * bool(
        count
    )


def test_the_count_is_of_pictures_beside_a_catalogue_too(folder, tmp_path):
    (tmp_path / "shop.csv").write_text("file,price\nundated.bmp,1\nundated.bmp,2\nchat/undated.jpg,9\n")
    (index := square.Index(folder)).update(metadata=tmp_path / "shop.csv")
    (note,) = index.search(text="red", where="price < 5 and year(taken) = 2019").outcome.notes
    assert "1 picture with" in note


def test_an_edit_that_keeps_the_size_and_the_time_is_noticed(folder):
    before = indexed(folder)
    vector = dict(zip(before.ids, before.vectors, strict=True))["undated.bmp"]
    edit_in_place(folder / "rome.jpg", b'Rating="1"', b'Rating="5"')
    scene(9).save(other := io.BytesIO(), "BMP")
    edit_in_place(folder / "undated.bmp", (folder / "undated.bmp").read_bytes(), other.getvalue())
    assert passing(folder, "rating = 5") == ["rome.jpg"]
    after = square.Index(folder)
    assert not np.allclose(vector, after.vectors[after.ids.index("undated.bmp")])


def test_a_sidecar_is_followed_and_nothing_is_embedded_for_it(folder, encoder):
    indexed(folder)
    (sidecar := folder / "undated.xmp").write_bytes(xmp('xmp:Rating="3"'))
    assert passing(folder, "rating = 3") == ["undated.bmp"] and not square.Index(folder).update().ignored
    edit_in_place(sidecar, b'"3"', b'"4"')
    assert passing(folder, "rating = 4") == ["undated.bmp"]
    sidecar.unlink()
    (folder / "rome.jpg").chmod(0o600)
    assert passing(folder, "rating > 1") == [] and encoder.embedded() == 4


def test_a_server_follows_a_sidecar(folder):
    with serving(Service(square.Index(folder))) as api:
        (folder / "undated.xmp").write_bytes(xmp('xmp:Rating="3"'))
        until(lambda: api.get("/api/gallery", params={"where": "rating = 3"}).json()["total"] == 1)


def test_a_list_of_format_3_opens_and_gains_the_new_facts(folder, encoder):
    path = indexed(folder).storage.manifest_path
    with np.load(path) as table:
        old = {name: table[name] for name in table if name not in ("keywords", "ctimes", "sidecar_stamps")}
    fields = ["taken", "camera", "rating", "width", "height"]
    old["facts"] = old["facts"][fields].astype([(name, old["facts"].dtype[name]) for name in fields])
    np.savez(path, **old | {"format": 3})
    os.utime(path, (time.time() + 1,) * 2)

    assert len(square.Index(folder).search(text="red", where="rating = 1 and year(taken) = 2021")) == 1
    with pytest.raises(square.SquareError, match="no column keywords yet; `square index`"):
        square.Index(folder).search(text="red", where="keywords = 'a'")
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr("hashlib.file_digest")  # No file is even read whole.
        (path.parents[3] / "digests.sqlite").unlink()
        assert passing(folder, "latitude > 0") == ["rome.jpg"] and encoder.embedded() == 4


@pytest.mark.parametrize(
    ("shot", "results"),
    [
        (SHOT, ["a.JPG"]),
        (("2021:05:06 07:08:10", "ACME", "ACME R1"), ["a.JPG"]),
        (("2021:05:06 07:09:09", "Acme", "Acme R1"), ["a.JPG", "a.dng"]),
        (("2021:05:06 07:08:09", "Acme", "Acme R2"), ["a.JPG", "a.dng"]),
        ((), ["a.JPG", "a.dng"]),
    ],
)
def test_a_jpeg_stands_for_a_raw_file_only_if_date_and_camera_agree(tmp_path, shot, results):
    (folder := tmp_path / "photos").mkdir()
    write_dng(folder / "a.dng", scene(1))
    scene(1).save(folder / "a.JPG", exif=exif(*shot))
    (folder / "a.xmp").write_bytes(xmp('xmp:Rating="4"', keywords("keeper")))
    assert passing(folder, "") == results
    assert passing(folder, "rating = 4 and keywords = 'keeper'") == results[-1:]


def test_a_raw_file_returns_when_its_jpeg_is_damaged_or_gone(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    write_dng(folder / "a.dng", scene(1))
    scene(1).save(jpeg := folder / "a.jpg", exif=exif(*SHOT))
    whole = jpeg.read_bytes()
    assert passing(folder, "") == ["a.jpg"]
    jpeg.write_bytes(whole[: len(whole) // 2])
    assert passing(folder, "") == ["a.dng"]
    jpeg.write_bytes(whole)
    assert passing(folder, "") == ["a.jpg"]
    jpeg.unlink()
    assert passing(folder, "") == ["a.dng"]


def test_the_raw_file_of_an_excluded_jpeg_stays_out(folder):
    write_dng(folder / "rome.dng", scene(1))
    summary = square.Index(folder, exclude=["rome.jpg"]).update()
    assert summary.images == 3 and "1 .dng beside an excluded JPEG" in str(summary)
    assert sorted(indexed(folder, exclude=["*.jpg"]).ids) == ["rome.dng", "undated.bmp"]


def test_a_raw_file_that_is_cut_short_is_named_beside_its_jpeg_too(folder):
    write_dng(raw := folder / "rome.dng", scene(1))
    raw.write_bytes(raw.read_bytes()[:-999])
    assert list(square.Index(folder).update().skipped) == ["rome.dng"]


@pytest.mark.parametrize("downloads", [True, False])
def test_a_server_that_withholds_originals_tells_no_place(folder, downloads):
    with serving(Service(indexed(folder), update=False, downloads=downloads)) as api:
        shown = [api.get("/api/gallery"), api.post("/api/search", json={"text": "red"})]
        assert [("41.9" in reply.text, "Rome" in reply.text) for reply in shown] == [(downloads, True)] * 2
        for asked in ({"where": '"LATITUDE" > 41'}, {"group_by": "longitude"}):
            for reply in (
                api.get("/api/gallery", params=asked),
                api.post("/api/search", json={"text": "a", **asked}),
            ):
                assert reply.is_success == downloads and ("--allow-downloads" in reply.text) != downloads
