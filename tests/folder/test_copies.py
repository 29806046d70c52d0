"""`--distinct` merges copies and bursts, and nothing else."""

import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from photos import exif, scene
from PIL import Image, ImageDraw, ImageEnhance, ImageFont, ImageOps

import square
from square.folder import copies
from square.pictures.drawing import draw_shape

pytestmark = pytest.mark.usefixtures("cache", "encoder")


def indexed(folder):
    (index := square.Index(folder)).update()
    return index


def found(cli, *words):
    return [json.loads(line) for line in cli("search", *words, "--json").out.splitlines()]


def sets_of(folder):
    hits = indexed(folder).search(text="red", top=99, distinct=True)
    return sorted("".join(sorted(name[0] for name in (hit.id, *hit.others))) for hit in hits)


@pytest.fixture
def folder(tmp_path, encoder, monkeypatch):
    # Every picture is near every other, so only the pixels can tell.
    monkeypatch.setattr(
        encoder.default, "prepare", lambda image: np.append(np.ones(18), np.mean(image) / 999)
    )
    (folder := tmp_path / "photos").mkdir()
    return folder


@pytest.fixture
def bursts(folder):
    for seed in range(30):
        scene(seed).save(folder / f"{seed}.jpg")
    shutil.copy(folder / "0.jpg", folder / "0 copy.jpg")
    scene(0, (160, 120)).save(folder / "0 small.jpg", quality=60)
    for step in range(1, 40):
        frame = scene(1).crop((step / 4, 0, 305 + step / 4, 230))
        ImageEnhance.Brightness(frame).enhance(1 + step / 500).save(folder / f"1 frame {step}.jpg")
    Image.merge("RGB", scene(2).split()[::-1]).save(folder / "recoloured.jpg")
    for colour in ("red", "blue", "black"):
        draw_shape("star", colour).save(folder / f"{colour}.png")
    return folder


def test_copies_and_bursts_are_one_result_and_colour_variants_are_not(cli, bursts):
    assert len(found(cli, bursts, "--text", "red", "--top", 99)) == 75
    hits = found(cli, bursts, "--text", "red", "--top", 99, "--distinct")
    groups = sorted(
        sorted(Path(path).name for path in [hit["path"], *hit["others"]]) for hit in hits if "others" in hit
    )
    assert len(hits) == 34 and groups[0] == ["0 copy.jpg", "0 small.jpg", "0.jpg"] and len(groups[1]) == 40
    assert len(found(cli, bursts, "--text", "red", "--top", 30, "--distinct")) == 30


def test_the_largest_copy_is_the_result(bursts, tmp_path):
    with Image.open(bursts / "0 small.jpg") as small:
        small.save(reference := tmp_path / "small.png")
    scene(0, (640, 480)).save(bursts / "0 large.jpg")
    hits = indexed(bursts).search(reference, top=99, distinct=True)
    (hit,) = (hit for hit in hits if hit.id.startswith("0"))
    assert hit.id == "0 large.jpg" and sorted(hit.others) == ["0 copy.jpg", "0 small.jpg", "0.jpg"]
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)


def test_an_unliked_picture_takes_its_copies_and_its_burst_along(bursts, monkeypatch):
    monkeypatch.setattr("square.pipeline.collection.NEIGHBOURS", 30)
    index, unliked = indexed(bursts), ["0 small.jpg", "1 frame 20.jpg"]
    hits = index.search(text="red", unlike=unliked, top=99, distinct=True)
    assert len(hits) == 32 and not any(hit.others for hit in hits)
    assert len(index.search(text="red", unlike=unliked, top=99)) == 73


def test_frames_seconds_apart_may_differ_more(bursts):
    for name, shift, taken in [("a", 0, "10:00:00"), ("b", 52, "10:00:02"), ("c", 104, "18:00:00")]:
        frame = scene(77, (430, 240)).crop((shift, 0, shift + 320, 240))
        frame.save(bursts / f"{name}.jpg", exif=exif(f"2024:01:01 {taken}"))
    hits = indexed(bursts).search(text="red", distinct=True, where="taken is not null")
    assert sorted(sorted([hit.id, *hit.others]) for hit in hits) == [["a.jpg", "b.jpg"], ["c.jpg"]]


def letter(seed, total="10.00", size=(620, 877)):
    rng, page = random.Random(seed), Image.new("RGB", (620, 877), (250, 248, 240))
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(13)
    draw.rectangle((0, 0, 620, 90), (30, 70, 150))
    for line in range(18):
        draw.text((60, 130 + 32 * line), "".join(rng.choices("abcdehlmnorstu    ", k=80)), "black", font)
    draw.text((440, 780), f"Total {total}", "black", font)
    return page.resize(size)


@pytest.mark.parametrize("seconds", [None, 1, 3600])
@pytest.mark.parametrize("dark", [False, True])
def test_documents_stay_apart_by_a_digit_and_their_copies_are_merged(folder, seconds, dark):
    pages = {"a": letter(1), "b": letter(1, size=(413, 585)), "c": letter(1, "70.00"), "d": letter(2)}
    pages["e"] = letter(3).rotate(1, Image.Resampling.BICUBIC, fillcolor="grey")
    for number, (name, page) in enumerate(pages.items()):
        taken = seconds and str(np.datetime64("2024-01-01T10:00:00") + number * seconds)
        (ImageOps.invert(page) if dark else page).save(folder / f"{name}.jpg", exif=exif(taken))
    assert sets_of(folder) == ["ab", "c", "d", "e"]


def yard(visitor=None, at=0, light=1.0):
    frame = scene(5, (480, 360)).point(lambda level: 70 + level // 2)
    if visitor:
        frame.paste(visitor, (at, 200, at + 20, 260))
    grain = np.random.default_rng(at).normal(0, 3, (360, 480, 1))
    return Image.fromarray((np.asarray(frame) * light + grain).clip(0, 255).astype(np.uint8))


@pytest.mark.parametrize(
    ("seconds", "sets"),
    [
        (None, ["ab", "c", "d", "e"]),
        (86400, ["ab", "c", "d", "e"]),
        (4, ["ab", "c", "d", "e"]),
        (1, ["ab", "cd", "e"]),
    ],
)
def test_a_fixed_cameras_frames_are_one_only_if_they_show_the_same(folder, seconds, sets):
    frames = [yard(), yard(at=1, light=0.93), yard("black", 100), yard("black", 130), yard("white", 300)]
    for number, (name, frame) in enumerate(zip("abcde", frames, strict=True)):
        taken = seconds and str(np.datetime64("2024-01-01T10:00:00") + number * seconds)
        frame.save(folder / f"{name}.jpg", exif=exif(taken))
    assert sets_of(folder) == sets


def test_dates_that_only_name_a_day_make_no_burst(folder):
    for name, at in (("a", 100), ("b", 130)):
        yard("black", at).save(folder / f"{name}-20240101.jpg", exif=exif("2024:01:01 00:00:00"))
    assert sets_of(folder) == ["a", "b"]


def test_each_page_is_compared_with_a_few_and_still_finds_its_copy(folder):
    for seed in range(40):
        letter(seed, size=(310, 438)).save(folder / f"page {seed}.jpg")
    letter(7, size=(248, 351)).save(folder / "copy.jpg")
    copies._look_alike.cache_clear()
    hits = indexed(folder).search(text="red", top=99, distinct=True)
    assert [(hit.id, hit.others) for hit in hits if hit.others] == [("page 7.jpg", ["copy.jpg"])]
    assert copies._look_alike.cache_info().misses <= 2 * copies.CANDIDATES * 41


def test_small_print_keeps_large_screenshots_apart(folder):
    for name, amount in (("a", "1386"), ("b", "1886")):
        screen = Image.new("RGB", (3840, 2160), (30, 30, 30))
        ImageDraw.Draw(screen).text((900, 500), f"Amount: {amount}", "silver", ImageFont.load_default(16))
        screen.save(folder / f"{name}.png", compress_level=1)
    screen.save(folder / "c.jpg", quality=85)
    assert sets_of(folder) == ["a", "bc"]


def test_copies_are_merged_again_once_their_drive_is_back(folder):
    scene(1).save(folder / "a.jpg")
    scene(1).save(folder / "b.png")
    index = indexed(folder)
    away = folder.rename(folder.with_name("away"))
    assert len(index.search(text="red", distinct=True)) == 2
    away.rename(folder)
    assert len(index.search(text="red", distinct=True)) == 1
