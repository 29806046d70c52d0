"""Tables, figures and experiments."""

import csv
import io
import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import square
from square.papers.design import read_design
from square.sqaf.default import Default

REPO = Path(__file__).parents[2]


@pytest.fixture
def sets(cli, shapes, encoder, mllm):
    shutil.copytree(shapes, "more")
    lines = Path("more/queries.jsonl").read_text().replace('"q', '"m').splitlines()
    Path("more/queries.jsonl").write_text("\n".join(lines[:3]))
    for name in ("shapes", "more"):
        cli("retrieve", "--dataset", name, "--fusion", "sum", "--alpha", 0, "--label", "Image & nothing_else")
        cli("retrieve", "--fusion", "sum", "--alpha", 1)
    return sorted(Path("runs").glob("shapes-*")) + sorted(Path("runs").glob("more-*"))


def test_several_data_sets_make_one_row_for_each_method(cli, sets):
    table = square.compare(sets, "mAP@10, r@1")
    assert table.header == ["method", "shapes mAP@10", "shapes R@1", "more mAP@10", "more R@1"]
    assert [row["method"] for row in table.records()] == ["Image & nothing_else", "sum fusion alpha=1"]
    best = square.Run(folder=sets[3]).evaluate()["retrieve"].scores.overall["mAP@10"]
    assert table.rows[1][3] == best and (1, 3) in table.best and (0, 3) not in table.best
    latex = cli("compare", *sets, "--format", "latex").out
    assert r"\multicolumn{4}{c}{shapes}" in latex and rf"\textbf{{{best:.2f}}}" in latex
    assert (
        r"Image \& nothing\_else" in latex
        and f"**{best:.2f}**" in cli("compare", *sets, "--format", "markdown").out
    )
    assert math.isnan(square.compare(sets[:3]).records()[1]["more R@1"])
    assert square.compare(sets, intervals=True).records()[1]["more mAP@10 diff"] > 0
    cli("compare", *sets, "--metric", "F1", fails="there is no metric 'F1'")


def test_rows_differ_by_what_differs_and_none_repeats(cli, shapes, encoder, mllm):
    run, folders = square.Run(shapes), []
    for options in ({"fusion": Default(bar=0.1)}, {"fusion": Default(bar=0.2)}, {"precision": "int8"}):
        run.retrieve(**options)
        folders.append(run.path)
    for limit in (50, 60):
        run.rerank(square.Local("fake", limit), method="grid", topk=4)
        folders.append(run.path)
    rows = square.compare(folders).records()
    names = [(row["method"], row["precision"], row.get("reranker max_tokens")) for row in rows]
    assert names == [
        ("default fusion bar=0.1", "fp32", ""),
        ("default fusion bar=0.2", "fp32", ""),
        ("default fusion", "int8", ""),
        ("default fusion, grid@4", "int8", "50"),
        ("default fusion, grid@4", "int8", "60"),
    ]


def test_a_label_names_its_stage_and_the_later_ones(cli, shapes, encoder, mllm):
    def labels():
        return [row["label"] for row in square.compare([square.Run()]).records()]

    cli("caption", "--dataset", shapes, "--label", "Ours")
    cli("retrieve")
    cli("rerank", "--method", "grid", "--topk", 4)
    assert labels() == ["Ours", "Ours, grid@4"]
    cli("rerank", "--method", "grid", "--topk", 4, "--label", "All")
    assert labels() == ["Ours", "All"]
    cli("retrieve", "--fusion", "sqaf")
    assert "label" not in square.compare([square.Run()]).header


def test_a_label_alone_replaces_nothing(cli, sets):
    before = square.compare([sets[1]]).records()[0]
    cli("retrieve", "--run", sets[1], "--label", "Image & nothing_else")
    assert square.compare([sets[1]]).records() == [{"label": "Image & nothing_else", **before}]
    # Two rows now have one label.
    assert [row["settings"][-1] for row in square.compare(sets[:2], paper=True).records()] == ["0", "1"]


def test_predictions_are_a_row_with_an_interval(cli, sets):
    for name, folder in (("shapes", sets[1]), ("more", sets[3])):
        rows = [
            {"id": key, "ranking": one.ranking[:10]}
            for key, one in square.Run(folder=folder).rankings().items()
        ]
        Path(f"theirs.{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    _, ours, theirs = csv.DictReader(
        io.StringIO(cli("compare", *sets[:2], "theirs.shapes.jsonl", "--format", "csv").out)
    )
    assert theirs["method"] == "theirs" and all(
        theirs[key] == ours[key] != "" for key in ("mAP@10", "low", "high")
    )
    table = square.compare([*sets, "theirs.shapes.jsonl", "theirs.more.jsonl"])
    assert table.rows[2] == ["theirs", *table.rows[1][1:]]
    assert "theirs" in cli("compare", "theirs.more.jsonl", "--dataset", "more").out
    cli("compare", sets[0], "theirs.more.jsonl", fails="has no query 'm0'")


def test_a_figure_marks_the_targets(cli, sets):
    def green(*runs):
        cli("figure", *runs, "--query", "q0", "--top", 4, "--out", "figure.png")
        with Image.open("figure.png") as image:
            assert round(image.info["dpi"][0]) == 300 and 2000 < image.width <= 2100
            return (np.asarray(image.convert("RGB")) == (0, 0x87, 0x4A)).all(axis=2).sum()

    assert green(sets[0]) == 0 < green(*sets[:2])
    for _ in range(2):
        cli("figure", sets[0], "--query", "q0", "--query", "q1")
    assert Path("figure.pdf").read_bytes().startswith(b"%PDF")
    Path("paper.pdf").write_text("mine")
    cli("figure", sets[0], "--query", "q0", "--out", "paper.pdf", fails="square did not draw it")
    cli("figure", sets[0], "--query", "q9", fails="has no query 'q9'")
    cli("figure", sets[0], sets[2], "--query", "q0", fails="one data set")


@pytest.mark.filterwarnings("error")
def test_a_figure_draws_any_script_or_names_the_letter_that_it_cannot(cli, sets):
    cli("retrieve", "--label", r"синий μπλε أزرق $\frac{$")
    cli("figure", square.Run().path, "--query", "m0")
    cli("retrieve", "--label", "\U00013000")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("matplotlib.font_manager.findSystemFonts", list)
        cli("figure", square.Run().path, "--query", "m0", fails="EGYPTIAN HIEROGLYPH A001); install")


DESIGN = """\
datasets = ["../shapes", { name = "../more", limit = 2 }]
encoders = ["one", "two"]
fusions = [{ name = "sum", topk = [] }, { name = "sqaf", label = "SQAF" }]
topk = [3, 4]
mllm = { name = "fake", method = "grid" }
metrics = "R@1"
"""


@pytest.fixture
def design(sets):
    shutil.rmtree("runs")
    Path("plans").mkdir()
    Path("plans/a.toml").write_text("\ufeff" + DESIGN.replace("\n", "\r\n"))
    return "experiment", "plans/a.toml"


def test_an_experiment_shares_captions_resumes_and_then_costs_nothing(cli, design, mllm, encoder):
    embedded = encoder.embedded()
    said = cli(*design, "--dry-run").out
    assert "shapes: 4 first passes, with up to 48 pictures" in said and "In all: 30 calls" in said
    assert (mllm.requests, encoder.embedded(), Path("runs").exists()) == ([], embedded, False)

    answer = mllm.answer

    def interrupted(parts):
        if len(mllm.requests) > 9:
            raise KeyboardInterrupt
        return answer(parts)

    mllm.answer = interrupted
    cli(*design, fails="interrupted")
    mllm.answer = answer
    table = cli(*design, "--format", "csv").out
    rows = list(csv.DictReader(io.StringIO(table)))
    methods = ["sum fusion alpha=0.8", "SQAF", "SQAF, grid@3", "SQAF, grid@4"]
    assert [(row["encoder"], row["method"]) for row in rows] == [
        (e, m) for e in ("one", "two") for m in methods
    ]
    assert all(row["shapes R@1"] and row["more R@1"] for row in rows)

    before = len(mllm.requests), encoder.embedded(), sorted(Path("runs").iterdir())
    assert len(before[2]) == 1 + 2 * 2 * 3
    assert cli(*design, "--format", "csv").out == table
    said = cli(*design, "--dry-run").out
    assert "shapes: 0 first passes." in said and "In all: 0 calls" in said
    assert (len(mllm.requests), encoder.embedded(), sorted(Path("runs").iterdir())) == before
    shutil.rmtree("runs")
    assert cli(*design, "--format", "csv").out == table and len(mllm.requests) == before[0]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("encoders", "encoder", "encoder: there is no such key"),
        ('"sum"', '"summ"', "unknown fusion summ"),
        ("[3, 4]", "[3, 400]", "topk: Input should be less than or equal to 200"),
        ('"../shapes"', "“../shapes”", "not valid TOML"),
        ("mllm =", "# =", "needs an mllm"),
        ("topk = [3, 4]\nmllm =", "# =", "sqaf reads captions"),
        ("../more", "../absent", "neither a folder nor"),
        ('"R@1"', '"R@0"', "there is no metric 'R@0'"),
    ],
)
def test_a_mistake_is_named_before_any_work(cli, design, mllm, old, new, message):
    Path(design[1]).write_text(DESIGN.replace(old, new))
    cli(*design, fails=message)
    cli(*design, "--dry-run", fails=message)
    assert not mllm.requests and not Path("runs").exists()


def test_the_shipped_experiments_are_valid():
    designs = {path.stem: read_design(path) for path in REPO.glob("experiments/*.toml")}
    assert [data.name for data in designs["square"].datasets] == ["circo", "cirr", "fashioniq", "genecis"]
    assert designs.keys() == {"baselines", "small", "square", "persons"}
