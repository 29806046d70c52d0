import json

import numpy as np
import pytest
from fakes import FakeMLLM, counting_answer, main_colour, read_grid
from PIL import Image

from square.data import Ranking
from square.ebr.probe import choose
from square.ebr.stage import Reranking
from square.item import Item
from square.mllms.base import Answer
from square.mllms.client import Client
from square.mllms.prompts import Prompts
from square.pictures.tiling import BACKDROP, draw_grid
from square.query import Query


def shade(n):
    return (130 + 3 * n, 250 - 3 * n, 160)


def shade_of(tile):
    return round((tile.getpixel((tile.width // 2, tile.height // 2))[0] - 130) / 3)


@pytest.mark.parametrize("count", range(2, 37))
def test_mark_n_is_candidate_n_even_at_768_pixels(count):
    size = [(120, 160), (160, 120), (50, 140)][count % 3]
    grid = draw_grid([Image.new("RGB", size, shade(n)) for n in range(count)], portrait=count % 3 == 2)
    assert {mark: shade_of(tile) for mark, tile in read_grid(grid).items()} == {
        n + 1: n for n in range(count)
    }
    grid.thumbnail((768, 768), Image.Resampling.LANCZOS)
    assert {mark: shade_of(tile) for mark, tile in read_grid(grid).items()} == {
        n + 1: n for n in range(count)
    }


@pytest.mark.parametrize("size", [(400, 100), (100, 400), (200, 200)])
def test_a_tile_keeps_the_whole_image_uncovered(size):
    image = Image.new("RGB", size, (244, 204, 36))
    image.paste((200, 255, 200), (10, 10, size[0] - 10, size[1] - 10))
    pixels = np.asarray(read_grid(draw_grid([image, Image.new("RGB", (90, 90), "pink")] * 2))[1])
    rows, columns = np.nonzero((pixels != BACKDROP).any(axis=2))
    shown = Image.fromarray(pixels[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1])
    assert shown.width / shown.height == pytest.approx(size[0] / size[1], rel=0.05)
    for x in (0, shown.width - 3):
        for y in (0, shown.height - 3):
            assert main_colour(shown.crop((x, y, x + 3, y + 3))) == "yellow"


def test_people_get_portrait_tiles():
    tile = read_grid(draw_grid([Image.new("RGB", (90, 90), "pink")] * 20, portrait=True))[1]
    assert tile.height > 1.9 * tile.width


def by_shade(parts):
    tiles = read_grid(parts[-2])
    return json.dumps(sorted(tiles, key=lambda mark: -shade_of(tiles[mark])))


@pytest.mark.parametrize(("topk", "passes"), [(2, 1), (7, 1), (20, 1), (7, 3)])
def test_the_model_reorders_the_top_and_the_subset_and_never_the_tail(tmp_path, cache, topk, passes):
    ids = [str(n) for n in range(25)]
    for name in ids:
        Image.new("RGB", (40, 40), shade(int(name))).save(tmp_path / f"{name}.png")
    model, first = FakeMLLM(by_shade), Ranking("q", ids, subset_ranking=["1", "22", "24"])
    reranker = Reranking(Prompts(), "grid", topk, passes)
    job = reranker.job(
        Query("q", text="pale"), None, first, lambda name: Item(name, tmp_path / f"{name}.png")
    )
    (result,) = Client(model, cache).run([job])
    assert result.ranking.ranking == ids[:topk][::-1] + ids[topk:]
    assert (result.ranking.subset_ranking, result.status) == (["24", "22", "1"], "clean")
    assert len(job.requests) == 2 * passes


@pytest.mark.parametrize(
    ("model", "local", "method"),
    [
        (FakeMLLM(), True, "grid"),
        (FakeMLLM(counting_answer), True, "pointwise"),
        (FakeMLLM(counting_answer), False, "none"),
    ],
)
def test_auto_tests_the_model_once(cache, model, local, method):
    model.local = local
    for _ in range(2):
        assert choose(Reranking(Prompts()), Client(model, cache)).method == method
        assert len(model.requests) == 2
    assert choose(Reranking(Prompts(), "grid"), Client(model, cache)).method == "grid"


def test_passes_that_disagree_are_settled_by_their_sum_of_places(tmp_path):
    for n in range(4):
        Image.new("RGB", (40, 40), shade(n)).save(tmp_path / f"{n}.png")
    first = Ranking("q", list("0123"))
    job = Reranking(Prompts(), "grid", 4, 3).job(
        Query("q", text="pale"), None, first, lambda name: Item(name, tmp_path / f"{name}.png")
    )
    answers = []
    # The winner is first in no pass, and no pass has the final order.
    for request, opinion in zip(job.requests, ([3, 2, 1, 0], [1, 2, 0, 3], [0, 2, 1, 3]), strict=True):
        marks = {shade_of(tile): mark for mark, tile in read_grid(request.parts[-2]).items()}
        answers.append(Answer(json.dumps([marks[n] for n in opinion])))
    assert job.finish(answers).ranking.ranking == list("2103")
