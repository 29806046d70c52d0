"""A user's reranker, encoder or vectors get what ours get."""

from pathlib import Path

import numpy as np
import pytest
from fakes import OwnEncoder, main_colour, named_colour
from PIL import Image

import square
from square.ebr import stage
from square.ebr.scored import Scored

pytestmark = pytest.mark.usefixtures("cli", "encoder")


def by_colour(query, candidates):
    shape = query.references[0].path.name.partition("-")[2]
    colours = [main_colour(Image.open(item.path)) == named_colour(query.text) for item in candidates]
    return np.add(colours, [item.id.endswith(shape) for item in candidates], dtype=int)


class Counted:
    name = "counted"

    def __init__(self, sign):
        self.settings, self.calls = {"sign": sign}, 0

    def __call__(self, query, candidates):
        self.calls += 1
        return self.settings["sign"] * by_colour(query, candidates)


@pytest.fixture
def blind(shapes, encoder):
    run = square.Run(shapes)
    run.retrieve(fusion="sum", alpha=0)
    return run


def recall(run, name="retrieve"):
    return run.evaluate()[name].scores.overall["R@1"]


def test_a_function_gets_a_record_a_row_and_a_report(cli, blind):
    blind.rerank(method=by_colour, topk=23)
    assert (recall(blind), recall(blind, "rerank")) == (0, 100)
    assert "sum fusion alpha=0, by_colour@23" in cli("evaluate").out
    table = square.compare([blind])
    assert table.rows[1][table.header.index("reranker")] == "by_colour" and "by_colour@23" in str(table)
    assert "by_colour@23" in Path(cli("report").out.strip()).read_text()


def test_a_function_may_have_changed_so_it_runs_again(blind):
    for sign, expected in ((1, 100), (-1, 0)):
        blind.rerank(method=lambda query, items, sign=sign: sign * by_colour(query, items), topk=23)
        assert recall(blind, "rerank") == expected


def test_an_object_with_settings_is_asked_once(blind, shapes):
    one, other = Counted(1), Counted(-1)
    for _ in range(2):
        blind.rerank(method=one, topk=23)
    elsewhere = square.Run(shapes, folder="elsewhere")
    elsewhere.retrieve(fusion="sum", alpha=0)
    elsewhere.rerank(method=one, topk=23)
    assert one.calls == 4 and recall(elsewhere, "rerank") == 100
    first = blind.path
    blind.rerank(method=other, topk=23)
    assert blind.path != first and recall(blind, "rerank") == 0
    assert blind.evaluate()["rerank"].method.endswith("counted@23 sign=-1")


@pytest.mark.parametrize("answer", [[1.0], None, "high", [float("nan")] * 3])
def test_a_wrong_answer_names_the_reranker(blind, answer):
    with pytest.raises(square.SquareError, match="<lambda> must return one number for each of the 3"):
        blind.rerank(method=lambda query, items: answer, topk=3)


def test_one_line_adds_a_reranker_to_the_commands(cli, blind, shapes, monkeypatch):
    monkeypatch.setitem(stage.RERANKERS, "colour", lambda options: Scored(by_colour, options))
    monkeypatch.setattr("square.mllms.local.load_local", lambda *_: pytest.fail("it needs no MLLM"))
    assert "MLLM:" not in cli("rerank", "--method", "colour", "--topk", 23).err
    assert recall(square.Run(), "rerank") == 100
    query = ["--image", shapes / "images/red-star.png", "--text", "blue", "--fusion", "sum", "--alpha", 0]
    found = cli("search", shapes / "images", *query, "--method", "colour", "--topk", 23).out
    assert found.splitlines()[0].endswith("blue-star.png")


def test_an_encoder_is_cached_by_its_name(cli, shapes):
    mine = OwnEncoder()
    run = square.Run(shapes)
    run.retrieve(encoder=mine, fusion="sum")
    run.retrieve()
    index = square.Index(shapes / "images", encoder=mine)
    assert index.update().embedded == 0 and mine.inner.images == 24
    hits = index.search(shapes / "images/red-circle.png", "in blue", top=23)
    assert [hit.id for hit in hits] == run.rankings()["q0"].ranking and hits[0].id.startswith("blue")
    # Another process can evaluate it and use its cached vectors, and is told what else it needs.
    assert "mine" in cli("compare", run.path).out and len(square.Run().vectors()) == 24
    cli("retrieve", "--avoid", "unheard of", fails="mine is an encoder of your own")
    assert cli("search", index.folder, "--text", "blue", "--top", 1).out.count("blue-") == 1


@pytest.mark.parametrize(
    ("method", "rows", "cause"),
    [
        ("encode_images", lambda given: np.ones((1, 19)), "must give 8 rows"),
        ("encode_images", lambda given: np.full((len(given), 19), np.nan), "not finite"),
        ("encode_texts", lambda given: np.ones((len(given), 38)), "19 numbers for a picture and 38"),
    ],
)
def test_an_encoders_mistake_is_named(shapes, method, rows, cause):
    mine = OwnEncoder()
    setattr(mine, method, rows)
    with pytest.raises(square.SquareError, match=cause):
        square.Run(shapes).retrieve(encoder=mine)


class Joint(OwnEncoder):
    pairs = 0

    def encode_pairs(self, images, texts):
        self.pairs += len(texts)
        return self.encode_images(images) / 30 + self.inner.encode_texts(texts)


def test_an_encoder_of_whole_queries_needs_no_fusion(shapes):
    joint, run = Joint(), square.Run(shapes)
    run.retrieve(encoder=joint)
    index = square.Index(shapes / "images", encoder=joint)
    index.update()
    hits = index.search(shapes / "images/red-circle.png", "in blue", top=23)
    assert [hit.id for hit in hits] == run.rankings()["q0"].ranking and hits[0].id.startswith("blue")
    assert (joint.pairs, joint.texts, run.evaluate()["retrieve"].method) == (4, 0, "no fusion")
    assert index.search(text="green")[0].id.startswith("green")
    with pytest.raises(square.SquareError, match="embeds a query whole"):
        index.search(text="green", avoid="star")


@pytest.fixture
def given(shapes, encoder):
    run = square.Run(shapes, folder="source")
    run.retrieve()
    vectors = run.vectors()
    return run, {"ids": list(vectors), "rows": 2 * np.array(list(vectors.values()))}


def test_vectors_from_elsewhere_with_the_name_of_their_model(cli, shapes, given, encoder):
    source, arrays = given
    np.savez("given.npz", **arrays, encoder="any/model")
    cli("retrieve", "--dataset", shapes, "--encoder", "given.npz")
    assert square.Run().rankings()["q0"].ranking[:4] == source.rankings()["q0"].ranking[:4]
    index = square.Index(shapes / "images", encoder="given.npz")
    assert index.update().images == encoder.embedded() == 24
    found = [hit.id for hit in index.search(shapes / "images/red-circle.png", "in blue", top=50)]
    assert found == square.Run().rankings()["q0"].ranking


def test_vectors_from_elsewhere_for_queries_too(cli, shapes, given):
    source, arrays = given
    labels = source.dataset.labels
    rows = [source.vectors()[label.targets[0]] for label in labels.values()]
    np.savez("given.npz", **arrays, query_ids=list(labels), query_rows=rows)
    assert "no fusion" in cli("retrieve", "--dataset", shapes, "--encoder", "given.npz").out
    assert recall(square.Run()) == 100


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda a: a, "nothing to encode a text with"),
        (lambda a: {"ids": a["ids"]}, "needs the list `ids` and the matrix `rows`"),
        (lambda a: {**a, "rows": a["rows"][1:]}, "must give 24 rows"),
        (lambda a: {**a, "ids": ["other.png", *a["ids"][1:]]}, "has no vector for the id"),
        (lambda a: {**a, "ids": a["ids"][:1] * 24}, "lists an id twice"),
        (lambda a: {**a, "ids": np.array(a["ids"], object)}, "cannot read the vectors"),
        (lambda a: {**a, "query_ids": ["q0"], "query_rows": a["rows"][:1]}, "no vector for the query 'q1'"),
    ],
)
def test_a_mistake_in_the_vectors_is_named(cli, shapes, given, change, cause):
    np.savez("given.npz", **change(given[1]))
    cli("retrieve", "--dataset", shapes, "--encoder", "given.npz", fails=cause)
