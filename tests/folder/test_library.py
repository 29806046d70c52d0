"""Boxes, feedback, photos' own facts, fits and RAW files."""

import json
from pathlib import Path

import numpy as np
import pytest
from fakes import FakeMLLM, colour_answer, main_colour
from photos import exif, scene, write_dng
from PIL import Image

import square
from square.pictures import images
from square.pictures.drawing import COLOURS

pytestmark = pytest.mark.usefixtures("cache", "encoder")


def indexed(folder, **options):
    (index := square.Index(folder)).update(**options)
    return index


def found(cli, *words):
    return [json.loads(line) for line in cli("search", *words, "--json").out.splitlines()]


@pytest.fixture
def photos(shapes):
    """With one picture that is blue on the left and green on the right, and is stored on its side."""
    pair = Image.new("RGB", (200, 100), COLOURS["blue"])
    pair.paste(COLOURS["green"], (100, 0, 200, 100))
    pair.transpose(Image.Transpose.ROTATE_90).save(shapes / "images/pair.jpg", exif=exif(orientation=6))
    return shapes / "images"


def test_a_box_is_what_the_encoder_and_the_mllm_see(cli, photos):
    model = FakeMLLM()
    index, assistant = indexed(photos), square.Assistant(model, topk=4, method="grid")
    for box, colour in [((0, 0, 0.45, 1), "blue"), ([(0.55, 0, 1, 1)], "green")]:
        hits = index.search(photos / "pair.jpg", box=box, top=30)
        assert hits[0].id.startswith(colour) and len(hits) == 24
        index.search(photos / "pair.jpg", "in red", box=box, assistant=assistant)
        assert [main_colour(one.parts[0]) for one in model.requests[-2:]] == [colour] * 2
    assert "green" in found(cli, photos, "--image", photos / "pair.jpg", "--box", "0.55, 0, 1, 1")[0]["path"]


@pytest.mark.parametrize("box", ["10,10,50,50", "0.5,0,0.2,1", "0,0,1", "left", "0,0,nan,1"])
def test_a_wrong_box_is_explained(cli, photos, box):
    cli("search", photos, "--image", photos / "pair.jpg", "--box", box, fails="fractions from 0 to 1")
    cli("search", photos, "--text", "red", "--box", box, fails="one box for each")


def test_a_data_sets_box_counts_and_changing_it_makes_the_run_stale(cli, photos):
    for box, colour in [([0, 0, 0.45, 1], "blue"), ("0.55,0,1,1", "green"), (["0", "0", ".45", "1"], "blue")]:
        Path("shapes/queries.jsonl").write_text(json.dumps({"id": "q", "reference": "pair.jpg", "box": box}))
        cli("retrieve", "--dataset", "shapes")
        ranking = square.Run().rankings()["q"].ranking
        assert ranking[0].startswith(colour) and "pair.jpg" not in ranking


@pytest.mark.parametrize("fusion", ["default", "sum"])
def test_marks_move_the_ranking_and_the_text_stays(cli, photos, fusion):
    words = [photos, "--text", "blue or green", "--fusion", fusion, "--explain", "--top", 30]
    for liked, unliked in [("blue", "green"), ("green", "blue")]:
        hits = found(
            cli, *words, "--like", photos / f"{liked}-star.png", "--unlike", photos / f"{unliked}-star.png"
        )
        names = [Path(hit["path"]).name for hit in hits if "pair" not in hit["path"]]
        assert all(name.startswith(liked) for name in names[:3])
        assert {f"{liked}-star.png", f"{unliked}-star.png"}.isdisjoint(names)
        assert all(sum(hit["terms"].values()) == pytest.approx(hit["score"], abs=1e-3) for hit in hits)


@pytest.fixture
def library(tmp_path):
    folder = tmp_path / "library"
    (folder / "2024 Rome").mkdir(parents=True)
    stars = b'<x xmp:Rating="5"/>'
    scene(1).save(
        folder / "2024 Rome/a.jpg", exif=exif("2024:06:30 18:30:00", "Apple", "iPhone 15", 6), xmp=stars
    )
    scene(2).save(
        folder / "2024 Rome/b.webp", exif=exif("2024:07:01 09:00:00", "NIKON CORPORATION", "NIKON D750")
    )
    scene(3, (64, 48)).save(
        folder / "c.jpg", exif=exif("0000:00:00 00:00:00"), xmp=b"<xmp:Rating>2</xmp:Rating>"
    )
    scene(4, (64, 48)).save(folder / "d.png", exif=b"Exif\0\0nonsense")
    write_dng(folder / "e.dng", scene(5))
    return folder


@pytest.mark.parametrize(
    ("where", "names"),
    [
        ("taken >= '2024-07-01'", "b"),
        ("taken = '2024-06-30'", "a"),
        ("taken between '2021-01-01' and '2024-06-30'", "ae"),
        ("taken > '2024-06-30 12:00' and taken < '2024-07-01T08:00'", "a"),
        ("year(taken) = 2024", "ab"),
        ("taken is null", "cd"),
        ("camera ilike '%iphone%' or camera = 'NIKON D750'", "ab"),
        ("camera = ‘Acme R1’", "e"),
        ("rating >= 2", "ac"),
        ("height > width", "a"),
        ("width < 100", "cd"),
        ("folder = '2024 Rome'", "ab"),
    ],
)
def test_photos_are_filtered_by_what_they_know(library, where, names):
    hits = indexed(library).search(text="red", where=where)
    assert sorted(hit.path.stem for hit in hits) == list(names)


@pytest.mark.parametrize(
    "date", ["'30.06.2024'", "'01/02/2024'", "'31-01-24'", "'June 2024'", "2024", "2024-06-30"]
)
@pytest.mark.parametrize("column", ["taken", "added"])
def test_a_date_is_never_compared_as_text(library, tmp_path, column, date):
    (tmp_path / "shop.csv").write_text("file,added\nc.jpg,31.01.2024\n")
    with pytest.raises(square.SquareError, match=r"2024-06-30|cannot apply"):
        indexed(library, metadata=tmp_path / "shop.csv").search(text="red", where=f"{column} > {date}")


def test_a_catalogues_column_wins_and_the_two_kinds_mix(library, tmp_path):
    (tmp_path / "shop.csv").write_text("file,Rating\na.jpg,1\nb.webp,9\nc.jpg,9\n")
    index = indexed(library, metadata=tmp_path / "shop.csv")
    assert [hit.path.stem for hit in index.search(text="red", where="rating > 4 and width > 100")] == ["b"]
    assert len(index.search(text="red", group_by="folder")) == 2


def test_an_earlier_index_gains_the_facts_without_embedding(library, encoder):
    path = indexed(library).storage.manifest_path
    with np.load(path) as table:
        old = {name: table[name] for name in table if name not in ("facts", "epoch")} | {"format": 1}
    np.savez(path, **old)
    with pytest.raises(square.SquareError, match="square index"):
        square.Index(library).search(text="red", where="rating = 5")
    (hit,) = indexed(library).search(text="red", where="rating = 5")
    facts = {
        "taken": "2024-06-30T18:30:00",
        "taken_from": "EXIF",
        "camera": "Apple iPhone 15",
        "rating": 5,
        "width": 240,
        "height": 320,
    }
    assert hit.photo == facts and encoder.embedded() == 5


def test_a_raw_file_gives_its_preview_upright_or_else_its_sensor(tmp_path):
    write_dng(tmp_path / "a.dng", scene(1).transpose(Image.Transpose.ROTATE_90), orientation=6)
    write_dng(tmp_path / "b.dng")
    assert np.abs(np.asarray(images.load(tmp_path / "a.dng"), float) - np.asarray(scene(1))).mean() < 4
    red, green, blue = np.asarray(images.load(tmp_path / "b.dng")).mean(axis=(0, 1))
    assert red > 2 * max(green, blue)


def test_a_raw_file_and_its_jpeg_are_one_result(cli, library):
    scene(5).save(library / "E.JPG", exif=exif("2021:05:06 07:08:09", "Acme", "Acme R1"))
    (library / "broken.cr2").write_bytes(b"II*\0\x10\0\0\0CR\2\0" + bytes(99))
    result = cli("index", library)
    assert "5 images" in result.out and "1 .dng beside a JPEG" in result.out and "LibRaw" in result.err


@pytest.fixture
def calibrated(encoder):
    encoder.default.calibration = (20.0, -15.0)


def test_results_say_whether_they_fit(cli, shapes, encoder, calibrated):
    folder = shapes / "images"
    assert [hit["fits"] for hit in found(cli, folder, "--text", "blue", "--top", 6)] == [True] * 4 + [
        False
    ] * 2
    assert len(found(cli, folder, "--text", "blue", "--strict")) == 4
    assert {hit["fits"] for hit in found(cli, folder, "--image", folder / "red-star.png")} == {None}
    result = cli("search", folder, "--text", "a leather sofa")
    assert "Nothing here matches well" in result.err and len(result.out.splitlines()) == 10
    assert not found(cli, folder, "--text", "a leather sofa", "--strict")
    del encoder.default.calibration
    assert [hit["fits"] for hit in found(cli, folder, "--text", "a leather sofa", "--strict")] == [None] * 10


def test_an_mllms_verdict_overrides_the_encoders(shapes, calibrated):
    strict = FakeMLLM(lambda parts: json.dumps(json.loads(colour_answer(parts)) | {"fits": []}))
    assistant = square.Assistant(strict, captions=False, topk=2, method="grid")
    hits = indexed(shapes / "images").search(text="blue", top=5, assistant=assistant)
    assert [hit.fits for hit in hits] == [False, False, None, None, False] and hits.outcome.nothing_fits
