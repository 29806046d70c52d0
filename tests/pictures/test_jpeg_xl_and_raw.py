"""JPEG XL as files and inside DNGs, and RAW files that are cut short."""

import io

import imagecodecs
import numpy as np
import pytest
import raw_files
import tifffile
from photos import exif, scene, write_dng
from PIL import Image

import square
from square.errors import ImageError
from square.pictures import images, jpegxl, raw

PIXELS = np.asarray(scene(1))


def error(data, wanted=PIXELS):
    return np.abs(np.asarray(images.load(io.BytesIO(data)), float) - wanted).mean()


@pytest.mark.parametrize(
    ("samples", "options"),
    [
        (PIXELS, {}),
        (PIXELS, {"usecontainer": True, "distance": 1}),
        (PIXELS.astype(np.uint16) * 257, {}),
        (PIXELS.astype(np.uint16) * 4, {"bitspersample": 10}),
        ((PIXELS.astype(np.float32) / 255) ** 2.2, {}),
        (np.dstack([PIXELS, np.full((240, 320), 255, np.uint8)]), {}),
        (np.stack([PIXELS, 255 - PIXELS]), {}),
    ],
    ids=["plain", "lossy", "16 bits", "10 bits", "linear floats", "alpha", "animated"],
)
def test_each_kind_of_jpeg_xl_gives_the_picture(samples, options):
    assert error(imagecodecs.jpegxl_encode(samples, effort=1, **options)) < 2


def test_one_made_from_a_jpeg_equals_that_jpeg_upright():
    scene(1).save(jpeg := io.BytesIO(), "JPEG", exif=exif(orientation=6))
    data = imagecodecs.jpegxl_encode_jpeg(jpeg.getvalue())
    upright = np.asarray(images.load(jpeg))
    assert jpegxl.header(io.BytesIO(data)).size == (240, 320) and error(data, upright) == 0
    assert error(bytes(data).replace(b"jbrd", b"free"), upright) < 2


@pytest.mark.parametrize("size", [(8, 8), (256, 144), (300, 200), (257, 1), (1, 9000), (333, 777)])
def test_its_size_is_known_before_it_is_decoded(size, monkeypatch):
    data = imagecodecs.jpegxl_encode(np.zeros(size[::-1], np.uint8), effort=1)
    assert jpegxl.header(io.BytesIO(data)).size == size
    monkeypatch.setattr(images, "MAX_PIXELS", size[0] * size[1] - 1)
    with pytest.raises(ImageError, match="larger than the limit"):
        images.load(io.BytesIO(data))


@pytest.mark.parametrize("share", [0.0001, 0.1, 0.99])
def test_a_jpeg_xl_file_that_is_cut_short_says_so(share):
    data = imagecodecs.jpegxl_encode(PIXELS, effort=1)
    with pytest.raises(ImageError, match="cut short"):
        images.load(io.BytesIO(data[: max(3, int(share * len(data)))]))


def dng_in_jpeg_xl(preview):
    """Its sensor saw only red, and it is stored on its side."""
    sensor = np.full((480, 640, 3), (40000, 2000, 2000), np.uint16)
    tags = [
        (271, "s", 0, "Acme"),
        (274, "H", 1, 6),
        (50706, "B", 4, (1, 7, 0, 0)),
        (50708, "s", 0, "Acme R1"),
    ]
    tags.append((50728, "2I", 3, (1,) * 6))  # White is where all channels are equal.
    options = {"compression": 52546, "compressionargs": {"effort": 1}, "metadata": None}
    with tifffile.TiffWriter(buffer := io.BytesIO()) as file:
        if preview:
            file.write(PIXELS, photometric="rgb", subfiletype=1, subifds=1, extratags=tags, **options)
        tags = [] if preview else tags
        file.write(
            sensor, photometric=34892, planarconfig="contig", tile=(256, 256), extratags=tags, **options
        )
    return buffer.getvalue()


def test_a_dng_in_jpeg_xl_gives_its_preview_or_else_its_sensor():
    assert error(dng_in_jpeg_xl(preview=True), np.rot90(PIXELS, -1)) < 2
    developed = images.load(io.BytesIO(dng_in_jpeg_xl(preview=False)))
    red, green, blue = np.asarray(developed).mean(axis=(0, 1))
    assert developed.height > developed.width and red > 2 * max(green, blue)


def test_no_cut_of_a_raw_file_gives_a_picture(tmp_path):
    write_dng(tmp_path / "a.dng", scene(1))
    for whole in ((tmp_path / "a.dng").read_bytes(), raw_files.tiff_based("SONY"), dng_in_jpeg_xl(True)):
        assert images.load(io.BytesIO(whole)).width > 160
        for length in np.geomspace(4, len(whole) - 20, 60).astype(int):
            with pytest.raises(ImageError):
                images.load(io.BytesIO(whole[:length]))


@pytest.mark.parametrize("make", [raw_files.cr2, raw_files.cr3, raw_files.orf, raw_files.raf, raw_files.rw2])
def test_each_container_tells_that_it_is_cut_short(make):
    with pytest.raises(ImageError, match="RAW file that is cut short"):
        images.load(io.BytesIO(make()[:-10]))


def test_a_preview_that_follows_the_sensors_data_must_be_whole_too():
    preview, sensor = raw_files.jpeg(), bytes(640 * 480 * 2)
    first = {254: 1, 259: 6, 271: b"SONY\0", 272: b"ILCE-7M3\0", 330: 256}
    first |= {513: 512 + len(sensor), 514: len(preview)}
    second = {254: 0, 256: 640, 257: 480, 258: 16, 259: 1, 262: 32803, 273: 512, 277: 1, 279: len(sensor)}
    head = (b"II*\0\x08\0\0\0" + raw_files.directory(first)).ljust(256, b"\0")
    whole = (head + raw_files.directory(second, 256)).ljust(512, b"\0") + sensor + preview
    assert not raw.is_cut_short(io.BytesIO(whole)) and raw.is_cut_short(io.BytesIO(whole[:-999]))
    assert error(whole) < 4
    with pytest.raises(ImageError, match="truncated"):
        images.load(io.BytesIO(whole[:-999] + bytes(999)))


def test_a_copy_that_stopped_early_and_ends_in_zeros_gives_no_picture(tmp_path):
    write_dng(tmp_path / "a.dng", scene(1))
    for whole in ((tmp_path / "a.dng").read_bytes(), raw_files.jpeg() + bytes(50_000)):
        assert error(whole) < 4
        with pytest.raises(ImageError, match=r"truncated|cut short"):
            images.load(io.BytesIO(whole[:2500].ljust(len(whole), b"\0")))


def test_a_vector_that_was_stored_for_a_cut_raw_file_does_not_serve(tmp_path, cache, encoder, monkeypatch):
    (folder := tmp_path / "photos").mkdir()
    write_dng(path := folder / "a.dng", scene(1))
    path.write_bytes(path.read_bytes()[:-999])
    with monkeypatch.context() as earlier:
        earlier.setattr("square.pictures.raw.is_cut_short", lambda file: False)
        assert square.Index(folder).update().images == 1
    path.rename(folder / "b.dng")
    assert square.Index(folder).update().skipped == {"b.dng": "a camera RAW file that is cut short"}


def test_no_picture_is_empty(monkeypatch):
    monkeypatch.setattr("square.pictures.decoding._tiff", lambda file, admit: Image.new("RGB", (0, 0)))
    with pytest.raises(ImageError, match="holds no pixels"):
        images.load(io.BytesIO(b"II*\0"))
