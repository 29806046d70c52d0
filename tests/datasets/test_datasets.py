"""The benchmarks' layouts and quirks, on their real annotations."""

from collections import Counter
from dataclasses import replace

import benchmark_fixtures as fixtures
import pytest
from benchmark_fixtures import copied, draw, get, put

from square.data import tie_key
from square.datasets import Source, load_dataset
from square.datasets.damage import needed
from square.errors import SquareError
from square.evaluation.checkup import check


@pytest.fixture
def load(cache):
    return lambda name, root, **options: load_dataset(Source(name, str(root), **options), cache)


@pytest.fixture
def real(shared, load):
    return lambda name, **options: load(name, shared / "benchmarks" / name, **options)


def sizes(dataset):
    return {part.name: (len(part.queries), len(part.items)) for part in dataset.parts}


def test_cirr(real):
    val, test = real("cirr"), real("cirr", split="test")
    assert (val.name, sizes(val), val.is_test, val.caveats) == ("cirr-val", {"all": (4181, 2297)}, False, [])
    assert (test.name, sizes(test), test.is_test, test.labels) == (
        "cirr-test1",
        {"all": (4148, 2315)},
        True,
        {},
    )
    assert next(query for query in test.queries if query.id == "27098").text == ""
    for query in val.queries:
        assert query.exclude == {query.references[0].id} and not query.exclude & set(query.subset)
        assert len(query.subset) == 5 and list(query.subset) == sorted(query.subset, key=tie_key)


def small_cirr(annotations, captions):
    members = [f"dev-{number}" for number in range(6)]
    pair = {"pairid": 1, "reference": "dev-0", "caption": "x", "img_set": {"members": members}}
    put(captions, [pair | {"target_hard": "dev-1"}])
    put(annotations / "image_splits/split.rc2.val.json", {key: f"./dev/{key}.png" for key in members})
    return members


@pytest.mark.parametrize(
    ("name", "root", "annotations", "captions", "images"),
    [
        ("cirr", ".", ".", "captions/cap.rc2.val.json", "img_raw/dev"),
        ("CIRR", ".", "cirr", "cirr/captions/cap.rc2.val.json", "dev"),
        ("cirr", "cirr", "cirr", "cirr/captions/cap.rc2.val.json", "dev"),
        ("l-cirr", ".", ".", "data/L_cirr_val.json", "img_raw/dev"),
        ("l-cirr", ".", "cirr", "data/L_cirr_val.json", "dev"),
        ("l-cirr", "L-CIRR", "L-CIRR", "L-CIRR/lcirr_val.json", "L-CIRR/images/dev"),
        ("lcirr", ".", "L-CIRR", "L-CIRR/lcirr_val.json", "L-CIRR/images"),
    ],
)
def test_cirr_layouts(tmp_path, cache, name, root, annotations, captions, images):
    draw(tmp_path / images / f"{key}.png" for key in small_cirr(tmp_path / annotations, tmp_path / captions))
    found = check(Source(name, str(tmp_path / root)), cache)
    assert (found.files, found.missing) == (6, [])
    assert not found.ready and "where the benchmark has 4,181" in found.dataset.caveats[0]


def test_circo(shared, tmp_path, load, real):
    with pytest.raises(SquareError, match="image_info_unlabeled2017"):
        real("circo")
    root = fixtures.circo(shared, tmp_path / "circo")
    dataset = load("circo", root)
    query = dataset.queries[0]
    assert query.references[0].path == root / "COCO2017_unlabeled/unlabeled2017/000000271520.jpg"
    assert query.references[0] in dataset.parts[0].items and not query.exclude
    assert query.text == "shows two people and has a more colorful background"
    varied = load("circo", root, variants=("shared_concept", "remove-reference"))
    assert varied.queries[0].exclude == {"271520"} and "Chinese umbrella" in varied.queries[0].text
    assert len(varied.caveats) == len(dataset.caveats) + 2 and "removed" in varied.protocol.reference


def test_fashioniq(real):
    dataset = real("fashioniq")
    assert sizes(dataset) == {"dress": (2017, 3817), "shirt": (2038, 6346), "toptee": (1961, 5373)}
    assert len({item.path for item in needed(dataset.parts)}) == 15_415 and dataset.caveats == []
    assert len(dataset.labels) == 6016 and {(q.task, q.exclude) for q in dataset.queries} == {
        ("fashion", frozenset())
    }
    small = real("fashioniq", variants=("val-gallery",))
    assert [len(part.items) for part in small.parts] == [2628, 3089, 2902]
    assert len(small.caveats) == 1 and "VAL gallery" in small.caveats[0]
    assert real("fashioniq", parts=("toptee", "Dress", "shirt")).source == dataset.source


@pytest.mark.parametrize("pattern", ["images/{}.png", "images/{}.jpg", "resized_images/dress/{}.jpg"])
def test_fashioniq_layouts_and_join(tmp_path, load, pattern):
    pair = {"candidate": "0123456789", "target": "B2", "captions": [" is a RED Tee. ", "has No sleeves?,"]}
    put(tmp_path / "captions/cap.dress.val.json", [pair])
    put(tmp_path / "image_splits/split.dress.val.json", ["0123456789", "B2"])
    paths = {tmp_path / pattern.format("0123456789"), tmp_path / "images/B2.jpeg"}
    draw(paths)
    (tmp_path / "images/B2.png").touch()
    dataset = load("fashioniq", tmp_path, parts=("dress",))
    assert {item.path for item in dataset.parts[0].items} == paths
    assert dataset.queries[0].text == "Is a red tee and has No sleeves"


def test_genecis_hides_the_targets_slot(real):
    dataset = real("genecis")
    assert "only focus_object, change_object" in dataset.caveats[0] and dataset.is_test
    assert {len(set(query.candidates)) for query in dataset.queries} == {15}
    slots = Counter(q.candidates.index(dataset.labels[q.id].targets[0]) for q in dataset.queries)
    assert len(slots) == 15 and max(slots.values()) < 2 * len(dataset.queries) / 15
    for part in dataset.parts:
        ids = [item.id for item in part.items]
        assert ids == sorted(ids, key=tie_key) and {query.task for query in part.queries} == {part.name}


def test_a_repeated_genecis_target_is_either_copy(tmp_path, load):
    same = {"val_image_id": 5}
    record = {"condition": "cat", "reference": {"val_image_id": 1}, "target": same, "gallery": [same]}
    put(tmp_path / "genecis/change_object.json", [record] * 200)
    dataset = load("genecis", tmp_path)
    targets = Counter(label.targets[0] for label in dataset.labels.values())
    assert targets.keys() == {"5", "5#2"} and min(targets.values()) > 70
    assert len({item.path for item in dataset.parts[0].items}) == 1


def test_genecis_with_a_limit_needs_only_its_queries_images(real):
    dataset = real("genecis", limit=2, parts=("focus-object",))
    (part,) = dataset.parts
    assert {item.id for item in part.items} == {key for query in part.queries for key in query.candidates}
    assert dataset.caveats[-1] == "only 2 of 1,960 queries (--limit)" and len(dataset.labels) == 2


@pytest.mark.parametrize(
    ("coco", "genome"),
    [
        ("val2017", ["VG_100K_all"]),
        ("coco2017/val2017", ["Visual_Genome/VG_All"]),
        ("val2017", ["VG_100K", "VG_100K_2"]),
    ],
)
def test_genecis_layouts(tmp_path, cache, load, coco, genome):
    fixtures.genecis_attributes(tmp_path, count=1)
    photos = [{"val_image_id": number} for number in range(3)]
    record = {"condition": "cat", "reference": photos[0], "target": photos[1], "gallery": photos[2:]}
    put(tmp_path / "genecis/focus_object.json", [record])
    draw(tmp_path / coco / f"{number:012}.jpg" for number in range(3))
    draw(tmp_path / genome[number % len(genome)] / f"{number}.jpg" for number in range(11))
    found = check(Source("genecis", str(tmp_path)), cache)
    assert (found.files, found.missing, found.unreadable) == (14, [], {})
    (tmp_path / coco / "000000000002.jpg").unlink()
    assert load("genecis", tmp_path, skip_missing=True).queries[-1].candidates == ("1",)


def test_itcpr(real):
    dataset = real("itcpr")
    items = dataset.parts[0].items
    assert (sizes(dataset), dataset.caveats, dataset.is_test) == ({"all": (2202, 20_510)}, [], True)
    assert len({item.path for item in items}) == 20_508 and all(item.view.pad for item in items)
    ids = {item.id: place for place, item in enumerate(items)}
    assert sum(query.references[0].id in ids for query in dataset.queries) == 31
    assert {(q.task, q.exclude, q.references[0].view.pad) for q in dataset.queries} == {
        ("person", frozenset(), True)
    }
    # The file lists its targets first.
    places = [ids[key] for label in dataset.labels.values() for key in label.targets]
    assert sum(places) / len(places) == pytest.approx(len(items) / 2, rel=0.05)


@pytest.mark.parametrize(("annotations", "images"), [(".", "."), ("datasets", "datasets"), (".", "datasets")])
def test_itcpr_layouts(tmp_path, cache, annotations, images):
    record = {"file_path": "LAST/000001/a.jpg", "instance_id": "4", "caption": "a hat"}
    put(tmp_path / annotations / "query.json", [record])
    put(tmp_path / annotations / "gallery.json", [record | {"instance_id": 4}])
    draw([tmp_path / images / record["file_path"]])
    found = check(Source("itcpr", str(tmp_path)), cache)
    assert found.missing == [] and found.dataset.labels["0"].targets == (record["file_path"],)


@pytest.mark.parametrize(
    ("file", "split", "lines"), [("attr", None, True), ("pair", None, False), ("ucc", "ucc", True)]
)
def test_pab(tmp_path, load, file, split, lines):
    records = [
        {"image": "test/0.jpg", "image_id": 0, "caption": ["runs", "jogs"]},
        {"image": "test/1.jpg", "image_id": "0", "caption": "falls"},
    ]
    put(tmp_path / f"annotation/test/{file}.json", records, lines)
    dataset = load("pab", tmp_path, split=split)
    assert [(q.text, q.task) for q in dataset.queries] == [
        (t, "person_text") for t in ("runs", "jogs", "falls")
    ]
    assert {label.targets for label in dataset.labels.values()} == {("test/0.jpg", "test/1.jpg")}
    assert dataset.is_test and all(item.view.pad for item in dataset.parts[0].items)


def test_aicity_texts_in_each_form(shared, tmp_path, load):
    root = fixtures.aicity(shared, tmp_path / "pab")
    base = root / "name-masked_test-set"
    dataset = load("aicity", root)
    ids = [query.id for query in dataset.queries]
    assert ids == (base / "query_index.txt").read_text().split() and {len(key) for key in ids} == {15}
    assert sum(key.isdigit() and key[0] == "0" for key in ids) == 34
    assert [query.text for query in dataset.queries[:2]] == ["a person in red", "a person in blue"]
    array = [
        {"query_index": int(q.id) if q.id.isdigit() else q.id, "caption": q.text} for q in dataset.queries
    ]
    for form in (array, {query.id: query.text for query in dataset.queries}):
        put(base / "query_text.json", form)
        assert load("aicity", base).queries == dataset.queries
    put(base / "query_text.json", array[1:])
    with pytest.raises(SquareError, match=f"no caption for query {ids[0]}"):
        load("aicity", root)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"root": None}, "cirr needs --root"),
        ({"root": "/no/such/folder"}, "is not a folder"),
        ({"split": "dev"}, "no split 'dev'; choose from val, test1, train"),
        ({"parts": ("dress",)}, "it has no parts"),
        ({"variants": ("easy",)}, "choose from soft-targets"),
        ({"limit": 0}, "at least 1"),
        ({"dataset": "fashioniq"}, r"has no captions/cap\.dress\.val\.json"),
        ({"skip_missing": True, "limit": 1}, "nothing is left of cirr-val"),
    ],
)
def test_mistakes(shared, cache, change, cause):
    with pytest.raises(SquareError, match=cause):
        load_dataset(replace(Source("cirr", str(shared / "benchmarks/cirr")), **change), cache)


def test_edited_annotations(shared, tmp_path, load):
    root = copied(shared, "fashioniq", tmp_path / "fashioniq")
    path = root / "image_splits/split.dress.val.json"
    pairs = get(root / "captions/cap.dress.val.json")
    put(path, sorted({pair["candidate"] for pair in pairs}))
    caveats = load("fashioniq", root, parts=("dress",)).caveats
    assert caveats[1] == "1,331 gallery images in dress, where the benchmark has 3,817"
    put(path, [])
    with pytest.raises(SquareError, match="not as published"):
        load("fashioniq", root)
