"""Each baseline is its published formula, and never passes for another."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial import geometric_slerp

import square
from square.data import unit
from square.gallery.scoring import Sample
from square.sqaf.fusions import make_fusion

BASELINES = Path(__file__).parents[2] / "experiments/baselines.toml"
IMAGE, TEXT, CAPTION, *GALLERY = unit(np.random.default_rng(0).normal(size=(43, 8)))
GALLERY = np.stack(GALLERY)


def scores(name, alpha=None, text=TEXT):
    query = square.Query("q", (square.Item("r", Path("r")),), "text")
    vectors = {"text": text, "caption": CAPTION}
    evidence = square.Evidence(
        query, square.Caption("caption"), IMAGE[None], Sample(GALLERY), lambda texts: [vectors[texts[0]]]
    )
    scorer = make_fusion(name, alpha)(evidence)
    return scorer.combine(scorer.probes @ GALLERY.T)


@pytest.mark.parametrize(("name", "vector"), [("image", IMAGE), ("text", TEXT), ("caption", CAPTION)])
def test_one_part_alone(name, vector):
    np.testing.assert_allclose(scores(name), GALLERY @ vector, atol=1e-6)


def test_two_negative_cosines_make_no_good_product():
    image, text = GALLERY @ IMAGE, GALLERY @ TEXT
    assert ((image < 0) & (text < 0)).any()
    np.testing.assert_allclose(
        scores("product"), np.where((image > 0) & (text > 0), image * text, 0), atol=1e-6
    )


@pytest.mark.parametrize("alpha", [0, 0.3, 0.8, 1])
def test_slerp_equals_scipys(alpha):
    ends = [vector / np.linalg.norm(vector) for vector in (IMAGE.astype(float), TEXT.astype(float))]
    np.testing.assert_allclose(scores("slerp", alpha), GALLERY @ geometric_slerp(*ends, alpha), atol=1e-5)
    np.testing.assert_allclose(scores("slerp", alpha, text=IMAGE), GALLERY @ IMAGE, atol=1e-5)


def test_a_lacking_part_is_refused_or_noted(cli, shapes, encoder):
    cli("retrieve", "--dataset", shapes, "--fusion", "caption", fails="no query has a caption")
    Path("one.jsonl").write_text('{"id": "q0", "caption": "a green thing"}')
    done = cli("retrieve", "--dataset", shapes, "--fusion", "caption", "--captions", "one.jsonl")
    assert (
        "no caption for 3 of 4 queries" in done.err
        and square.Run().rankings()["q0"].ranking[0][:5] == "green"
    )
    assert "with captions" not in cli("retrieve", "--fusion", "image").out
    cli("retrieve", "--fusion", "product", "--avoid", "stars", fails="the product fusion has no avoid")
    done = cli("search", shapes / "images", "--text", "blue", "--fusion", "caption", "--top", 1)
    assert "no caption for this query" in done.err and "blue-" in done.out


def test_the_shipped_table_fits_any_data_set(cli, shapes, encoder):
    def table(**options):
        return square.Experiment(BASELINES, dataset="shapes", metrics="MRR", **options).run()

    Path("said.jsonl").write_text("".join(f'{{"id": "q{n}", "caption": "green"}}\n' for n in range(4)))
    whole = table(captions="said.jsonl")
    assert whole.header == ["method", "shapes MRR"] and len(whole.rows) == 9
    query = {"id": "t", "text": "blue", "targets": ["blue-star.png"]}
    (shapes / "queries.jsonl").write_text(json.dumps(query))
    words = table()
    assert [row[0] for row in words.rows] == ["Text only", "Vector sum", "Product", "Slerp", "Default"]
    assert "shapes has no row for Image only: no query has a reference." in words.notes
