import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from fakes import ColourEncoder, main_colour
from PIL import Image

import square
from square.pictures.drawing import draw_shape


@pytest.fixture
def photos(shapes, encoder, cache):
    return shapes / "images"


def found(cli, folder, *words):
    return [json.loads(line) for line in cli("search", folder, "--json", *words).out.splitlines()]


def test_search_indexes_first_and_leaves_the_folder_alone(cli, photos):
    before = sorted(photos.rglob("*"))
    hits = found(
        cli, "shapes/images", "--image", photos / "red-star.png", "--text", "blue", "--fusion", "sum"
    )
    assert hits[0]["path"].startswith("shapes/images/blue-")
    assert [hit["score"] for hit in hits] == sorted((hit["score"] for hit in hits), reverse=True)
    assert len(hits) == 10 and all(Path(hit["path"]).is_file() for hit in hits)
    assert sorted(photos.rglob("*")) == before


def test_the_reference_is_left_out_under_any_name(cli, photos, tmp_path):
    shutil.copy(photos / "red-star.png", photos / "twin.png")
    shutil.copy(photos / "red-star.png", tmp_path / "outside.png")
    names = {Path(hit["path"]).name for hit in found(cli, photos, "--image", "outside.png", "--top", 99)}
    assert len(names) == 23 and not names & {"red-star.png", "twin.png"}


def test_only_new_and_changed_files_are_embedded(photos, encoder):
    assert square.Index(photos).update().embedded == 24
    assert square.Index(photos).update().embedded == 0
    Image.new("RGB", (30, 30), (36, 148, 68)).save(photos / "red-star.png")
    (photos / "red-circle.png").unlink()
    index = square.Index(photos)
    summary = index.update()
    assert (summary.images, summary.embedded, summary.removed, encoder.embedded()) == (23, 1, 1, 25)
    assert "red-star.png" in [hit.id for hit in index.search(text="green", top=5)]


@pytest.mark.parametrize("precision", [None, "exact"])
def test_renaming_and_moving_embed_nothing(photos, encoder, tmp_path, precision):
    square.Index(photos, precision=precision).update()
    (photos / "red-star.png").rename(photos / "other.png")
    index = square.Index(photos.rename(tmp_path / "moved"))
    assert index.update().images == 24 and "other.png" in index.ids
    assert encoder.embedded() == 24


def test_a_truncated_file_is_named_and_its_neighbours_keep_their_vectors(cli, photos):
    draw_shape("star", "red").save(photos / "cut.jpg")
    (photos / "cut.jpg").write_bytes((photos / "cut.jpg").read_bytes()[:1500])
    (photos / "empty.png").touch()
    os.mkfifo(photos / "pipe.png")
    for _ in range(2):
        result = cli("index", photos)
        assert all(f"Skipped {name}" in result.err for name in ("cut.jpg", "empty.png", "pipe.png"))
        assert "24 images" in result.out and "3 skipped" in result.out
    index, plain = square.Index(photos), ColourEncoder()
    expected = plain.encode_images([plain.prepare(Image.open(photos / name)) for name in index.ids])
    np.testing.assert_allclose(index.vectors, expected)


def test_other_formats_are_counted_by_extension(cli, photos):
    for name in ("a.MOV", "b.mov", "c.psd"):
        (photos / name).write_bytes(b"raw")
    assert "Not read: 2 .mov, 1 .psd;" in cli("index", photos).out


def test_links_are_followed_once(photos, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (photos / "real").mkdir()
    draw_shape("star", "red").save(tmp_path / "elsewhere" / "far.png")
    draw_shape("star", "red").save(photos / "real" / "near.png")
    for name, target in [
        ("linked", tmp_path / "elsewhere"),
        ("alias", "real"),
        ("real/loop", photos),
        ("self", "self"),
    ]:
        (photos / name).symlink_to(target)
    index = square.Index(photos)
    assert index.update().images == 26
    assert {"linked/far.png", "real/near.png"} <= set(index.ids)


@pytest.mark.parametrize("name", [os.fsdecode(b"caf\xe9.png"), "a, [red] <b>\x1b[2J.png"])
def test_odd_names_are_stored_whole_and_shown_escaped(cli, photos, name):
    Image.new("RGB", (30, 30), (36, 84, 200)).save(photos / name)
    assert str(photos / name) in [hit["path"] for hit in found(cli, photos, "--text", "blue")]
    assert str(photos / name) in cli("search", photos, "--text", "blue").out.splitlines()
    table = cli("search", photos, "--text", "blue", "--explain", "--sheet", "out.png").out
    assert "caf\\xe9.png" in table or "a, [red] <b>\\x1b[2J.png" in table


def test_junk_excluded_files_and_our_own_output_are_left_out(cli, photos):
    for name in ("._x.png", ".hidden/a.png", "@eaDir/a.png", "#recycle/a.png", "old/a.png", "x/draft-1.png"):
        (photos / name).parent.mkdir(exist_ok=True)
        draw_shape("star", "red").save(photos / name)
    inside = ["--cache", photos / "store"]
    cli("index", photos, "--exclude", "old/", "--exclude", "draft-*", *inside)
    draw_shape("star", "red").save(photos / "store" / "thumbnail.png")
    for sheet in ("sheet.png", "sheet.jpg"):
        cli("search", photos, "--text", "red", "--sheet", photos / sheet, *inside)
    assert len(found(cli, photos, "--text", "red", "--top", 99, *inside)) == 24


def test_an_unmounted_drive_is_an_error_and_the_index_stays(cli, photos, encoder, tmp_path):
    cli("index", photos)
    photos.rename(tmp_path / "away")
    cli("index", photos, fails="cannot read the folder")
    assert "blue" in found(cli, photos, "--text", "blue", "--no-update", "--sheet", "out.png")[0]["path"]
    photos.mkdir()
    cli("search", photos, "--text", "blue", fails="is its drive mounted?")
    (tmp_path / "away").replace(photos)
    assert "24 images in the index: 0 embedded" in cli("index", photos).out


def test_an_unreadable_subfolder_is_not_a_deleted_one(photos, monkeypatch):
    (photos / "private").mkdir()
    (photos / "red-star.png").rename(photos / "private" / "star.png")
    index = square.Index(photos)
    index.update()
    scandir = os.scandir

    def refusing(path):
        if Path(path).name == "private":
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    summary = index.update()
    assert (summary.removed, summary.skipped) == (0, {"private": "Permission denied"})
    assert "private/star.png" in index.ids


def test_encoders_and_precisions_never_share_an_index(photos, encoder):
    for options in ({}, {"encoder": "other"}, {"encoder": "other", "precision": "exact"}):
        assert square.Index(photos, **options).update().embedded == 24
    latest = square.Index(photos)
    assert latest.update().embedded == 0
    assert (latest.embedder.encoder.info.name, latest.embedder.encoder.info.precision) == ("other", "fp32")


INDEXER = """
import os, signal, sys, fakes, square, square.encoders
class Dying(fakes.ColourEncoder):
    def encode_images(self, prepared):
        if self.images == int(sys.argv[2]):
            os.kill(os.getpid(), signal.SIGKILL)
        return super().encode_images(prepared)
square.encoders.load_encoder = lambda name, *_: Dying(name, "int8")
square.Index(sys.argv[1]).update()
"""


def indexer(folder, die_after=-1):
    return subprocess.Popen(
        [sys.executable, "-c", INDEXER, folder, str(die_after)], cwd=Path(__file__).parents[1]
    )


def test_a_killed_index_can_be_searched_and_goes_on(cli, photos):
    assert indexer(photos, die_after=12).wait() == -9
    assert 4 <= len(found(cli, photos, "--text", "red", "--no-update", "--top", 99)) <= 12
    assert "24 images in the index: 12 embedded" in cli("index", photos).out


def test_two_commands_at_once_share_the_cache(photos, tmp_path):
    copy = shutil.copytree(photos, tmp_path / "copy")
    assert [process.wait() for process in [indexer(photos), indexer(copy), indexer(photos)]] == [0, 0, 0]
    for folder in (photos, copy):
        index = square.Index(folder)
        assert index.update().embedded == 0 and len(index.embedder.store.matrix()) == 24
        assert [name.split("-")[0] for name in index.ids] == [
            list(square.pictures.drawing.COLOURS)[n] for n in index.vectors.argmax(axis=1)
        ]


def test_the_sheet_shows_the_query_beside_its_results(cli, photos):
    words = ["--image", photos / "red-star.png", "--text", "blue", "--top", 3, "--fusion", "sum"]
    cli("search", photos, *words, "--sheet", "out.png")
    sheet = Image.open("out.png")
    assert main_colour(sheet.crop((40, 70, 190, 220))) == "red"
    assert main_colour(sheet.crop((280, 70, 430, 220))) == "blue"


def test_a_sheet_replaces_only_an_earlier_sheet(cli, photos, tmp_path, monkeypatch):
    before = (photos / "red-star.png").read_bytes()
    cli("search", photos, "--text", "red", "--sheet", photos / "red-star.png", fails="did not draw it")
    assert (photos / "red-star.png").read_bytes() == before
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for _ in range(2):
        cli("search", photos, "--text", "red", "--sheet=~/out.png")
    assert (tmp_path / "home" / "out.png").exists() and not Path("~").exists()


def test_search_uses_an_mllm_only_when_asked(cli, photos, mllm):
    words = ["--image", photos / "red-star.png", "--text", "make it green", "--top", 3]
    found(cli, photos, *words)
    assert not mllm.requests
    assert "Caption: a green thing" in cli("search", photos, *words, "--mllm", "some/fake", "--explain").err
    assert len(mllm.requests) == 1
    hits = found(cli, photos, *words, "--fusion", "sum", "--alpha", 0, "--topk", 23, "--method", "grid")
    assert len(hits) == 3 and hits[0]["path"].endswith("green-star.png") and len(mllm.requests) == 2


def test_explained_terms_add_up_to_the_score(cli, photos):
    for hit in found(cli, photos, "--image", photos / "red-star.png", "--text", "blue", "--explain"):
        assert len(hit["terms"]) > 1 and sum(hit["terms"].values()) == pytest.approx(hit["score"], abs=1e-3)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["search", "shapes/images"], "needs a reference image, a text, or both"),
        (["search", "shapes/images", "--image", "gone.jpg"], "gone.jpg"),
        (["search", "shapes/images", "--image", "shapes/queries.jsonl"], "not an image"),
        (["search", "shapes/images", "--text", "x" * 10_001], "at most 10,000 characters"),
        (["search", "shapes/images", "--text", "red", "--no-update"], "run `square index`"),
        (["search", "shapes/images", "--text", "red", "--topk", "201"], "from 2 to 200"),
        (["search", "shapes/images", "--text", "red", "--keep", "2"], "between 0 and 1"),
        (["search", "shapes/images", "--txt", "red"], "--txt"),
        (["search", "shapes/images", "--text", "red", "--no-update", "--exclude", "a"], "goes without"),
        (["index", "nowhere"], "nowhere is not a folder"),
        (["index", "cache"], "no images"),
    ],
)
def test_a_mistake_gets_one_line(cli, photos, mllm, words, cause):
    cli(*words, fails=cause)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_named_and_loses_nothing(cli, photos):
    vectors = square.Index(photos).embedder.store.folder / "vectors.f32"
    vectors.symlink_to("/dev/full")
    cli("index", photos, fails="No space left on device")
    vectors.unlink()
    assert "24 images" in cli("index", photos).out


def test_a_copy_of_a_known_folder_keeps_its_exclusions_when_it_moves(cli, shapes, encoder):
    cli("index", shapes / "images")
    copy = shutil.copytree(shapes / "images", shapes / "copy")
    assert "20 images in the index: 0 embedded" in cli("index", copy, "--exclude", "red-*").out
    assert "20 images" in cli("index", copy.rename(shapes / "moved")).out
