"""Any metric at any cut-off, judged by trec_eval's own code."""

import json
import random
from pathlib import Path

import pytest
import pytrec_eval

import square
from square.data import Ranking
from square.datasets import Dataset, Label, Part, Source
from square.datasets.base import Protocol
from square.evaluation import evaluate
from square.evaluation.names import parse_metrics
from square.item import Item
from square.query import Query

IDS = [f"i{n}" for n in range(60)]


@pytest.fixture(scope="module")
def judged():
    """A data set with 1 to 12 targets for each query, and a random ranking of its whole gallery for each."""
    chance = random.Random(0)
    labels = {f"q{n}": Label(tuple(chance.sample(IDS, 1 + n % 12))) for n in range(48)}
    part = Part("all", [Item(key, Path(key)) for key in IDS], [Query(key, text="x") for key in labels])
    rankings = {key: Ranking(key, chance.sample(IDS, len(IDS))) for key in labels}
    return Dataset(Source("set"), "set", [part], labels), rankings


def by_trec_eval(dataset, rankings, measure, depth=None):
    qrels = {key: dict.fromkeys(label.targets, 1) for key, label in dataset.labels.items()}
    run = {key: {name: -n for n, name in enumerate(one.ranking[:depth])} for key, one in rankings.items()}
    found = pytrec_eval.RelevanceEvaluator(qrels, {measure}).evaluate(run)
    return {key: 100 * values[measure] for key, values in found.items()}


@pytest.mark.parametrize("k", [1, 3, 10, 37, 100])
def test_every_cut_off_equals_trec_evals(judged, k):
    dataset, _ = judged
    ours = evaluate(*judged, f"R@{k},P@{k},nDCG@{k},mAP@{k},MRR@{k}").per_query
    for name, measure in (("R", "success"), ("P", "P"), ("nDCG", "ndcg_cut")):
        assert ours[f"{name}@{k}"] == pytest.approx(by_trec_eval(*judged, f"{measure}_{k}"))
    assert ours[f"MRR@{k}"] == pytest.approx(by_trec_eval(*judged, "recip_rank", depth=k))
    # trec_eval divides by all the targets, and CIRCO by those that fit above the cut-off.
    for key, theirs in by_trec_eval(*judged, f"map_cut_{k}").items():
        targets = len(dataset.labels[key].targets)
        assert ours[f"mAP@{k}"][key] * min(k, targets) == pytest.approx(theirs * targets)


@pytest.mark.parametrize(("name", "measure"), [("MRR", "recip_rank"), ("nDCG", "ndcg"), ("mAP", "map")])
def test_without_a_cut_off_the_ranks_below_the_list_count(judged, name, measure):
    dataset, whole = judged
    cut = {
        key: Ranking(key, one.ranking[:5], target_ranks={id_: n for n, id_ in enumerate(one.ranking, 1)})
        for key, one in whole.items()
    }
    assert evaluate(dataset, cut, name).per_query[name] == pytest.approx(by_trec_eval(*judged, measure))


@pytest.mark.parametrize("name", ["P@6", "MRR"])
def test_a_short_list_is_never_scored_as_if_it_were_whole(judged, name):
    dataset, whole = judged
    cut = {key: Ranking(key, one.ranking[:5]) for key, one in whole.items()}
    with pytest.raises(square.SquareError, match=f"{name} goes deeper .* 5 results; ask for .*@5"):
        evaluate(dataset, cut, name)


def test_an_average_needs_a_benchmark_that_has_one(judged):
    dataset, rankings = judged
    with pytest.raises(square.SquareError, match="no metric 'Avg' here"):
        evaluate(dataset, rankings, "avg")
    protocol = Protocol(("R@1", "R@5"), "R@1", summary=("R@1", "R@5"))
    dataset = Dataset(dataset.source, "set", dataset.parts, dataset.labels, protocol=protocol)
    assert evaluate(dataset, rankings, "avg").overall == {"Avg": evaluate(dataset, rankings).overall["Avg"]}


def test_names_are_read_in_any_case_and_spacing():
    assert parse_metrics([" ndcg@10, r @ 050,", "mrr", "NDCG@10"]) == ["nDCG@10", "R@50", "MRR"]


@pytest.mark.parametrize("name", ["R", "R@", "R@0", "R@-1", "P@1.5", "mINP@3", "F1", "R@1 R@5", "R@²"])
def test_a_wrong_name_lists_the_right_ones(name):
    with pytest.raises(square.SquareError, match=r"there is no metric .* choose R@K"):
        parse_metrics(name)


def test_both_commands_take_both_spellings(cli, shapes, encoder):
    cli("retrieve", "--dataset", shapes)
    for flag in ("--metric", "--metrics"):
        assert cli("evaluate", flag, "mrr,P@500").out.split()[:4] == ["stage", "queries", "MRR", "P@500"]
        header = cli("compare", "runs/shapes-001", flag, "nDCG@3,R@7", "--format", "csv").out.splitlines()[0]
        assert header.endswith("method,nDCG@3,R@7,nDCG@3 diff,low,high")
    assert square.compare([square.Run()], "P@2").header[-5:-2] == ["R@10", "P@2", "P@2 diff"]
    saved = json.loads(Path("runs/shapes-001/metrics.json").read_text())
    assert list(saved["retrieve"]["scores"]) == ["mAP@10", "R@1", "R@5", "R@10"]


def test_a_cut_off_past_the_stored_depth_is_refused(cli, shapes, encoder, monkeypatch):
    monkeypatch.setattr("square.defaults.DEPTH", 10)
    cli("retrieve", "--dataset", shapes)
    cli("evaluate", "--metrics", "nDCG@10,MRR")
    for words in (["evaluate"], ["compare", "runs/shapes-001"]):
        cli(*words, "--metrics", "R@11", fails="R@11 goes deeper than the 10 results")
    Path("deep.toml").write_text('datasets = "shapes"\nfusions = "text"\nmetrics = "R@11"')
    cli("experiment", "deep.toml", fails="R@11 goes deeper than the 10 results")
    assert not Path("runs/shapes-002").exists()
    queries = shapes / "queries.jsonl"
    queries.write_text(queries.read_text().replace('["blue-circle.png"]', '["black-star.png"]'))
    cli("evaluate", "--metrics", "MRR", fails="needs the ranks of new targets")
