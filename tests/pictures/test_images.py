import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms

from square.errors import ImageError
from square.pictures import decoding, images

RED = (205, 38, 44)


def near(pixel, expected, tolerance=8):
    return np.abs(np.subtract(pixel, expected, dtype=int)).max() <= tolerance


@pytest.fixture(autouse=True)
def heif_writer():
    decoding.configure_pillow()


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("a.heic", "HEIF"),
        ("a.avif", "AVIF"),
        ("a.webp", "WEBP"),
        ("a.tiff", "TIFF"),
        ("a.gif", "GIF"),
        ("a.bmp", "BMP"),
        ("a.JPG", "JPEG"),
        ("a.png", "JPEG"),
    ],
)
def test_formats_are_read_by_content(tmp_path, name, kind):
    Image.new("RGB", (64, 48), RED).save(tmp_path / name, kind)
    image = images.load(tmp_path / name)
    assert (image.mode, image.size) == ("RGB", (64, 48))
    assert near(image.getpixel((30, 20)), RED)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff", "heic", "avif"])
def test_exif_rotation_is_applied_once(tmp_path, suffix):
    upright = Image.new("RGB", (64, 128), "white")
    upright.paste(RED, (0, 0, 64, 64))
    exif = Image.Exif()
    exif[274] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(tmp_path / f"a.{suffix}", exif=exif.tobytes())
    image = images.load(tmp_path / f"a.{suffix}")
    assert image.size == (64, 128)
    assert near(image.getpixel((32, 20)), RED)
    assert not image.getexif()


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_a_transparent_ground_turns_white(tmp_path, mode):
    drawing = Image.new("RGBA", (20, 20), (0, 0, 0, 0))
    drawing.paste((0, 0, 0, 255), (5, 5, 15, 15))
    drawing.convert(mode).save(tmp_path / "a.png")
    image = images.load(tmp_path / "a.png")
    assert (image.getpixel((0, 0)), image.getpixel((10, 10))) == ((255, 255, 255), (0, 0, 0))


def test_cmyk_becomes_rgb(tmp_path):
    Image.new("CMYK", (20, 20), (0, 255, 255, 0)).save(tmp_path / "a.jpg")
    assert near(images.load(tmp_path / "a.jpg").getpixel((9, 9)), (255, 0, 0))


def test_an_icc_profile_is_converted_to_srgb(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    # The same primaries under each other's names: this profile's red is sRGB's green.
    swapped = srgb.replace(b"rXYZ", b"_XYZ").replace(b"gXYZ", b"rXYZ").replace(b"_XYZ", b"gXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "wide".encode("utf-16-be"))
    for name, profile in [("swapped", swapped), ("plain", srgb), ("damaged", b"nonsense")]:
        Image.new("RGB", (8, 8), (200, 0, 0)).save(tmp_path / f"{name}.png", icc_profile=profile)
    assert near(images.load(tmp_path / "swapped.png").getpixel((0, 0)), (0, 200, 0))
    assert images.load(tmp_path / "plain.png").getpixel((0, 0)) == (200, 0, 0)
    assert images.load(tmp_path / "damaged.png").getpixel((0, 0)) == (200, 0, 0)


@pytest.mark.parametrize("suffix", ["png", "tiff"])
def test_16_bit_grey_is_rescaled(tmp_path, suffix):
    Image.fromarray(np.array([[0, 32896, 65535]], np.uint16)).save(tmp_path / f"a.{suffix}")
    assert np.asarray(images.load(tmp_path / f"a.{suffix}"))[0, :, 0].tolist() == [0, 128, 255]


def test_200_megapixels_are_accepted(tmp_path):
    Image.new("L", (16_320, 12_288), 90).save(tmp_path / "a.jpg")
    assert near(images.load(tmp_path / "a.jpg", side=224).getpixel((5, 5)), (90, 90, 90))


@pytest.mark.parametrize("side", [17_000, 100_000])
def test_more_is_refused_from_the_header_alone(tmp_path, side):
    buffer = io.BytesIO()
    Image.new("L", (1, 1)).save(buffer, "PNG")
    data = buffer.getvalue()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    (tmp_path / "huge.png").write_bytes(
        data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
    )
    with pytest.raises(ImageError, match=r"huge\.png: larger than the limit of 256 megapixels"):
        images.load(tmp_path / "huge.png")
