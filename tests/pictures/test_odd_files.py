"""Files as cameras, scanners and editors really write them."""

import io
import random
import struct
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageCms, ImageDraw

from square.errors import ImageError
from square.item import View
from square.pictures import decoding, images

RGB = np.asarray(
    Image.fromarray(np.random.default_rng(0).integers(30, 230, (3, 4, 3), "u1")).resize((96, 64))
)
GREY = np.asarray(Image.fromarray(RGB).convert("L"))
CMYK = np.asarray(Image.fromarray(RGB).convert("CMYK"))
TRAILER = b"\0\0SEFH" + random.Random(1).randbytes(20_000)


def saved(kind, pixels=RGB, **options):
    decoding.configure_pillow()
    Image.fromarray(pixels).save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def error(data, wanted=RGB):
    wanted = np.asarray(Image.fromarray(wanted).convert("RGB"), float)
    return np.abs(np.asarray(images.load(io.BytesIO(data))) - wanted).mean()


def with_segment(marker, body):
    jpeg = saved("JPEG")
    return jpeg[:2] + struct.pack(">BBH", 255, marker, len(body) + 2) + body + jpeg[2:]


def with_chunk(kind, body, crc=None, png=None):
    png = png or saved("PNG")
    check = struct.pack(">I", zlib.crc32(kind + body) if crc is None else crc)
    return png[:33] + struct.pack(">I", len(body)) + kind + body + check + png[33:]


def maker():
    exif = Image.Exif()
    exif[271] = "A maker of cameras"
    return exif.tobytes()


SOUND = {
    **{
        f"{kind}, bad EXIF": lambda k=kind: saved(k, exif=b"Exif\0\0nonsense")
        for kind in ("PNG", "WEBP", "JPEG")
    },
    "AVIF, bad EXIF": lambda: (
        saved("AVIF", exif=maker()).replace(b"MM\0*", b"XXXX").replace(b"II*\0", b"XXXX")
    ),
    "no end marker": lambda: saved("JPEG")[:-2],
    "half an end marker": lambda: saved("JPEG")[:-1],
    "no end marker, then a trailer": lambda: saved("JPEG")[:-2] + TRAILER,
    "progressive, no end marker": lambda: saved("JPEG", progressive=True)[:-2] + TRAILER,
    "restart markers, no end marker": lambda: saved("JPEG", restart_marker_rows=1)[:-2],
    "empty ICC segment": lambda: with_segment(0xE2, b"ICC_PROFILE\0"),
    "short JFIF segment": lambda: with_segment(0xE0, b"JFIF"),
    "text with a wrong checksum": lambda: with_chunk(b"tEXt", b"a\0b", crc=1),
    "5 MB of text": lambda: with_chunk(b"zTXt", b"a\0\0" + zlib.compress(bytes(5 << 20))),
    "short resolution chunk": lambda: with_chunk(b"pHYs", b"a"),
    "PNG with no end": lambda: saved("PNG")[:-12],
    "WebP cut in its EXIF": lambda: saved("WEBP", exif=maker())[:-9],
    "brand mif2": lambda: saved("HEIF").replace(b"ftypheic", b"ftypmif2"),
}


@pytest.mark.parametrize("name", SOUND)
def test_sound_pixels_are_read(name):
    assert error(SOUND[name]()) < 5


def test_a_mended_photo_is_still_turned_upright():
    exif = Image.Exif()
    exif[274] = 6
    assert error(saved("JPEG", np.rot90(RGB), exif=exif)[:-2]) < 5


@pytest.mark.parametrize("trailer", [b"", TRAILER], ids=["bare", "trailer"])
@pytest.mark.parametrize(
    ("kind", "options"),
    [("JPEG", {"quality": 99}), ("JPEG", {"progressive": True, "quality": 99}), ("PNG", {})],
)
def test_missing_pixels_are_refused(kind, options, trailer):
    data = saved(kind, np.tile(RGB, (6, 6, 1)), **options)
    with pytest.raises(ImageError) as refusal:
        images.load(io.BytesIO(data[: len(data) // 2] + trailer))
    assert not refusal.value.passing


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "the file is empty"),
        (b"\0\0\0\x18ftypmsf1\0\0\0\0msf1hevc", "HEIC sequence"),
        (b"\0\0\0\x14ftypavif\0\0\0\0avif" + bytes(40), "AVIF decoder refuses"),
        (b"II*\0\xff\xff\0\0", "damaged TIFF"),
    ],
)
def test_a_refusal_names_the_real_cause(data, cause):
    with pytest.raises(ImageError, match=cause):
        images.load(io.BytesIO(data))


def tiff(samples, photometric, **options):
    tifffile.imwrite(buffer := io.BytesIO(), samples, photometric=photometric, **options)
    return buffer.getvalue()


def deep(samples, kind):
    top = 1 if kind.startswith("f") else np.iinfo(kind).max
    return (samples / 255 * top).astype(kind)


@pytest.mark.parametrize("alpha", [None, "unassalpha", "assocalpha", "unspecified"])
@pytest.mark.parametrize("kind", ["u1", "u2", "u4", "i2", "f2", "f4", "f8"])
@pytest.mark.parametrize(
    ("photometric", "samples", "wanted"),
    [
        ("minisblack", GREY, GREY),
        ("miniswhite", 255 - GREY, GREY),
        ("rgb", RGB, RGB),
        ("separated", CMYK, RGB),
    ],
    ids=["grey", "white is zero", "RGB", "CMYK"],
)
def test_tiffs_of_every_depth_and_alpha(photometric, samples, wanted, kind, alpha):
    if alpha:
        cover = np.full(GREY.shape, 255.0)
        cover[:, :30] = 128
        stored = np.atleast_3d(samples) * (cover[..., None] / 255 if alpha == "assocalpha" else 1)
        samples = np.dstack([stored, cover])
        if alpha != "unspecified":
            wanted = (255 - (255.0 - np.atleast_3d(wanted)) * cover[..., None] / 255).squeeze().astype("u1")
    # 32-bit numbers state no range, so their brightest counts as white.
    samples = deep(samples, kind)
    samples[0, 0] = deep(np.array(255), kind)
    assert error(tiff(samples, photometric, extrasamples=alpha and [alpha]), wanted) < 2


def lab():
    transform = ImageCms.buildTransform(
        ImageCms.createProfile("sRGB"), ImageCms.createProfile("LAB"), "RGB", "LAB"
    )
    return np.frombuffer(transform.apply(Image.fromarray(RGB)).tobytes(), "u1").reshape(RGB.shape)


RAMP = np.tile(np.arange(65536, dtype="u2"), (3, 1))
TIFFS = {
    "planes": lambda: tiff(np.moveaxis(deep(RGB, "u2"), 2, 0), "rgb", planarconfig="separate"),
    "big-endian tiles": lambda: tiff(deep(RGB, "u2"), "rgb", byteorder=">", tile=(16, 16), compression="lzw"),
    "BigTIFF": lambda: tiff(deep(RGB, "f4"), "rgb", bigtiff=True, compression="zlib", predictor=True),
    "12 bits": lambda: tiff(deep(RGB, "u2") >> 4, "rgb", bitspersample=12),
    "JPEG inside": lambda: tiff(RGB, "rgb", compression="jpeg"),
    "YCbCr": lambda: tiff(np.asarray(Image.fromarray(RGB).convert("YCbCr")), "ycbcr", subsampling=(1, 1)),
    "Lab": lambda: tiff(lab(), "cielab"),
    "16-bit Lab": lambda: tiff(lab().astype("u2") << 8, "cielab"),
    "on its side": lambda: tiff(np.rot90(deep(RGB, "u2")), "rgb", extratags=[(274, "H", 1, 6)]),
    "a highlight": lambda: tiff(
        np.where(np.arange(96)[:, None] == 0, 9, deep(RGB, "f4")).astype("f4"), "rgb"
    ),
}


@pytest.mark.parametrize("name", TIFFS)
def test_other_tiffs(name):
    assert error(TIFFS[name]()) < 4


def test_palette_and_fax_tiffs():
    assert error(tiff(deep(GREY, "u2"), "palette", colormap=RAMP), GREY) < 1
    assert error(tiff(GREY < 128, "miniswhite"), GREY >= 128) == 0


def hdr_signal(curve):
    srgb = RGB / 255
    linear = ((srgb + 0.055) / 1.055) ** 2.4
    wide = linear @ np.array([[0.6274, 0.0691, 0.0164], [0.3293, 0.9195, 0.088], [0.0433, 0.0114, 0.8956]])
    if curve == 16:
        power = (wide * 0.0203) ** 0.1593017578125
        return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    shown = wide * 0.203
    scene = shown / (shown @ [0.2627, 0.678, 0.0593])[..., None] ** (1 / 6)
    bright = 0.17883277 * np.log((12 * scene - 0.28466892).clip(1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)


@pytest.mark.parametrize("curve", [16, 18], ids=["PQ", "HLG"])
def test_hdr_pictures_keep_their_contrast(curve):
    signal = (hdr_signal(curve) * 65535).astype("<u2")
    codes = {"color_primaries": 9, "transfer_characteristics": curve, "matrix_coefficients": 9}
    pillow_heif.from_bytes("RGB;16", (96, 64), signal.tobytes()).save(
        heic := io.BytesIO(), quality=100, **codes
    )
    avif = imagecodecs.avif_encode(signal >> 6, 95, bitspersample=10, primaries=9, transfer=curve, matrix=9)
    png = with_chunk(b"cICP", bytes([9, curve, 0, 1]), png=imagecodecs.png_encode(signal))
    assert [error(data) < 6 for data in (heic.getvalue(), avif, png)] == [True] * 3


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize(("outline", "ground"), [("white", 96), ("black", 255)])
def test_white_artwork_stays_visible(mode, outline, ground):
    art = Image.new("RGBA", (900, 900))
    ImageDraw.Draw(art).ellipse((200, 200, 700, 700), "white", outline, 12)
    art.convert(mode).save(buffer := io.BytesIO(), "PNG")
    image = images.load(buffer)
    assert (image.getpixel((0, 0))[0], image.getpixel((450, 450))[0]) == (ground, 255)


def test_a_raw_crop_ignores_exif_rotation(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    (tmp_path / "a.jpg").write_bytes(saved("JPEG", exif=exif, quality=98))
    crop = images.load(tmp_path / "a.jpg", View((60, 10, 96, 30), raw=True))
    assert np.abs(np.asarray(crop, float) - RGB[10:30, 60:]).mean() < 3 and images.is_turned(
        tmp_path / "a.jpg"
    )


def test_threads_share_one_budget(monkeypatch):
    monkeypatch.setattr(decoding, "BUDGET", 2 * 96 * 64)
    data, pair, active, peaks = saved("PNG"), threading.Barrier(2, timeout=20), [], []

    def work(_):
        with images.loaded(io.BytesIO(data)):
            active.append(1)
            pair.wait()
            peaks.append(len(active))
            pair.wait()
            active.pop()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(16)))
    assert set(peaks) == {2}
