"""The official scorers' values for fixed rankings, through square's own loaders and scorers."""

import hashlib

import numpy as np
import pytest
from benchmark_fixtures import get, pab, put
from PIL import Image

from square.data import Ranking
from square.datasets import Source, load_dataset
from square.datasets.loading import load_annotations
from square.datasets.reading import unique_ids
from square.evaluation import evaluate
from square.evaluation.submissions import read_predictions
from square.pictures import images


@pytest.fixture
def golden(shared):
    return lambda name: get(shared / f"benchmarks/golden/{name}.json")


@pytest.fixture
def real(shared):
    def load(name, **options):
        return load_annotations(Source(name, str(shared / "benchmarks" / name), **options))[0]

    return load


def assert_matches(found, expected):
    expected = {name: value for name, value in expected.items() if name != "semantic_mAP@10"}
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-3)


def assert_circo(scores, expected):
    assert_matches(scores.overall, expected)
    aspects = {aspect: metrics["mAP@10"] for aspect, metrics in scores.groups.items()}
    assert aspects == pytest.approx(expected["semantic_mAP@10"], abs=1e-3)


def as_a_run(dataset, orders):
    """What a run stores of each full order: the top 50, the subset's order and the targets' ranks."""
    rankings = {}
    for query, order in zip(dataset.queries, orders, strict=True):
        order = [key for key in order if key not in query.exclude]
        targets = dataset.labels[query.id].targets
        ranks = {key: order.index(key) + 1 for key in targets if key in order}
        subset = query.subset and [key for key in order if key in query.subset]
        rankings[query.id] = Ranking(query.id, order[:50], None, subset, ranks)
    return rankings


def test_circo_authors_file(shared, golden, real):
    file = shared / "benchmarks/circo/submission_examples/submission_val.json"
    assert_circo(evaluate(*read_predictions(real("circo"), [file])), golden("circo_val_example")["expected"])


@pytest.mark.parametrize(
    ("variants", "key"), [((), "expected"), (("remove-reference",), "expected_reference_removed")]
)
def test_circo(golden, real, tmp_path, variants, key):
    case = golden("circo_val_synthetic")
    file = put(tmp_path / "val.json", case["rankings"])
    assert_circo(evaluate(*read_predictions(real("circo", variants=variants), [file])), case[key])


@pytest.mark.parametrize(("variants", "key"), [((), "expected"), (("soft-targets",), "expected_soft")])
def test_cirr(shared, golden, real, variants, key):
    case, dataset = golden("cirr_val_synthetic"), real("cirr", variants=variants)
    gallery = list(get(shared / "benchmarks/cirr/cirr/image_splits/split.rc2.val.json"))
    orders = [[gallery[place] for place in case["rankings"][query.id]] for query in dataset.queries]
    overall = evaluate(dataset, as_a_run(dataset, orders)).overall
    assert_matches(overall, case[key])
    assert overall["Avg"] == pytest.approx((case[key]["R@5"] + case[key]["Rsubset@1"]) / 2, abs=1e-3)


def test_fashioniq(shared, golden, real):
    case, dataset = golden("fashioniq_val_synthetic"), real("fashioniq")
    orders = []
    for part in dataset.parts:
        gallery = get(shared / f"benchmarks/fashioniq/image_splits/split.{part.name}.val.json")
        orders += [[gallery[place] for place in places] for places in case["rankings"][part.name]]
    scores = evaluate(dataset, as_a_run(dataset, orders))
    for name, expected in case["expected"].items():
        assert_matches(scores.overall if name == "average" else scores.groups[name], expected)


def test_genecis(shared, golden, real):
    case, dataset = golden("genecis_object_synthetic"), real("genecis")
    orders = []
    for part in dataset.parts:
        records = get(shared / f"benchmarks/genecis/genecis/{part.name}.json")
        for query, record, places in zip(part.queries, records, case["rankings"][part.name], strict=True):
            (target,) = dataset.labels[query.id].targets
            others = set(query.candidates) - {target}
            by_image = {int(key.split("#")[0]): key for key in others}
            assert int(target.split("#")[0]) == record["target"]["val_image_id"] and len(by_image) == 14
            slots = [target, *(by_image[entry["val_image_id"]] for entry in record["gallery"])]
            orders.append([slots[place] for place in places])
    scores = evaluate(dataset, as_a_run(dataset, orders))
    for task, expected in case["expected"].items():
        assert_matches(scores.groups[task], expected)
    assert scores.overall["R@1"] == pytest.approx((19.2347 + 18.1122) / 2, abs=1e-3)


def test_genecis_crops(golden, tmp_path, cache):
    cases = golden("genecis_crop")["expected"]
    y, x = np.mgrid[:200, :250]
    (tmp_path / "VG_100K_all").mkdir()
    picture = Image.fromarray(np.dstack([x, y, np.full_like(x, 255)]).astype(np.uint8))
    picture.save(tmp_path / "VG_100K_all/7.jpg", "PNG")
    entries = [{"image_id": 7, "instance_bbox": case["bbox"]} for case in cases]
    records = [{"condition": "size", "reference": e, "target": e, "gallery": []} for e in entries]
    put(tmp_path / "genecis/focus_attribute.json", records)
    dataset = load_dataset(Source("genecis", str(tmp_path)), cache)
    items = {item.id: item for item in dataset.parts[0].items}
    for query, case in zip(dataset.queries, cases, strict=True):
        for item in (query.references[0], items[query.candidates[0]]):
            crop = images.load(item.path, item.view)
            assert crop.size == (case["side"], case["side"])
            assert hashlib.sha256(crop.tobytes()).hexdigest() == case["sha256"]


def test_itcpr(golden, tmp_path, cache):
    case = golden("itcpr_synthetic")
    put(tmp_path / "query.json", case["query"])
    put(tmp_path / "gallery.json", case["gallery"])
    dataset = load_dataset(Source("itcpr", str(tmp_path)), cache)
    gallery = unique_ids([record["file_path"] for record in case["gallery"]])
    orders = [[gallery[place] for place in places] for places in case["rankings"]]
    assert_matches(evaluate(dataset, as_a_run(dataset, orders)).overall, case["expected"])


def test_pab(shared, golden, tmp_path, cache):
    case = golden("pab_synthetic")
    dataset = load_dataset(Source("pab", str(pab(shared, tmp_path))), cache)
    orders = [[case["annotations"][place]["image"] for place in places] for places in case["rankings"]]
    assert_matches(evaluate(dataset, as_a_run(dataset, orders)).overall, case["expected"])
    whole = {query.id: Ranking(query.id, order) for query, order in zip(dataset.queries, orders, strict=True)}
    assert_matches(evaluate(dataset, whole).overall, case["expected"])
    top = evaluate(dataset, {key: Ranking(key, found.ranking[:10]) for key, found in whole.items()})
    assert_matches(top.overall, case["expected_top10"])
    assert list(top.overall) == ["R@1", "R@5", "R@10", "mAP@10"]
