"""A run with `strict` or a filter may give a query few results, or none."""

import json
import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

from square.data import Ranking
from square.datasets import Source, load_dataset
from square.errors import SquareError
from square.evaluation import evaluate
from square.evaluation.figure import draw_figure
from square.evaluation.report.page import write_report
from square.evaluation.results import Result
from square.evaluation.submissions import export


@pytest.fixture
def dataset(shapes, cache):
    return load_dataset(Source(str(shapes)), cache)


def empty(dataset):
    return {query.id: Ranking(query.id, [], target_ranks={}) for query in dataset.queries}


def short(dataset):
    """The first of four queries has its target second, and the others have no results."""
    target = dataset.labels["q0"].targets[0]
    return empty(dataset) | {"q0": Ranking("q0", ["black-star.png", target], target_ranks={target: 2})}


def run_with(dataset, rankings):
    return SimpleNamespace(
        path=Path("run"),
        dataset=dataset,
        require_data=lambda: None,
        given_label=lambda stage: "",
        evaluate=lambda: {"retrieve": Result("sum", evaluate(dataset, rankings), 0, 0)},
        status=lambda stage: "absent" if stage == "rerank" else "current",
        rankings=lambda stage: rankings,
        captions=lambda used: {},
        unanswered=lambda stage: [],
        models=lambda stage: {"encoder": "colours", "precision": "fp32"},
    )


def test_a_target_that_was_left_out_is_a_miss(dataset):
    assert evaluate(dataset, short(dataset)).overall == {"mAP@10": 12.5, "R@1": 0, "R@5": 25, "R@10": 25}
    assert evaluate(dataset, empty(dataset)).overall == {"mAP@10": 0, "R@1": 0, "R@5": 0, "R@10": 0}


def test_the_report_shows_them(dataset, tmp_path):
    path = tmp_path / "report.html"
    write_report(run_with(dataset, empty(dataset)), path)
    assert 'id="curve"' not in path.read_text()
    write_report(run_with(dataset, empty(dataset)), path, run_with(dataset, short(dataset)))
    assert "B: run, R@2: 25.00" in path.read_text()
    first, second, *_ = json.loads(re.search(r'id="data">(.*?)</script>', path.read_text())[1])["cases"]
    assert (first["ranks"], first["outcomes"]) == ([None, 2], ["disagree", "helped", "found"])
    assert (second["rows"], second["outcomes"]) == ([[], []], ["missed"])


def test_a_figure_keeps_an_empty_row(dataset, tmp_path):
    for name, rankings in (("empty", empty(dataset)), ("short", short(dataset))):
        draw_figure(dataset, [("strict", rankings)], ["q0"], tmp_path / f"{name}.png", 5, None)
    assert Image.open(tmp_path / "empty.png").size == Image.open(tmp_path / "short.png").size


def test_trec_files_hold_what_there_is(dataset, tmp_path):
    run, _ = export(dataset, short(dataset), tmp_path)
    assert [line.split()[0] for line in run.read_text().splitlines()] == ["q0", "q0"]
    export(dataset, empty(dataset), tmp_path)
    assert run.read_text() == ""


def test_a_submission_needs_full_lists(dataset, tmp_path):
    circo = replace(dataset, source=Source("circo"))
    with pytest.raises(
        SquareError, match="ranks 2 images, and a submission needs 50; run it without --strict"
    ):
        export(circo, short(dataset), tmp_path / "out")
    assert not (tmp_path / "out").exists()
