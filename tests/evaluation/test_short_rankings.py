"""A run with `strict` or a filter may give a query few results, or none."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

from square.data import Ranking
from square.datasets import Source, load_dataset
from square.errors import SquareError
from square.evaluation import evaluate
from square.evaluation.figure import draw_figure
from square.evaluation.submissions import export, read_predictions


@pytest.fixture
def dataset(shapes, cache):
    return load_dataset(Source(str(shapes)), cache)


def empty(dataset):
    return {query.id: Ranking(query.id, [], target_ranks={}) for query in dataset.queries}


def short(dataset):
    """The first of four queries has its target second, and the others have no results."""
    target = dataset.labels["q0"].targets[0]
    return empty(dataset) | {"q0": Ranking("q0", ["black-star.png", target], target_ranks={target: 2})}


def test_a_target_that_was_left_out_is_a_miss(dataset):
    assert evaluate(dataset, short(dataset)).overall == {"mAP@10": 12.5, "R@1": 0, "R@5": 25, "R@10": 25}
    assert evaluate(dataset, empty(dataset)).overall == {"mAP@10": 0, "R@1": 0, "R@5": 0, "R@10": 0}


def test_the_report_shows_them(cli, shapes, encoder):
    nothing, few = "runs/nothing", "runs/few"
    (shapes / "images/blue").mkdir()
    for name in ("blue-star.png", "blue-circle.png"):
        shutil.copy(shapes / "images" / name, shapes / "images/blue" / name)
    cli("retrieve", "--dataset", shapes, "--run", nothing, "--where", "width < 1")
    assert 'id="curve"' not in Path(cli("report").out.strip()).read_text()
    cli("retrieve", "--dataset", shapes, "--run", few, "--under", "blue")
    page = Path(cli("report", "--run", nothing, "--run", few).out.strip()).read_text()
    assert "A: nothing, R@2: 0.00" in page and "B: few, R@2: 0.00" in page
    for case in json.loads(re.search(r'id="data">(.*?)</script>', page)[1])["cases"]:
        assert [len(row) for row in case["rows"]] == [0, 2]
        assert (case["ranks"], case["outcomes"]) == ([None, None], ["missed", "missed_first"])


def test_a_figure_keeps_an_empty_row(dataset, tmp_path):
    for name, rankings in (("empty", empty(dataset)), ("short", short(dataset))):
        draw_figure(dataset, [("strict", rankings)], ["q0"], tmp_path / f"{name}.png", 5, None)
    assert Image.open(tmp_path / "empty.png").size == Image.open(tmp_path / "short.png").size


def test_trec_files_are_read_back_with_the_same_scores(dataset, tmp_path):
    full = [item.id for item in dataset.parts[0].items if not item.id.startswith("red")]
    for rankings in (empty(dataset), short(dataset) | {"q1": Ranking("q1", full)}):
        run, _ = export(dataset, rankings, tmp_path)
        _, found = read_predictions(dataset, [run])
        assert [one.ranking for one in found.values()] == [one.ranking for one in rankings.values()]
        assert evaluate(dataset, found) == evaluate(dataset, rankings)


def test_a_submission_needs_full_lists(dataset, tmp_path):
    circo = replace(dataset, source=Source("circo"))
    with pytest.raises(
        SquareError, match="ranks 2 images, and a submission needs 50; run it without --strict"
    ):
        export(circo, short(dataset), tmp_path / "out")
    assert not (tmp_path / "out").exists()
