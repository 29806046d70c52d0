"""ExifTool writes each kind of metadata into each format, and square reads the same back."""

import json
import os
import shutil
import subprocess

import imagecodecs
import numpy as np
import pytest
import raw_files
from footage import write_video
from photos import scene, write_dng

from square.facts.reader import read_photo
from square.facts.table import as_dict, as_row
from square.pictures.decoding import configure_pillow

PICTURES = ["jpg", "png", "tif", "webp", "gif", "heic", "avif", "jp2", "jxl"]
TIFF_BASED = {
    "nef": "NIKON",
    "nrw": "NIKON",
    "arw": "SONY",
    "pef": "PENTAX",
    "srw": "SAMSUNG",
    "erf": "EPSON",
}
RAWS = ["dng", "cr2", "cr3", "orf", "rw2", "raf", *TIFF_BASED]
WHEN, KEYWORDS = "2009:07:14 10:30:00", ["Zürich", "Smith, Ann", "海 & <b>"]
TAKEN = {"taken": "2009-07-14T10:30:00"}
PLACE = {"latitude": -33.85, "longitude": -70.25}
# What is written, the formats that have a place for it, and what must be read.
CASES = {
    "EXIF": (
        {"EXIF:DateTimeOriginal": WHEN, "EXIF:ModifyDate": "2023:01:02 03:04:05", "EXIF:Model": "Trail 2"}
        | {"EXIF:GPSLatitude": 33.85, "EXIF:GPSLatitudeRef": "S", "EXIF:Rating": 3}
        | {"EXIF:GPSLongitude": 70.25, "EXIF:GPSLongitudeRef": "W", "EXIF:XPKeywords": ";".join(KEYWORDS)},
        [name for name in (*PICTURES, *RAWS) if name != "gif"],
        TAKEN | PLACE | {"taken_from": "EXIF", "rating": 3, "keywords": KEYWORDS},
    ),
    "XMP": (
        {"XMP-photoshop:DateCreated": WHEN, "XMP-xmp:Rating": 4, "XMP-dc:Subject": KEYWORDS}
        | {"XMP-exif:GPSLatitude": -33.85, "XMP-exif:GPSLongitude": -70.25},
        [*PICTURES, *RAWS, "mp4", "mov"],
        TAKEN | PLACE | {"taken_from": "XMP", "rating": 4, "keywords": KEYWORDS},
    ),
    "IPTC": (
        {"IPTC:DateCreated": "2009:07:14", "IPTC:TimeCreated": "10:30:00+02:00"}
        | {"IPTC:CodedCharacterSet": "\x1b%G", "IPTC:Keywords": KEYWORDS},
        ["jpg", "png", "tif", "jp2", *(name for name in RAWS if name != "cr3")],
        TAKEN | {"taken_from": "IPTC", "keywords": KEYWORDS},
    ),
    "IPTC in Latin letters": ({"IPTC:Keywords": ["Zürich"]}, ["jpg", "tif"], {"keywords": ["Zürich"]}),
    "a year alone": (
        {"XMP-photoshop:DateCreated": "1965", "EXIF:DateTimeOriginal": WHEN, "EXIF:CreateDate": WHEN},
        ["jpg", "tif"],
        {"taken": "1965-01-01T00:00:00", "precision": "year", "taken_from": "XMP"},
    ),
    "XMP past one segment": (
        {"XMP-dc:Subject": [f"keyword {number}" for number in range(3000)]},
        ["jpg"],
        {"keywords": [f"keyword {number}" for number in range(3000)]},
    ),
    "PNG's own": ({"PNG:CreationTime": WHEN}, ["png"], TAKEN | {"taken_from": "PNG"}),
    "CRW's own": (
        {"CanonRaw:DateTimeOriginal": WHEN, "XMP-xmp:Rating": 2},
        ["crw"],
        TAKEN | {"taken_from": "CRW", "camera": "Canon EOS 10D", "rating": 2},
    ),
    "QuickTime's own": (
        {"Keys:CreationDate": f"{WHEN}+02:00", "Keys:GPSCoordinates": "-33.85 -70.25"},
        ["mp4", "mov"],
        TAKEN | PLACE | {"taken_from": "video"},
    ),
}


def write_bare(path):
    extension = path.suffix[1:]
    if extension == "jxl":
        path.write_bytes(imagecodecs.jpegxl_encode(np.asarray(scene(1)), effort=1, usecontainer=True))
    elif extension in PICTURES:
        scene(1).save(path)
    elif extension in ("mp4", "mov"):
        write_video(path, [scene(1)])
    elif extension == "dng":
        write_dng(path, scene(1))
    elif extension in TIFF_BASED:
        path.write_bytes(raw_files.tiff_based(TIFF_BASED[extension]))
    else:
        path.write_bytes(getattr(raw_files, extension)())


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    if not shutil.which("exiftool"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs exiftool on the PATH")
    configure_pillow()
    folder = tmp_path_factory.mktemp("bare")
    for extension in (*PICTURES, *RAWS, "crw", "mp4", "mov"):
        write_bare(folder / f"photo.{extension}")
    return folder


@pytest.mark.parametrize("case", CASES)
def test_what_exiftool_writes_is_read(bare, tmp_path, case):
    tags, extensions, wanted = CASES[case]
    paths = [tmp_path / f"photo.{extension}" for extension in extensions]
    for path in paths:
        shutil.copy(bare / path.name, path)
    (tmp_path / "tags.json").write_text(json.dumps([tags], ensure_ascii=False), "utf-8")
    command = ["exiftool", "-n", "-m", f"-json={tmp_path / 'tags.json'}", *paths]
    written = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "TZ": "UTC"})
    assert f"{len(paths)} image files updated" in written.stderr

    for path in paths:
        facts = as_dict(as_row(read_photo(path)))
        assert {name: facts.get(name) for name in wanted} == wanted, path.name
        assert case != "EXIF" or facts["camera"].endswith("Trail 2"), path.name
        assert path.suffix[1:] not in PICTURES or (facts["width"], facts["height"]) == (320, 240), path.name
