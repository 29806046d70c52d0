"""Whatever happens to the folder or the cache, one `index` puts it right."""

import json
import logging
import os
import random
import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from fakes import ColourEncoder
from PIL import Image

import square
from square.folder.manifest import DAMAGED, Manifest
from square.mllms.answers import AnswerCache
from square.mllms.base import Answer
from square.pictures import images
from square.store.local import encode_files

pytestmark = pytest.mark.usefixtures("cache", "encoder")


@pytest.fixture
def photos(shapes):
    return shapes / "images"


def paint(path, rng):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.frombuffer(rng.randbytes(12), "u1").reshape(2, 2, 3)
    Image.fromarray(pixels).resize((8, 8)).save(path, "PNG")
    # Edits come faster here than a file system's clock ticks.
    os.utime(path, ns=(0, rng.randrange(10**18)))


def truth(folder):
    plain = ColourEncoder()
    files = sorted(folder.rglob("*.png"))
    vectors = plain.encode_images([plain.prepare(Image.open(path)) for path in files])
    return {path.relative_to(folder).as_posix(): vector for path, vector in zip(files, vectors, strict=True)}


def assert_true(index):
    found, wanted = dict(zip(index.ids, index.vectors, strict=True)), truth(index.folder)
    assert found.keys() == wanted.keys()
    assert all(np.allclose(found[name], wanted[name], atol=1e-6) for name in wanted)


def damage(path, rng):
    size, how = path.stat().st_size, rng.choice(["delete", "empty", "cut", "garble"])
    data = path.read_bytes()
    path.unlink()  # A new file, since this process may have the old one mapped.
    if how == "garble":
        path.write_bytes(rng.randbytes(size))
    elif how != "delete":
        path.write_bytes(data[: rng.randrange(size + 1) * (how == "cut")])


@pytest.mark.parametrize("seed", range(12))
def test_one_index_equals_a_fresh_cache_after_anything(tmp_path, cache, seed):
    rng, folders = random.Random(seed), [tmp_path / "a", tmp_path / "b"]
    for folder in folders:
        for number in range(5):
            paint(folder / f"{number}.png", rng)

    def interrupted(encoder, items):
        for batch in encode_files(encoder, items):
            yield batch
            raise KeyboardInterrupt

    for step in range(30):
        folder = rng.choice(folders)
        picture = rng.choice(sorted(folder.rglob("*.png")))
        action = rng.choice(["add", "edit", "rename", "delete", "interrupt", "damage", "damage", "check"])
        if action == "add":
            for number in range(rng.randrange(1, 7)):
                paint(folder / "new" / f"{step}-{number}.png", rng)
        elif action == "edit":
            paint(picture, rng)
        elif action == "rename":
            picture.rename(folder / f"moved-{step}.png")
        elif action == "delete" and picture.name != "0.png" and len(list(folder.rglob("*.png"))) > 2:
            picture.unlink()
        elif action == "interrupt":
            try:
                square.Index(folder).update(compute=interrupted)
            except KeyboardInterrupt:
                continue
        elif action == "damage":
            damage(rng.choice(sorted(path for path in cache.rglob("*") if path.is_file()) or [picture]), rng)
            square.Index(folders[0]).update()
        elif action == "check":
            (index := square.Index(folder)).update()
            assert_true(index)
    for folder in folders:
        results = []
        for index in (square.Index(folder), square.Index(folder, cache=tmp_path / "fresh")):
            index.update()
            assert_true(index)
            results.append(
                [(hit.id, hit.score) for hit in index.search(min(folder.rglob("*.png")), "in red")]
            )
        assert results[0] == results[1]


def test_a_folder_that_vanishes_midway_condemns_nothing(photos, tmp_path):
    def unplugged(encoder, items):
        items = list(items)
        photos.rename(tmp_path / "away")
        batches = list(encode_files(encoder, items))
        (tmp_path / "away").rename(photos)
        yield from batches

    assert len(square.Index(photos).update(compute=unplugged).skipped) == 24
    assert square.Index(photos).update().images == 24


def test_a_lack_of_memory_condemns_nothing(photos, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    with monkeypatch.context() as patch:
        patch.setattr(images, "decode", exhausted)
        assert set(square.Index(photos).update().skipped.values()) == {"not enough memory"}
    assert square.Index(photos).update().images == 24


def test_a_file_that_changes_after_its_hashing_poisons_nothing(photos):
    original = (photos / "red-star.png").read_bytes()

    def overwriting(encoder, items):
        items = list(items)
        shutil.copy(photos / "blue-circle.png", photos / "red-star.png")
        yield from encode_files(encoder, items)

    index = square.Index(photos)
    assert "changed while" in index.update(compute=overwriting).skipped["red-star.png"]
    (photos / "red-star.png").write_bytes(original)
    index.update()
    assert_true(index)


def test_another_folders_vectors_never_stand_in(cli, photos, tmp_path):
    index = square.Index(photos)
    index.update()
    shutil.rmtree(index.embedder.store.folder)
    for number in range(30):
        paint(tmp_path / "other" / f"{number}.png", random.Random(number))
    square.Index(tmp_path / "other").update()
    result = cli("search", photos, "--text", "red", "--no-update", fails="run `square index`")
    assert "lost the vectors of 24 pictures" in result.err
    assert index.update().embedded == 24
    assert_true(index)


def test_a_vector_that_overflows_costs_only_its_picture(photos, encoder, monkeypatch):
    encode = encoder.default.encode_images

    def overflowing(prepared):
        vectors = encode(prepared)
        vectors[0] *= np.nan if encoder.default.images == 4 else 1
        return vectors

    monkeypatch.setattr(encoder.default, "encode_images", overflowing)
    index = square.Index(photos)
    (reason,) = index.update().skipped.values()
    assert "overflowed" in reason and len(index.search(text="red")) == 10
    assert index.update().images == 24


def test_an_index_of_format_1_keeps_its_vectors_and_retries_what_it_condemned(photos, encoder):
    index = square.Index(photos)
    index.update()
    manifest = Manifest.read(index.storage.manifest_path)
    manifest.rows[3] = DAMAGED
    with np.load(index.storage.manifest_path) as table:
        old = {**table, "format": 1, "rows": manifest.rows, "errors": json.dumps({manifest.names[3]: "gone"})}
    del old["epoch"]
    np.savez(index.storage.manifest_path, **old)
    assert len(square.Index(photos).ids) == 23
    assert not square.Index(photos).update().skipped and encoder.embedded() == 24
    assert_true(square.Index(photos))


def test_damaged_settings_and_catalogues_come_back(cli, photos, cache):
    Path("shop.csv").write_text("file,price\nblue-star.png,3\n")
    cli("index", photos, "--exclude", "red-*", "--metadata", "shop.csv")
    for pattern in ("folders/*.json", "catalogues/*.parquet", "catalogues/*.npz"):
        (path,) = cache.glob(pattern)
        path.write_bytes(path.read_bytes()[:40])
        assert "20 images" in cli("index", photos).out
        assert "blue-star" in cli("search", photos, "--text", "red", "--where", "price = 3").out


def test_damaged_answers_are_named_and_left_alone(cli, photos, cache, mllm):
    answers = AnswerCache(cache)
    answers.put("key", Answer("paid for"))
    answers._rows.close()
    table = cache / "answers" / "cache.db"
    table.write_bytes(cut := table.read_bytes()[:5000])
    cli("search", photos, "--text", "red", "--mllm", "a/model", fails=str(table))
    assert table.read_bytes() == cut


def test_a_read_only_cache_is_searched_and_not_written(cli, photos, cache, tmp_path, monkeypatch):
    paint(tmp_path / "outside.png", random.Random(0))
    cli("index", photos)
    before = {path: path.read_bytes() for path in cache.rglob("*") if path.is_file()}
    access = os.access
    # Permissions do not bind the superuser.
    monkeypatch.setattr(
        os, "access", lambda path, mode: not Path(path).is_relative_to(cache) and access(path, mode)
    )
    result = cli("search", photos, "--no-update", "--image", "outside.png", "--text", "in blue")
    assert "blue" in result.out.splitlines()[0] and "read-only" in result.err
    assert {path: path.read_bytes() for path in cache.rglob("*") if path.is_file()} == before


@pytest.fixture
def albums(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    names = ["keep", "private/a", "Trip [2020]/b", "x/private/c", unicodedata.normalize("NFD", "Café/d")]
    for number, name in enumerate(names):
        paint(tmp_path / "pictures" / f"{name}.png", random.Random(number))
    return Path("pictures")


@pytest.mark.parametrize(
    ("pattern", "gone"),
    [
        ("private", "ac"),
        ("private/", "ac"),
        ("**/private/**", "ac"),
        ("**/private", "ac"),
        ("private/*", "a"),
        ("x/**/c.png", "c"),
        ("x/**/private", "c"),
        ("{root}/pictures/private", "a"),
        ("{root}/pictures/private/**", "a"),
        ("~/pictures/x", "c"),
        ("pictures/private/", "a"),
        ("./pictures/Trip [2020]", "b"),
        ("/private", "a"),
        ("Trip [2020]", "b"),
        ("Trip [2020]/*", "b"),
        ("[ab].png", "ab"),
        ("Café", "d"),
    ],
)
def test_exclude_takes_what_people_type(albums, tmp_path, monkeypatch, pattern, gone):
    square.Index(albums, exclude=[pattern.format(root=tmp_path)]).update()
    monkeypatch.chdir(albums / "x")
    (index := square.Index("..")).update()
    assert {Path(name).stem for name in index.ids} == {"keep", *"abcd"} - set(gone)


def test_a_pattern_that_matches_nothing_says_so(cli, albums, caplog):
    caplog.set_level(logging.INFO)
    said = cli("index", albums, "--exclude", "Privat", "--exclude", "x").err
    assert "--exclude Privat matches nothing" in said and "--exclude x" not in said


def test_no_link_leads_into_an_excluded_folder(albums):
    (albums / "shortcut").symlink_to("Trip [2020]")
    assert square.Index(albums, exclude=["Trip*"]).update().images == 4


def test_drives_that_number_no_folders_are_read_whole(albums, monkeypatch):
    stat = os.stat

    def unnumbered(path, **options):
        status = stat(path, **options)
        return (
            os.stat_result((status[0], 0, *status[2:]))
            if str(path).startswith("pictures") and not str(path).endswith("png")
            else status
        )

    monkeypatch.setattr(os, "stat", unnumbered)
    assert square.Index(albums).update().images == 5


@pytest.mark.parametrize("root", [".", "Photos Library.photoslibrary"])
def test_applications_previews_are_left_out(tmp_path, root):
    library = "Photos Library.photoslibrary"
    kept = [
        f"{library}/originals/A/a",
        "Old.aplibrary/Masters/2009/b",
        "L.lrlibrary/1f/originals/c",
        "Cache/d",
    ]
    previews = [
        f"{library}/resources/derivatives/masters/a",
        "Old.aplibrary/Previews/b",
        "L.lrlibrary/1f/x/c",
    ]
    previews += ["Catalog Previews.lrdata/0/e", "Shoot/CaptureOne/Cache/Thumbnails/f"]
    for number, name in enumerate(kept + previews):
        paint(tmp_path / "home" / f"{name}.png", random.Random(number))
    (index := square.Index(tmp_path / "home" / root)).update()
    assert sorted(Path(name).stem for name in index.ids) == (list("abcd") if root == "." else ["a"])
    assert not any("derivatives" in name for name in index.ids)
