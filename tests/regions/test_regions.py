import json

import numpy as np
import pytest
from fakes import main_colour, read_grid
from footage import box_of, overlap, street, write_video
from PIL import Image

from square import Assistant, Index, Run
from square.errors import SquareError
from square.gallery import approximate
from square.maintenance.pruning import prune
from square.pictures.boxes import BRIGHT

pytestmark = pytest.mark.usefixtures("encoder", "cache", "detector")

FRAMES = {
    "a.png": [("red", 0.05), ("blue", 0.45), ("green", 0.8)],
    "b.png": [("yellow", 0.1), ("red", 0.7)],
    "c.png": [("blue", 0.2)],
    "d.png": [("green", 0.1), ("yellow", 0.45), ("purple", 0.8)],
    "empty.png": [],
}


@pytest.fixture
def folder(tmp_path):
    images = tmp_path / "streets/images"
    images.mkdir(parents=True)
    for name, figures in FRAMES.items():
        street(*figures).save(images / name)
    return images


@pytest.fixture
def people(folder):
    index = Index(folder, regions="people", task="person")
    index.update()
    return index


@pytest.fixture
def dataset(folder):
    queries = [
        {"id": "seen", "reference": "a.png", "box": box_of("red", 0.05), "targets": ["b.png"]},
        {"id": "told", "text": "purple", "targets": ["d.png", "empty.png"]},
    ]
    lines = [json.dumps(query | {"task": "person"}) for query in queries]
    (folder.parent / "queries.jsonl").write_text("\n".join(lines))
    return folder.parent


def has_drawn_box(image):
    return (np.abs(np.asarray(image.convert("RGB"), int) - BRIGHT).max(axis=2) < 12).sum() > 50


def test_a_file_appears_once_with_the_box_of_its_best_person(people):
    hits = people.search(text="red")
    assert sorted(hit.id for hit in hits[:2]) == ["a.png", "b.png"] and len(hits) == 4
    boxes = {hit.id: hit.box for hit in hits}
    assert overlap(boxes["a.png"], box_of("red", 0.05)) > 0.7 < overlap(boxes["b.png"], box_of("red", 0.7))
    assert all(hit.time is hit.until is None for hit in hits)


def test_other_tasks_search_the_whole_pictures(people):
    hits = people.search(text="red", task="general")
    assert len(hits) == 5 and not any(hit.box for hit in hits)


def test_a_reference_with_several_people_lists_their_boxes(people, folder):
    with pytest.raises(SquareError, match="shows 3 people; choose one with --box") as refusal:
        people.search(folder / "a.png")
    boxes = str(refusal.value).partition("right: ")[2].split("; ")
    assert [people.search("a.png", box=box)[0].id for box in boxes] == ["b.png", "c.png", "d.png"]


def test_a_reference_with_one_person_or_a_crop_needs_no_box(people, tmp_path):
    assert overlap(people.search("c.png")[0].box, box_of("blue", 0.45)) > 0.7
    crop = street(("purple", 0.0, 0.6), ("red", 0.16, 0.1)).crop((0, 50, 64, 170))
    assert people.search(crop)[0].id == "d.png"


def test_a_marked_file_stands_for_the_person_who_matched(people):
    liked = {hit.id: hit for hit in people.search(text="red")}["b.png"]
    by_file, by_person = (people.search(text="red", like=picture) for picture in (liked.path, liked))
    assert [hit.score for hit in by_file] == pytest.approx([hit.score for hit in by_person])
    assert "b.png" not in [hit.id for hit in by_file + by_person]


def test_a_tile_finds_a_small_thing_and_counts_its_picture_too(tmp_path):
    (tmp_path / "things").mkdir()
    street(("red", 0.85, 0.1), ("blue", 0.1, 0.6)).save(tmp_path / "things/small.png")
    street(("green", 0.1)).save(tmp_path / "things/other.png")
    index = Index(tmp_path / "things", regions="tiles")
    assert index.update().regions == 18
    best, _ = index.search(text="red")
    assert best.id == "small.png" and best.box[0] == 0.6
    assert best.terms["whole picture"] != 0 and sum(best.terms.values()) == pytest.approx(best.score)
    (filtered,) = index.search(text="red", where="width > 0", exclude="other.png")
    assert (filtered.box, filtered.score) == (best.box, best.score)


def test_nothing_is_detected_or_embedded_twice(people, folder, detector, encoder):
    assert detector.pictures == 5
    embedded = encoder.embedded()
    (folder / "a.png").rename(folder / "renamed.png")
    assert Index(folder).update().regions == 9
    assert encoder.embedded() == embedded
    assert "renamed.png" in [hit.id for hit in people.search(text="red", top=2)]
    Index(folder, encoder="another").update()
    assert detector.pictures == 5 and encoder.embedded() == 2 * embedded


def test_a_changed_file_loses_its_old_people(people, folder):
    street(("purple", 0.3)).save(folder / "b.png")
    people.update()
    assert overlap({hit.id: hit.box for hit in people.search(text="red")}["b.png"], box_of("", 0.3)) > 0.7


def test_interrupted_indexing_goes_on(folder, detector, encoder):
    def interrupt(done, total):
        if total == 9 and done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Index(folder, regions="people", task="person").update(interrupt)
    assert Index(folder).search(text="red")[0].box
    assert Index(folder).update().regions == 9
    assert (detector.pictures, encoder.embedded()) == (5, 5 + 9)


@pytest.mark.parametrize("name", ["*.regions", "regions.sqlite", "vectors.f32"])
def test_a_damaged_file_of_the_cache_is_repaired(people, folder, cache, name):
    before = people.search(text="red")
    path = next(path for path in cache.rglob(name) if path.parent.name != "texts")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 + 1])
    index = Index(folder)
    index.update()
    assert index.search(text="red") == before and index.search("c.png")[0].id == "a.png"


def test_regions_are_remembered_until_none(folder, cli, cache):
    assert "with 54 regions" in cli("index", folder, "--regions", "people", "--regions", "Tiles").out
    assert "with 54 regions: 0 embedded now" in cli("index", folder).out
    assert cli("index", folder, "--regions", "none").out.startswith("5 images in the index: 0")
    assert not list(cache.rglob("*.regions"))
    cli("index", folder, "--regions", "faces", fails="choose people, tiles or none")
    cli("index", folder, "--regions", "none", "--regions", "tiles", fails="none goes without")
    cli("index", folder, "--detector", "some/model", fails="--detector goes with --regions people")


def test_pruning_keeps_the_regions_in_use_and_frees_the_others(people, folder, dataset, cache, encoder):
    run = Run(dataset, folder=dataset / "run")
    run.retrieve(regions="tiles", precision="fast")
    vectors, embedded = len(people.embedder.store.keys()), encoder.embedded()
    prune(cache)
    people.update()
    Run(dataset, folder=dataset / "again").retrieve(regions="tiles", precision="fast")
    assert encoder.embedded() == embedded
    Index(folder, regions="none").update()
    prune(cache)
    assert len(people.embedder.store.keys()) == vectors - 9


def test_the_approximate_index_gives_the_same_regions(folder, monkeypatch):
    for number, left in enumerate(np.linspace(0, 0.4, 150)):
        street(("green", left), ("blue", left + 0.45, 0.3), size=(64, 36)).save(folder / f"{number}.png")
    index = Index(folder, regions=["people", "tiles"])
    index.update()
    exact = [index.search(text="red", task=task, top=2) for task in ("general", "person")]
    monkeypatch.setattr(approximate, "SMALL", 128)
    index.update(search="approximate")
    layers = index.storage.collection().layers
    assert layers.pictures.gallery._table and layers.people.gallery._table
    assert [index.search(text="red", task=task, top=2) for task in ("general", "person")] == exact


def test_a_sheet_draws_the_box_and_a_grid_shows_the_region(people, folder, cli, mllm, tmp_path):
    cli("search", folder, "--text", "red", "--sheet", "found.png")
    assert has_drawn_box(Image.open(tmp_path / "found.png"))
    hits = people.search(text="red", assistant=Assistant("fake", captions=False, topk=4, method="grid"))
    tiles = read_grid(hits.outcome.grids[0])
    assert [main_colour(tiles[mark]) for mark in (1, 2)] == ["red", "red"]
    assert hits[0].box


def test_a_reranker_is_given_the_region_and_its_vector(people, encoder):
    embedded = encoder.embedded()
    hits = people.search(
        text="red", rerank=lambda query, found: [-c.view.box[0] * c.vector[0] for c in found]
    )
    assert hits[-1].id == "b.png" and encoder.embedded() == embedded


def test_a_run_keeps_its_boxes_through_reranking_and_draws_them(dataset, cli, mllm, tmp_path, monkeypatch):
    monkeypatch.setattr("square.defaults.DEPTH", 2)
    assert "regions=people" in cli("retrieve", "--dataset", dataset, "--regions", "people").out
    cli("rerank", "--method", "grid", "--topk", "2")
    for stage in ("retrieve", "rerank"):
        seen = Run().rankings(stage)["seen"]
        assert seen.ranking[0] == "b.png" and overlap(seen.boxes["b.png"], box_of("red", 0.7)) > 0.7
    assert Run().rankings("retrieve")["told"].target_ranks == {"d.png": 1, "empty.png": 5}
    cli("figure", Run().path, "--query", "seen", "--out", "figure.png")
    assert has_drawn_box(Image.open(tmp_path / "figure.png"))
    drawn = []
    monkeypatch.setattr(
        "square.report.packing.in_its_picture", lambda *given: drawn.append(given) or street()
    )
    cli("report")
    assert seen.boxes["b.png"] in [view.box for _, view, _ in drawn]


def test_the_api_gives_boxes_moments_people_and_ranges(folder):
    from fastapi.testclient import TestClient

    from square.web.app import make_app
    from square.web.service import Service

    video = write_video(
        folder / "100% #1.mp4", [street()] * 2 + [street(("black", 0.1), ("purple", 0.5))] * 2
    )
    index = Index(folder, regions="people", task="person", videos=True)
    index.update()
    client = TestClient(make_app(Service(index, update=False)), base_url="http://127.0.0.1")
    results = client.post("/api/search", json={"text": "purple", "top": 2}).json()["results"]
    photo, moment = sorted(results, key=lambda result: result["time"] or 0)
    assert (photo["id"], photo["video"], moment["time"], moment["until"]) == ("d.png", None, 2, 4)
    assert overlap(moment["box"], box_of("", 0.5)) > 0.7
    assert client.get("/api/people", params={"id": moment["item"]}).json()["boxes"] == [moment["box"]]
    assert len(client.get("/api/people", params={"id": "a.png"}).json()["boxes"]) == 3
    again = client.post("/api/search", json={"reference": moment["item"], "like": photo["item"]}).json()
    assert {result["id"] for result in again["results"]} == {"a.png", "b.png", "c.png"}
    cover = client.get("/api/image", params={"id": moment["id"]}).content
    assert client.get(moment["thumbnail"]).content not in (b"", cover)
    part = client.get(moment["video"], headers={"range": "bytes=4-11"})
    assert (part.status_code, part.content) == (206, video.read_bytes()[4:12])
    assert client.get("/api/video", params={"id": "a.png"}).status_code == 404
