"""Submission files: written by every rule of their servers, and read back."""

import json
import random
from dataclasses import replace

import benchmark_fixtures as fixtures
import pytest
from benchmark_fixtures import get, own, put

from square.data import Ranking
from square.datasets import Source, load_dataset
from square.datasets.loading import load_annotations
from square.errors import SquareError
from square.evaluation import evaluate
from square.evaluation.submissions import export, read_predictions


@pytest.fixture
def real(shared):
    def load(name, **options):
        root = shared / "benchmarks" / ("pab" if name == "aicity" else name)
        return load_annotations(Source(name, str(root), **options))[0]

    return load


def some_rankings(dataset):
    """Seeded, with the target somewhere among the 50 for about half of the queries."""
    chance, rankings = random.Random(0), {}
    for part in dataset.parts:
        gallery = [item.id for item in part.items]
        for query in part.queries:
            start = chance.randrange(max(1, len(gallery) - 52))
            ids = list(query.candidates or gallery[start : start + 52])
            if query.id in dataset.labels and chance.random() < 0.5:
                ids.insert(chance.randrange(20), dataset.labels[query.id].targets[0])
            ids = [key for key in dict.fromkeys(ids) if key not in query.exclude][:50]
            rankings[query.id] = Ranking(query.id, ids, subset_ranking=query.subset and list(query.subset))
    return rankings


@pytest.mark.parametrize(("name", "options"), [("cirr", {}), ("fashioniq", {}), ("genecis", {"limit": 30})])
def test_exported_files_score_as_the_run_does(real, tmp_path, name, options):
    dataset = real(name, **options)
    rankings = some_rankings(dataset)
    files = [path for path in export(dataset, rankings, tmp_path) if path.name != "qrels.trec"]
    scores = evaluate(dataset, rankings)
    assert evaluate(*read_predictions(dataset, files)) == scores and scores.overall[scores.headline] > 0


def test_one_of_cirrs_files_gives_its_own_metrics(real, tmp_path):
    dataset = real("cirr")
    recall, subset = export(dataset, some_rankings(dataset), tmp_path)
    assert list(evaluate(*read_predictions(dataset, [subset])).overall) == [f"Rsubset@{k}" for k in (1, 2, 3)]
    put(recall, {key: ids if isinstance(ids, str) else ids[:10] for key, ids in get(recall).items()})
    assert list(evaluate(*read_predictions(dataset, [recall])).overall) == ["R@1", "R@2", "R@5", "R@10"]
    with pytest.raises(SquareError, match="ranked twice"):
        read_predictions(dataset, [subset, subset])


def test_fashioniq_files_are_the_caption_files_with_rankings(shared, real, tmp_path):
    dataset = real("fashioniq", split="test")
    files = export(dataset, some_rankings(dataset), tmp_path)
    assert [path.name for path in files] == [f"{c}.test.pred.json" for c in ("dress", "shirt", "toptee")]
    records = get(files[1])
    assert {len(record.pop("ranking")) for record in records} == {50}
    assert records == get(shared / "benchmarks/fashioniq/captions/cap.shirt.test.json")
    covered, _ = read_predictions(dataset, [files[1].rename(tmp_path / "any name.json")])
    assert covered.caveats == ["the files cover only shirt"] and len(covered.queries) == 2038
    with pytest.raises(SquareError, match="not those of a val caption file"):
        read_predictions(real("fashioniq"), files[:1])


@pytest.mark.parametrize(
    ("name", "pattern", "count"),
    [
        ("cirr", "cirr/*/*recall*.json", 4148),
        ("circo", "circo/*/*_test.json", 800),
        ("aicity", "*/*/answer.txt", 1978),
    ],
)
def test_the_official_examples_are_valid(shared, real, name, pattern, count):
    _, rankings = read_predictions(real(name, split="test"), list((shared / "benchmarks").glob(pattern)))
    assert len(rankings) == count


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda lists: lists.pop("5"), "lacks 1 of 800 queries, first '5'"),
        (lambda lists: lists.update({"800": lists["0"]}), "has no query '800'"),
        (lambda lists: lists.update({"3": [9, *range(1, 50)]}), "query 3: the image '9' is listed twice"),
        (
            lambda lists: lists.update({"3": ["0009", *range(1, 50)]}),
            "query 3: the image '9' is listed twice",
        ),
        (lambda lists: lists["3"].pop(), "query 3: it ranks 49 images, and a submission needs 50"),
        (lambda lists: lists["3"].append("9.jpg"), "query 3: '9.jpg' is not a COCO image number"),
        (lambda lists: lists.update({"3": [[1]]}), "query 3: expected a list of image ids"),
    ],
)
def test_a_faulty_circo_file(shared, real, tmp_path, spoil, cause):
    lists = get(shared / "benchmarks/circo/submission_examples/submission_test.json")
    spoil(lists)
    with pytest.raises(SquareError, match=cause):
        read_predictions(real("circo", split="test"), [put(tmp_path / "mine.json", lists)])


def test_a_faulty_cirr_file(shared, real, tmp_path):
    dataset, path = real("cirr", split="test"), tmp_path / "mine.json"
    lists = get(shared / "benchmarks/cirr/submission_examples/test1_pred_ranks_recall.json")
    path.write_text(json.dumps(lists, indent=2))
    with pytest.raises(SquareError, match="5,046,907 bytes"):
        read_predictions(dataset, [path])
    query = dataset.queries[0]
    lists[query.id][0] = query.references[0].id
    with pytest.raises(SquareError, match=f"query {query.id}: it lists its own reference"):
        read_predictions(dataset, [put(path, lists)])
    with pytest.raises(SquareError, match='"version": "rc2"'):
        read_predictions(dataset, [put(path, {"metric": "recall"})])


def test_a_faulty_answer_file(shared, real, tmp_path):
    lines = (shared / "benchmarks/pab/submission_examples/answer.txt").read_text().splitlines()
    for faulty, cause in [
        (lines[1:], "1,977 lines"),
        ([lines[0] + ".jpg", *lines[1:]], "line 1: .* extension"),
    ]:
        (tmp_path / "answer.txt").write_text("\n".join(faulty))
        with pytest.raises(SquareError, match=cause):
            read_predictions(real("aicity"), [tmp_path / "answer.txt"])


def test_a_faulty_run_writes_nothing(shared, tmp_path, cache):
    source = Source("circo", str(fixtures.circo(shared, tmp_path / "circo")), "test")
    dataset, out = load_dataset(source, cache), tmp_path / "out"
    good = some_rankings(dataset)
    ids = good["7"].ranking
    for ranking, cause in [
        (ids[:49], "needs 50"),
        ([ids[1], *ids[1:]], "twice"),
        (["1", *ids], "not in the gallery"),
    ]:
        with pytest.raises(SquareError, match=f"query 7: .*{cause}"):
            export(dataset, good | {"7": Ranking("7", ranking)}, out)
    with pytest.raises(SquareError, match="lacks 1 of 800"):
        export(dataset, {key: found for key, found in good.items() if key != "7"}, out)
    with pytest.raises(SquareError, match=r"lacks 790 queries .* without --limit"):
        export(load_dataset(replace(source, limit=10), cache), good, out)
    assert not out.exists()


def test_trec_files_keep_ids_apart_and_the_order(tmp_path, cache):
    names = ["a b.png", "a%20b.png", "é\t.png"]
    dataset = load_dataset(
        own(tmp_path / "set", [{"id": "q 1", "text": "x", "targets": names[1]}], names), cache
    )
    run, qrels = export(dataset, {"q 1": Ranking("q 1", names, scores=[0.1, 0.1, 0.9])}, tmp_path)
    assert run.read_text().splitlines() == [
        "q%201 Q0 a%20b.png 1 3 square",
        "q%201 Q0 a%2520b.png 2 2 square",
        "q%201 Q0 %C3%A9%09.png 3 1 square",
    ]
    assert qrels.read_text() == "q%201 0 a%2520b.png 1\n"
    run.write_text("\n".join(run.read_text().splitlines()[::-1]))
    lines = put(tmp_path / "retrieve.jsonl", [{"id": "q 1", "ranking": names}], lines=True)
    for file in (run, lines):
        assert read_predictions(dataset, [file])[1]["q 1"].ranking == names
    with pytest.raises(SquareError, match="no submission format"):
        export(dataset, {}, tmp_path, "native")


def test_predictions_lose_the_reference_and_skipped_images(tmp_path, cache):
    queries = [{"id": "q", "reference": "a.png", "targets": ["c.png", "gone.png"]}]
    dataset = load_dataset(replace(own(tmp_path / "set", queries), skip_missing=True), cache)
    row = {"id": "q", "ranking": ["a.png", "gone.png", "c.png", "b.png"]}
    scores = evaluate(*read_predictions(dataset, [put(tmp_path / "theirs.jsonl", [row], lines=True)]))
    assert (scores.overall["R@1"], scores.overall["mAP@10"]) == (100, 50)
