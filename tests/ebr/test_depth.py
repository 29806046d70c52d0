"""Reranking past one grid, and the model's verdict."""

import json
from pathlib import Path

import pytest
from fakes import FakeMLLM, answer_batch, main_colour, read_grid
from PIL import Image

from square import Assistant, Index, Run, Server
from square.data import Ranking
from square.ebr.parsing import consensus, parse_order
from square.ebr.stage import Reranking
from square.item import Item
from square.mllms.client import Client
from square.mllms.prompts import Prompts
from square.pictures.drawing import COLOURS, draw_shape
from square.query import Query


def finds_blue(parts):
    tiles = read_grid(parts[-2])
    blue = [mark for mark in tiles if main_colour(tiles[mark]) == "blue"]
    return json.dumps({"ranking": blue + sorted(tiles.keys() - blue), "fits": blue})


def reranked(tmp_path, cache, model, topk, blue, size=(40, 40), task="general"):
    for colour in ("blue", "yellow"):
        Image.new("RGB", size, COLOURS[colour]).save(tmp_path / f"{colour}.png")

    def item(name):
        return Item(name, tmp_path / ("blue.png" if int(name) in blue else "yellow.png"))

    first = Ranking("q", [str(n) for n in range(topk + 3)])
    job = Reranking(Prompts(), "grid", topk).job(Query("q", text="blue", task=task), None, first, item)
    (result,) = Client(model, cache).run([job])
    assert sorted(result.ranking.ranking) == sorted(first.ranking)
    assert result.ranking.ranking[topk:] == first.ranking[topk:]
    return result


def test_a_target_is_found_at_any_rank_up_to_200(tmp_path, cache):
    model = FakeMLLM(finds_blue)
    for rank in (0, 1, 7, 8, 35, 36, 101, 150, 198, 199):
        found = reranked(tmp_path, cache, model, 200, {rank}).ranking
        assert (found.ranking[0], found.fits) == (str(rank), [str(rank)])


@pytest.mark.parametrize(("topk", "calls"), [(36, 1), (37, 3), (60, 4), (200, 9)])
def test_calls_for_each_depth(tmp_path, topk, calls):
    job = Reranking(Prompts(), "grid", topk)
    Image.new("RGB", (40, 40)).save(picture := tmp_path / "black.png")
    first = Ranking("q", list(map(str, range(topk))))
    job = job.job(Query("q", text="blue"), None, first, lambda name: Item(name, picture))
    assert len(job.requests) + job.later == calls


def test_more_fit_than_a_heat_promotes(tmp_path, cache):
    blue = set(range(2, 60, 6))  # All ten meet in one heat.
    found = reranked(tmp_path, cache, FakeMLLM(finds_blue), 60, blue).ranking
    assert set(map(int, found.fits)) == set(map(int, found.ranking[:10])) == blue


def test_an_unusable_heat_keeps_the_first_pass(tmp_path, cache):
    first_answer = ["Lovely."]
    model = FakeMLLM(lambda parts: first_answer.pop() if first_answer else finds_blue(parts))
    result = reranked(tmp_path, cache, model, 40, {39})
    assert (result.status, result.ranking.ranking[0], result.ranking.fits) == ("unusable", "0", None)
    assert reranked(tmp_path, cache, model, 40, {39}).ranking.ranking[0] == "39"


@pytest.mark.parametrize(("size", "wide"), [((160, 90), True), ((64, 128), False)])
def test_people_in_wide_scenes_get_wide_tiles(tmp_path, cache, size, wide):
    model = FakeMLLM(finds_blue)
    reranked(tmp_path, cache, model, 20, {3}, size, "person_text")
    tile = read_grid(model.requests[0].parts[-2])[1]
    assert (tile.width > tile.height) == wide


@pytest.mark.parametrize(
    ("answer", "fits"),
    [
        ('{"ranking": [3, 1, 2], "fits": [3, 1]}', {3, 1}),
        ('{"fits": [2, 9, 2], "ranking": [3, 1, 2]}', {2}),
        ('{"ranking": [3, 1, 2], "fits": []}', set()),
        ("Ranking: 3, 1, 2\n**Fits:** none", set()),
        ("Ranking: 3, 1, 2\nFits: 3, 1", {3, 1}),
        ('{"wanted": "one that fits: 2 dogs", "ranking": [3, 1, 2], "fits": ["3"]}', {3}),
        ('{"wanted": "one that fits: 2 dogs", "ranking": [3, 1, 2]}', None),
        ('{"ranking": [3, 1, 2]}', None),
    ],
)
def test_the_verdict_is_read_and_never_taken_for_the_ranking(answer, fits):
    order = parse_order(answer, 3)
    assert (order.positions, order.status) == ([2, 0, 1], "clean")
    assert (order.fits if order.fits is None else {n + 1 for n in order.fits}) == fits


def test_most_passes_decide_a_fit():
    verdicts = ([1, 2], [1, 3], [1, 2])
    orders = [parse_order(json.dumps({"ranking": [1, 2, 3], "fits": fits}), 3) for fits in verdicts]
    assert consensus(orders).fits == {0, 1}


def test_results_carry_the_verdict(cli, shapes, encoder, mllm):
    folder, reference = shapes / "images", shapes / "images" / "red-star.png"
    index = Index(folder)
    index.update()
    hits = index.search(reference, "in blue", top=12, assistant=Assistant(mllm, captions=False, topk=8))
    assert [hit.fits for hit in hits] == [True] * 4 + [False] * 4 + [None] * 4
    assert all(hit.id.startswith("blue") for hit in hits[:4])
    said = cli("search", folder, "--image", reference, "--text", "in blue", "--topk", 8, "--json").out
    assert [json.loads(line)["fits"] for line in said.splitlines()] == [hit.fits for hit in hits[:10]]


@pytest.fixture
def deep(shapes, encoder):
    """Under the image alone, each query's target ranks below 40 red look-alikes."""
    for number in range(44):
        draw_shape("star", "red").rotate(number, fillcolor="white").save(shapes / "images" / f"{number}.png")
    queries = [
        {"id": colour, "reference": "red-star.png", "text": f"in {colour}", "targets": [f"{colour}-star.png"]}
        for colour in ("blue", "green")
    ]
    (shapes / "queries.jsonl").write_text("\n".join(map(json.dumps, queries)))
    return ["--dataset", "shapes", "--fusion", "sum", "--alpha", 0]


def test_batch_files_take_two_rounds(cli, deep):
    cli("retrieve", *deep, "--run", "my run")
    assert Run().evaluate()["retrieve"].scores.overall["R@10"] == 0
    exported = cli("rerank", "--mllm", "big", "--topk", 67, "--export-batch", "heats.jsonl")
    assert "--import-batch OUTPUT" in exported.err and "finals will be a second batch" in exported.err
    assert answer_batch("heats.jsonl", "out.jsonl") == 6
    # The output may come in parts.
    Path("part.jsonl").write_text(Path("out.jsonl").read_text().rpartition("\n")[0])
    said = cli("rerank", "--import-batch", "part.jsonl").err
    assert "still needed for 1 query" in said and "heats are answered for 1 query" in said
    imported = cli("rerank", "--import-batch", "out.jsonl", "--run", "my run")
    assert "the finals are next: `square rerank --export-batch FILE --run 'my run'`" in imported.err
    assert imported.out == "" and "without" not in imported.err and "still needed" not in imported.err
    assert "rerank" not in Run().evaluate()
    assert "2 calls to make" in cli("rerank", "--dry-run").out
    assert "heats" not in cli("rerank", "--export-batch", "finals.jsonl").err
    assert answer_batch("finals.jsonl", "out.jsonl") == 2
    assert "grid@67; 0 queries without" in cli("rerank", "--import-batch", "out.jsonl").out
    assert Run().evaluate()["rerank"].scores.overall["R@1"] == 100
    assert Run().rankings()["blue"].fits[0] == "blue-star.png"


def test_an_import_names_what_is_wrong_and_takes_a_second_answer(cli, shapes, encoder):
    cli("retrieve", "--dataset", "shapes")
    cli("rerank", "--mllm", "big", "--topk", 4, "--export-batch", "in.jsonl")
    answer_batch("in.jsonl", "unclear.jsonl", lambda parts: "Either [1, 3, 2, 4] or [2, 1, 3, 4].")
    said = cli("rerank", "--import-batch", "unclear.jsonl")
    assert "no clear ranking). `square rerank --export-batch FILE` asks again" in said.err
    assert "4 queries without" in said.out
    answer_batch("in.jsonl", "clear.jsonl")
    both = ["--import-batch", "unclear.jsonl", "--import-batch", "clear.jsonl"]
    assert "0 queries without" in cli("rerank", *both).out
    assert "nothing to send" in cli("rerank", "--export-batch", "in.jsonl").err


def test_a_deep_rerank_is_counted_capped_and_paid_for_once(cli, deep, server):
    cli("retrieve", *deep)
    words = ["rerank", "--mllm", "big", "--base-url", server.url, "--method", "grid", "--topk", 67]
    assert "8 calls to make" in cli(*words, "--dry-run").out
    cli(*words, "--max-calls", 5, fails="cap of 5 calls")
    assert "3 calls to make" in cli(*words, "--dry-run").out
    cli(*words)
    cli(*words)
    assert len(server.bodies) == 8 and Run().evaluate()["rerank"].scores.overall["R@1"] == 100


def test_the_cost_is_known_from_the_annotations_alone(cli, shapes, encoder):
    model = Server("big", "http://127.0.0.1:9/v1")
    run = Run(shapes, folder="run")
    run.retrieve()
    known = run.plan_rerank(model, method="grid", dry_run=True).cost()
    for path in (shapes / "images").glob("*-[a-z]*.png"):
        path.unlink()
    words = ["--dataset", "shapes", "--mllm", "big", "--base-url", model.base_url, "--dry-run"]
    assert "4 calls to make, with about" in cli("caption", *words).out
    said = cli("rerank", *words, "--method", "grid").out.replace(",", "").split()
    assert int(said[0]) == known.calls == 4
    assert int(said[said.index("about") + 1]) == pytest.approx(known.input_tokens, rel=0.25)


def test_an_export_is_split_by_tokens(cli, shapes, encoder):
    cli("retrieve", "--dataset", "shapes")
    words = ["rerank", "--mllm", "big", "--export-batch", "in.jsonl", "--batch-tokens"]
    assert cli(*words, 6000).out.splitlines() == ["2 requests in in.jsonl", "2 requests in in.2.jsonl"]
    cli(*words, 100, fails="raise --batch-tokens")
