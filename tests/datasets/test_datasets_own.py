"""A user's own data set: files as people save them, mistakes, and missing images."""

import json
import logging
import unicodedata
from dataclasses import replace

import pytest
from benchmark_fixtures import draw, own

from square.data import Ranking, tie_key
from square.datasets import Label, Source, load_dataset
from square.errors import SquareError
from square.evaluation import evaluate
from square.evaluation.checkup import check
from square.pictures import images

CLEAN = {
    "id": "7",
    "reference": "a.png",
    "text": "a man's béret",
    "targets": ["sub/café.png"],
    "group": "colour",
}
IMAGES = ("a.png", "b.png", "sub/café.png")


def test_a_clean_file(tmp_path, cache):
    queries = [
        CLEAN,
        {"id": "two", "reference": ["a.png", "b.png"], "task": "fashion", "avoid": "stripes", "keep": 0.25},
        {"id": "words", "text": "a red hat", "targets": []},
    ]
    dataset = load_dataset(own(tmp_path / "set", queries, IMAGES), cache)
    first, second, third = dataset.queries
    assert (dataset.name, dataset.caveats, dataset.is_test) == ("set", [], False)
    assert [item.id for item in dataset.parts[0].items] == sorted(IMAGES, key=tie_key)
    assert first.references[0].path == tmp_path / "set/images/a.png" and first.exclude == {"a.png"}
    assert (second.task, second.avoid, second.keep) == ("fashion", ("stripes",), 0.25)
    assert second.exclude == {"a.png", "b.png"} and not third.references
    assert dataset.labels == {"7": Label(("sub/café.png",), ("colour",))}
    assert load_dataset(dataset.source, cache) == dataset


@pytest.mark.parametrize(
    ("change", "before", "after"),
    [
        ({}, "\ufeff", "\r\n"),
        ({}, "\n \n", "\n\n"),
        ({"id": 7}, "", ""),
        ({"id": 7.0, "keep": float("nan"), "task": None, "avoid": ""}, "", ""),
        ({"targets": "sub/café.png"}, "", ""),
        ({"targets": ["sub\\café.png", "./sub/café.png"]}, "", ""),
        ({"targets": [unicodedata.normalize("NFD", "sub/café.png")]}, "", ""),
        ({"reference": [" a.png "], "text": " a man's béret\n", "group": ["colour"]}, "", ""),
        ({"text": "a\xa0man’s be\u0301ret", "task": "General"}, "", ""),
        ({"note": "mine", "image": "also mine", "product": "a hat"}, "", ""),
    ],
)
def test_a_file_as_people_save_it(tmp_path, cache, change, before, after):
    source = own(tmp_path / "set", [CLEAN], IMAGES)
    clean = load_dataset(source, cache)
    text = before + json.dumps(CLEAN | change, ensure_ascii=False) + after
    (tmp_path / "set/queries.jsonl").write_bytes(text.encode())
    assert load_dataset(source, cache) == clean


def test_composed_ids_find_decomposed_file_names(tmp_path, cache):
    on_disk = unicodedata.normalize("NFD", "sub/café.png")
    dataset = load_dataset(own(tmp_path / "set", [CLEAN], ("a.png", on_disk)), cache)
    assert dataset.labels["7"].targets == (on_disk,)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"id": "x", "text": ', "not valid JSON"),
        ('["x"]', "one JSON object"),
        ('{"id": 7, "text": "hat"}', "'7' is already used on line 1"),
        ('{"text": "hat"}', 'needs an "id"'),
        ('{"id": "x"}', "a reference image, a text, or both"),
        ('{"id": "x", "reference": "z.png"}', "unknown image 'z.png'"),
        ('{"id": "x", "reference": "../queries.jsonl"}', "unknown image"),
        ('{"id": "x", "text": "hat", "targets": ["images/B.jpg"]}', "did you mean 'b.png'"),
        ('{"id": "x", "text": "hat", "target": "b.png"}', "'target'; did you mean 'targets'"),
        ('{"id": "x", "text": "hat", "Refrence": "b.png"}', "did you mean 'reference'"),
        ('{"id": "x", "reference": "b.png", "query": "hat"}', "did you mean 'text'"),
        ('{"id": "x", "text": {"a": "b"}}', '"text" must be text'),
        ('{"id": "x", "text": "hat", "task": "hats"}', "unknown task 'hats'"),
        ('{"id": "x", "text": "hat", "keep": "much"}', '"keep" must be a number'),
        ('{"id": "x", "text": "hat", "keep": 2}', "between 0 and 1"),
        ('{"id": "x", "reference": "b.png", "targets": ["b.png"]}', "both reference and target"),
    ],
)
def test_a_mistake_names_file_line_and_cause(tmp_path, cache, line, cause):
    source = own(tmp_path / "set", [CLEAN], IMAGES)
    with (tmp_path / "set/queries.jsonl").open("a") as file:
        file.write(f"\n{line}\n")
    with pytest.raises(SquareError, match=rf"queries\.jsonl, line 3: .*{cause}") as error:
        load_dataset(source, cache)
    assert "\n" not in str(error.value)


def test_a_folder_that_is_not_a_data_set(tmp_path, cache):
    root = tmp_path / "set"
    with pytest.raises(SquareError, match="neither a folder nor one of cirr"):
        load_dataset(Source(str(root)), cache)
    (root / "images").mkdir(parents=True)
    with pytest.raises(SquareError, match=r"has no queries\.jsonl"):
        load_dataset(Source(str(root)), cache)
    with pytest.raises(SquareError, match="holds no images"):
        load_dataset(own(root, [CLEAN], ()), cache)
    with pytest.raises(SquareError, match="holds no queries"):
        load_dataset(own(root, []), cache)
    with pytest.raises(SquareError, match="goes with a benchmark"):
        load_dataset(Source(str(root), split="val"), cache)


def test_what_is_left_out_is_said(tmp_path, cache, caplog):
    source = own(tmp_path / "set", [CLEAN | {"note": 1}], (*IMAGES, "clip.mov"))
    with caplog.at_level(logging.INFO, "square"):
        load_dataset(source, cache)
    assert "1 other file (.mov)" in caplog.text and "does not use 'note'" in caplog.text


def test_people_keep_their_whole_bodies(tmp_path, cache):
    dataset = load_dataset(own(tmp_path / "set", [CLEAN | {"task": "person"}], IMAGES), cache)
    assert all(item.view.pad for item in (*dataset.parts[0].items, *dataset.queries[0].references))


def test_skipping_missing_images(tmp_path, cache, monkeypatch):
    queries = [
        {"id": "fine", "reference": "a.png", "targets": ["b.png"]},
        {"id": "lost target", "reference": "a.png", "targets": ["gone.png", "b.png"]},
        {"id": "lost reference", "reference": "c.png", "targets": ["b.png"]},
    ]
    source = replace(own(tmp_path / "set", queries), skip_missing=True)
    broken = tmp_path / "set/images/c.png"
    broken.write_bytes(broken.read_bytes()[:60])
    dataset = load_dataset(source, cache)
    assert {item.id for item in dataset.parts[0].items} == {"a.png", "b.png"}
    assert [query.id for query in dataset.queries] == list(dataset.labels) == ["fine", "lost target"]
    assert "2 missing or unreadable images and 1 query" in dataset.caveats[0]
    scores = evaluate(dataset, {key: Ranking(key, ["b.png"]) for key in dataset.labels})
    assert scores.per_query["mAP@10"] == {"fine": 100, "lost target": 50}

    decoded, load = [], images.load
    monkeypatch.setattr(images, "load", lambda path, *a, **k: decoded.append(path) or load(path, *a, **k))
    draw([broken, tmp_path / "set/images/gone.png"])
    assert load_dataset(source, cache).caveats == []
    assert {path.name for path in decoded} == {"c.png", "gone.png"}


def test_check_lists_unreadable_images_and_dangling_links(tmp_path, cache):
    source = own(tmp_path / "set", [{"id": "q", "reference": "a.png"}])
    assert check(source, cache).ready
    folder = tmp_path / "set/images"
    (folder / "b.png").write_bytes(b"")
    (folder / "away.png").symlink_to(tmp_path / "nowhere.png")
    found = check(source, cache)
    assert (found.ready, found.files) == (False, 4)
    assert (found.missing, list(found.unreadable)) == ([folder / "away.png"], [folder / "b.png"])


def test_scores_by_hand(tmp_path, cache):
    names = [f"{number}.png" for number in range(20)]
    queries = [
        {"id": "many", "text": "x", "targets": names[:12], "group": "g"},
        {"id": "two", "text": "x", "targets": [names[1], names[4]], "group": ["g", "h"]},
        {"id": "unlabelled", "text": "x"},
    ]
    dataset = load_dataset(own(tmp_path / "set", queries, names), cache)
    scores = evaluate(dataset, {key: Ranking(key, names[:10]) for key in ("many", "two")})
    assert scores.headline == "mAP@10"
    assert scores.groups["h"] == pytest.approx({"mAP@10": 45, "R@1": 0, "R@5": 100, "R@10": 100})
    assert scores.overall == scores.groups["g"]
    assert scores.overall == pytest.approx({"mAP@10": 72.5, "R@1": 50, "R@5": 100, "R@10": 100})
    shallow = evaluate(dataset, {"many": Ranking("many", names[:10]), "two": Ranking("two", names[:5])})
    assert (list(shallow.overall), shallow.headline) == (["R@1", "R@5"], "R@1")
    with pytest.raises(SquareError, match="1 of 2 queries have no ranking, first 'two'"):
        evaluate(dataset, {"many": Ranking("many", names)})
