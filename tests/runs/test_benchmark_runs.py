"""Each benchmark through the command line, from `caption` to `export`, with fake models."""

import csv
import io
import json
from pathlib import Path

import benchmark_fixtures as fixtures
import pytest
from benchmark_fixtures import copied, draw_all, get, put
from fakes import ColourEncoder, counting_answer

from square.datasets import Source


@pytest.fixture(autouse=True)
def models(encoder, mllm, monkeypatch):
    # Each batch is a write to the cache.
    monkeypatch.setattr(ColourEncoder, "batch_size", 512)
    mllm.answer = counting_answer


def shrunk_cirr(root, captions, split):
    """The real pairs of the first few sets, with just enough of the gallery for a list of 50."""
    pairs = get(root / captions)[:6]
    listing = get(path := root / f"cirr/image_splits/split.rc2.{split}.json")
    ids = {*list(listing)[:55], *(key for pair in pairs for key in pair["img_set"]["members"])}
    put(path, {key: listing[key] for key in sorted(ids)})
    put(root / captions, pairs)


def shrunk_fashioniq(root):
    for category in ("dress", "shirt", "toptee"):
        pairs = get(captions := root / f"captions/cap.{category}.val.json")[:3]
        listing = get(path := root / f"image_splits/split.{category}.val.json")
        put(
            path, sorted({*listing[:55], *(pair[role] for pair in pairs for role in ("candidate", "target"))})
        )
        put(captions, pairs)


def build(name, shared, root):
    """Small enough to go through every stage."""
    if name == "cirr":
        shrunk_cirr(copied(shared, name, root), "cirr/captions/cap.rc2.val.json", "val")
    elif name == "l-cirr":
        shrunk_cirr(fixtures.lcirr(shared, root), "data/L_cirr_val.json", "val")
    elif name == "circo":
        fixtures.circo(shared, root, {"val": 20})
    elif name == "fashioniq":
        shrunk_fashioniq(copied(shared, name, root))
    elif name == "genecis":
        fixtures.genecis_attributes(copied(shared, name, root))
        for task in ("focus_object", "change_object"):
            put(root / f"genecis/{task}.json", get(root / f"genecis/{task}.json")[18:21])
    elif name == "itcpr":
        gallery = get(copied(shared, name, root) / "gallery.json")[:170]
        put(root / "gallery.json", gallery)
        put(
            root / "query.json",
            [q for q in get(root / "query.json") if q["instance_id"] in (1, 2, 97, 147, 148)],
        )
    elif name == "pab":
        fixtures.pab(shared, root, 8)
    else:
        index = fixtures.aicity(shared, root) / "name-masked_test-set/query_index.txt"
        index.write_bytes(b"".join(index.read_bytes().splitlines(keepends=True)[:6]))


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("cirr", ["val_pred_ranks_recall.json", "val_pred_ranks_recall_subset.json"]),
        ("l-cirr", ["val_pred_ranks_recall.json", "val_pred_ranks_recall_subset.json"]),
        ("circo", ["submission_val.json"]),
        ("fashioniq", ["dress.val.pred.json", "shirt.val.pred.json", "toptee.val.pred.json"]),
        ("genecis", ["run.trec", "qrels.trec"]),
        ("itcpr", ["run.trec", "qrels.trec"]),
        ("pab", ["run.trec", "qrels.trec"]),
        ("aicity", ["answer.txt"]),
    ],
)
def test_from_caption_to_export(name, files, shared, tmp_path, cache, cli):
    build(name, shared, tmp_path / "data")
    if name != "aicity":
        draw_all(Source(name, str(tmp_path / "data")), cache)
    data = ("--dataset", name, "--root", "data")
    cli("caption", *data, "--mllm", "fake", "--style", "plain")
    cli("retrieve", "--fusion", "sqaf")
    cli("rerank", "--method", "grid", "--topk", 4)
    written = [Path(line) for line in cli("export").out.splitlines()]
    assert [path.name for path in written] == files
    (run,) = Path("runs").glob("*-001")
    # The fake model turns each grid round.
    for before, after in zip(rows(run / "retrieve.jsonl"), rows(run / "rerank.jsonl"), strict=True):
        assert after["ranking"] == before["ranking"][3::-1] + before["ranking"][4:]
        if "cirr" in name:
            assert after["subset_ranking"] == before["subset_ranking"][::-1]
    predictions = [word for path in written if path.name != "qrels.trec" for word in ("--predictions", path)]
    scored = cli("evaluate", *data, *predictions).out
    if name == "aicity":
        assert "valid for aicity" in scored and "labels are hidden" in scored
        return
    header, values = (line.split()[1:] for line in scored.splitlines()[:2])
    metrics = get(run / "metrics.json")["rerank"]["scores"]
    assert values == [f"{metrics[metric]:.2f}" for metric in header]
    assert metrics.keys() == set(header)


def exported(cli, name, root):
    cli("retrieve", "--dataset", name, "--root", root, "--split", "test", "--fusion", "sum")
    result = cli("export", "--out", "out")
    assert "labels are hidden" in result.err and "https://" in result.err
    return [Path(line) for line in result.out.splitlines()]


def test_the_whole_of_cirr_test1(shared, tmp_path, cache, cli):
    root = copied(shared, "cirr", tmp_path / "data")
    draw_all(Source("cirr", str(root), "test1"), cache)
    files = exported(cli, "cirr", root)
    assert all(path.stat().st_size < 5_000_000 for path in files)
    recall, subset = map(get, files)
    assert (recall.pop("version"), recall.pop("metric")) == ("rc2", "recall")
    assert (subset.pop("version"), subset.pop("metric")) == ("rc2", "recall_subset")
    pairs = {str(pair["pairid"]): pair for pair in get(root / "cirr/captions/cap.rc2.test1.json")}
    gallery = set(get(root / "cirr/image_splits/split.rc2.test1.json"))
    assert recall.keys() == subset.keys() == pairs.keys() and pairs["27098"]["caption"] == " "
    for key, pair in pairs.items():
        assert len(recall[key]) == len(gallery.intersection(recall[key])) == 50
        assert len(subset[key]) == len(set(subset[key]) & set(pair["img_set"]["members"])) == 3
        assert pair["reference"] not in recall[key] + subset[key]


def test_the_whole_of_circo_test(shared, tmp_path, cache, cli):
    root = fixtures.circo(shared, tmp_path / "data")
    draw_all(Source("circo", str(root), "test"), cache)
    (lists,) = map(get, exported(cli, "circo", root))
    assert list(lists) == [str(number) for number in range(800)]
    assert {(len(ids), len(set(ids))) for ids in lists.values()} == {(50, 50)}
    assert {type(image) for ids in lists.values() for image in ids} == {int}


def test_the_whole_of_the_query_index(shared, tmp_path, cli):
    root = fixtures.aicity(shared, tmp_path / "data")
    (answer,) = exported(cli, "aicity", root)
    ranked = {row["id"]: row["ranking"][:10] for row in rows(Path("runs/aicity-001/retrieve.jsonl"))}
    ids = (root / "name-masked_test-set/query_index.txt").read_text().split()
    assert answer.read_bytes().decode() == "".join(" ".join(ranked[key]) + "\n" for key in ids)
    assert answer.stat().st_size == 316_480 and answer.read_text().startswith("0000")


def test_a_limited_run_is_marked_and_is_no_submission(shared, tmp_path, cache, cli):
    build("cirr", shared, tmp_path / "data")
    draw_all(Source("cirr", str(tmp_path / "data")), cache)
    scored = cli("retrieve", "--dataset", "cirr", "--root", "data", "--limit", 2, "--fusion", "sum")
    assert "Not comparable with published scores: only 2 of 6 queries" in scored.out
    cli("export", fails="lacks 4 queries")
    cli("export", "--stage", "rerank", fails="rerank has not been run")
    cli("export", "--format", "xml", fails="choose from native, trec")
    assert "only 2 of 6" in cli("export", "--format", "trec").err
    assert "only 2 of 6" in cli("compare", "runs/cirr-val-001", "--format", "csv").out


def test_check(shared, shapes, cli, encoder):
    assert "Every image is there" in cli("check", "--dataset", shapes).out
    broken = sorted((shapes / "images").iterdir())[0]
    broken.write_text("<html>")
    listed = cli("check", "--dataset", shapes, fails="0 missing and 1 unreadable of 24 images").out
    assert f"unreadable: {broken}: not an image" in listed
    listed = cli(
        "check", "--dataset", "cirr", "--root", shared / "benchmarks/cirr", fails="2,297 missing"
    ).out
    assert ["queries", "4181", "4181"] in map(str.split, listed.splitlines()) and "img_raw/dev/dev-" in listed
    assert encoder.embedded() == 0


def test_compare(shapes, cli):
    cli("retrieve", "--dataset", shapes, "--fusion", "sum", "--alpha", 0, "--run", "=image")
    cli("retrieve", "--dataset", shapes, "--fusion", "sum", "--alpha", 1, "--run", "text")
    cli("rerank", "--method", "grid", "--topk", 4, "--mllm", "fake")
    table = list(csv.DictReader(io.StringIO(cli("compare", "=image", "text", "--format", "csv").out)))
    assert [(row["run"], row["stage"], row["reranker"]) for row in table] == [
        ("'=image", "retrieve", ""),
        ("text", "retrieve", ""),
        ("text", "rerank", "fake"),
    ]
    assert table[2]["method"] == "sum fusion alpha=1, grid@4"
    gain = float(table[1]["mAP@10"]) - float(table[0]["mAP@10"])
    assert gain > 0 and float(table[1]["mAP@10 diff"]) == pytest.approx(gain, abs=0.011)
    assert float(table[1]["low"]) <= gain <= float(table[1]["high"])
    cli("retrieve", "--dataset", shapes, "--limit", 2, "--fusion", "sum", "--run", "short")
    cli("compare", "text", "short", fails="different queries or labels")
    cli("compare", "text", "--format", "pdf", fails="choose from terminal")
