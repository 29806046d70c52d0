"""Paired intervals, and tables in which a user's text stays text."""

import csv
import io
import math
from dataclasses import replace

import numpy as np
import pytest
from markdown_it import MarkdownIt
from scipy import stats

from square.data import Ranking
from square.datasets import Dataset, Label, Part, Source
from square.errors import SquareError
from square.evaluation import evaluate, paired_interval
from square.evaluation.comparison import Entry, compare
from square.evaluation.tables import STYLES, Table
from square.item import Item
from square.query import Query


def test_the_interval_is_paired_seeded_and_near_students():
    chance = np.random.default_rng(1)
    b = chance.normal(50, 30, 400)
    a = b + chance.normal(1, 2, 400)
    found = paired_interval(a, b)
    assert found == pytest.approx(((a - b).mean(), *stats.ttest_rel(a, b).confidence_interval()), abs=0.03)
    assert found == paired_interval(a, b)
    keyed = [{f"{number:03}": value for number, value in enumerate(side)} for side in (a, b)]
    assert found == paired_interval(keyed[0], dict(reversed(keyed[1].items())))


def test_intervals_of_little_data():
    assert paired_interval([3, 4], [1, 2]) == (2, 2, 2)
    assert paired_interval([3], [1]) == pytest.approx((2, math.nan, math.nan), nan_ok=True)
    for a, b in [([1], [1, 2]), ({"x": 1}, {"y": 1}), ([], [])]:
        with pytest.raises(SquareError, match="same queries"):
            paired_interval(a, b)


def test_the_difference_is_that_of_the_parts_average(tmp_path):
    items = [Item(key, tmp_path) for key in "ab"]
    parts = [
        Part(name, items, [Query(f"{name}{n}", text="x") for n in range(size)])
        for name, size in [("s", 10), ("l", 90)]
    ]
    labels = {query.id: Label(("a",)) for part in parts for query in part.queries}
    dataset = Dataset(Source("set"), "set", parts, labels, ["only a few"])

    def entry(name, right):
        rankings = {key: Ranking(key, list("ab" if key[0] in right else "ba")) for key in labels}
        return Entry({"run": name}, evaluate(dataset, rankings), dataset.caveats)

    entries = [entry("none", ""), entry("small part", "s")]
    table = compare(dataset, entries, "r@1")
    assert table.header == ["run", "mAP@10", "R@1", "R@5", "R@10", "R@1 diff", "low", "high"]
    *row, low, high = table.rows[1]
    assert row == ["small part", 75, 50, 100, 100, pytest.approx(50)] and 0 < low < 50 < high
    assert "only a few" in table.notes[1]
    mixed = compare(dataset, [entries[0], replace(entries[1], caveats=["easier"])])
    assert [row[1] for row in mixed.rows] == ["only a few", "easier"] and len(mixed.notes) == 1
    with pytest.raises(SquareError, match="choose from mAP@10"):
        compare(dataset, entries, "nDCG")


NAMES = ["a|b *c* <i>[d](e) `f` \\", "=SUM(1,2)", " @x", '"q", 50% & $_#{}~^', "[1]\x1b[2J\nnext", "衣服"]
TABLE = Table(
    ["run", "score"], [[name, -1.5] for name in NAMES] + [["zero", -0.001], ["none", math.nan]], ["n\n%"]
)
SHOWN = [name.replace("\x1b", "\\x1b").replace("\n", "\\n") for name in NAMES]


def test_terminal():
    lines = STYLES["terminal"](TABLE).splitlines()
    assert [line[:-5].rstrip() for line in lines[1:7]] == SHOWN
    assert (
        len(lines[6]) == len(lines[1]) - 2 and lines[7].endswith(" 0.00") and lines[8:] == ["none", "n\\n%"]
    )


def test_markdown():
    tokens = MarkdownIt().enable("table").parse(STYLES["markdown"](TABLE))
    cells = [token.children for token in tokens if token.type == "inline"][2:14:2]
    assert [[(child.type, child.content) for child in cell] for cell in cells] == [
        [("text", name.strip())] for name in SHOWN
    ]


def test_csv():
    rows = list(csv.reader(io.StringIO(STYLES["csv"](TABLE))))
    assert [row[0] for row in rows[1:7]] == [SHOWN[0], "'=SUM(1,2)", "' @x", *SHOWN[3:]]
    assert [row[1] for row in rows[6:]] == ["-1.50", "0.00", ""]


def test_latex():
    lines = STYLES["latex"](TABLE).splitlines()
    assert lines[0] == r"\begin{tabular}{lr}" and lines[-1] == r"% n\n%"
    assert lines[7] == r'"q", 50\% \& \$\_\#\{\}\textasciitilde{}\textasciicircum{} & $-$1.50 \\'
    assert lines[8].startswith(r"{[}1]\textbackslash{}x1b")
