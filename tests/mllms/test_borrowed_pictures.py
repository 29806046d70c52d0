"""How captioners and rerankers treat a query that borrows from other pictures."""

from dataclasses import replace

import pytest
from PIL import Image

from square.ebr.base import Options, Shortlist
from square.ebr.grid import Grid
from square.ebr.pointwise import pointwise_job
from square.errors import SquareError
from square.item import Item
from square.mllms.prompts import Prompts
from square.query import Caption, Query
from square.sqaf.captioning import Captioner

RED, GREEN, BLUE = (255, 0, 0), (0, 255, 0), (0, 0, 255)


@pytest.fixture
def items(tmp_path):
    colours = {"red": RED, "green": GREEN, "blue": BLUE}
    for name, colour in colours.items():
        Image.new("RGB", (40, 40), colour).save(tmp_path / f"{name}.png")
    return {name: Item(name, tmp_path / f"{name}.png") for name in colours}


@pytest.fixture
def query(items):
    return Query("q", (items["red"],), borrowed={"pattern": items["green"], "colour": items["blue"]})


def caption_request(query, prompts):
    (request,) = Captioner(prompts, "brief").job(query).requests
    return request


def grid_request(query, prompts):
    shortlist = Shortlist(query, None, query.pictures, [], lambda *_: None)
    (request,) = Grid(Options(prompts, topk=3, passes=1)).job(shortlist).requests
    return request


def text_before(request, colour):
    colours = [None if isinstance(part, str) else part.getpixel((0, 0)) for part in request.parts]
    return request.parts[colours.index(colour) - 1]


@pytest.mark.parametrize("make", [caption_request, grid_request])
@pytest.mark.parametrize("own", [False, True])
def test_each_borrowed_picture_follows_its_role(query, tmp_path, make, own):
    (tmp_path / "caption_brief.txt").write_text("${references} ${task} Apply ${text}.")
    (tmp_path / "rerank.txt").write_text("${references} ${task} Apply ${text}. Rank ${grid}")
    request = make(query, Prompts(tmp_path if own else None))
    assert request.parts[0].getpixel((0, 0)) == RED
    assert "takes its colour from this picture" in text_before(request, BLUE)
    assert "takes its pattern from this picture" in text_before(request, GREEN)
    assert "asks for no change" not in request.parts[1]


def test_the_order_of_the_respects_does_not_change_the_request(query):
    reordered = replace(query, borrowed=dict(reversed(query.borrowed.items())))
    assert caption_request(reordered, Prompts()) == caption_request(query, Prompts())


def test_a_prompt_with_no_place_for_the_pictures_is_refused(query, tmp_path):
    (tmp_path / "caption_brief.txt").write_text("${references} Describe it.")
    with pytest.raises(SquareError, match=r"lacks \$\{text\}"):
        caption_request(query, Prompts(tmp_path))


def test_a_run_records_the_borrow_prompt_only_if_a_query_borrows(query):
    captioner = Captioner(Prompts(), "brief")
    assert "borrow" in captioner.prompt_names([query])
    assert "borrow" not in captioner.prompt_names([replace(query, borrowed={})])


def test_a_small_model_does_not_describe_the_reference(query):
    job = Captioner(Prompts(), "describe").job(replace(query, text="on a sofa"))
    assert not job.requests and job.finish([]) == Caption("")


def test_pointwise_asks_only_about_a_caption(query):
    query, candidates = replace(query, text="with a hood"), query.pictures
    job = pointwise_job(query, None, candidates, [], Prompts())
    assert not job.requests and job.finish([]) == [0, 1, 2]
    job = pointwise_job(query, Caption("a blue coat with a hood"), candidates, [], Prompts())
    assert len(job.requests) == 3 and "a blue coat with a hood" in job.requests[0].parts[1]
