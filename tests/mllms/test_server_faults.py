"""What real providers send when things go wrong, played by the scripted server."""

import json
import threading
import time
from contextlib import closing
from http.client import HTTPConnection
from types import SimpleNamespace

import pytest
from browser import serving, until
from fakes import completion, parts_of
from PIL import Image

from square import Assistant, Index, Run, Server
from square.mllms import server as server_module
from square.mllms.answers import AnswerCache
from square.mllms.base import Answer
from square.web.service import Service

pytestmark = pytest.mark.usefixtures("shapes", "encoder")
GOOD = 200, completion("a thing")


@pytest.fixture
def caption(cli, server):
    return lambda *words, **options: cli(
        "caption", "--dataset", "shapes", "--mllm", "big", "--base-url", server.url, *words, **options
    )


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (completion('{"caption": "a blue thing", "reference_cap', "length"), "raise --max-tokens"),
        (completion("Okay, the user wants a blue", "length"), "raise --max-tokens"),
        (completion("a blue", "error"), "ended in an error"),
        (completion("{}"), "holds no caption"),
        (completion("Let me think about it. " * 40), "holds no caption"),
    ],
)
def test_a_broken_answer_is_asked_again(caption, server, reply, cause):
    server.script = lambda body: (200, reply)
    result = caption("--retries", 0)
    assert cause in result.err and "0 captions" in result.out
    server.script = lambda body: GOOD
    assert "4 captions" in caption().out and len(server.bodies) == 8


def test_an_unusable_ranking_is_asked_again(cli, server):
    good, server.script = server.script, lambda body: GOOD
    cli("retrieve", "--dataset", "shapes")
    assert (
        "4 queries without"
        in cli("rerank", "--mllm", "big", "--base-url", server.url, "--method", "grid").out
    )
    server.script = good
    assert "0 queries without" in cli("rerank").out and len(server.bodies) == 8


@pytest.mark.parametrize(
    "stored", [Answer("Okay, the user wants", output_tokens=2048), Answer('{"caption": "a bl'), Answer("{}")]
)
def test_a_broken_answer_that_is_already_cached_is_asked_again(cli, caption, server, cache, stored):
    plan = Run("shapes").plan_caption(Server("big", server.url))
    jobs = [plan.work.job(plan.start(query)) for query in plan.state.dataset.queries]
    for key, _ in list(plan.client.unanswered(jobs)):
        AnswerCache(cache).put(key, stored)
    caption()
    assert len(server.bodies) == 4 and Run().captions()["q0"].caption == "a blue thing"


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (403, {"error": {"code": 403, "message": "Your input was flagged for harassment"}}),
        (400, {"error": {"code": "content_filter", "message": "The response was filtered"}}),
        (200, {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}),
    ],
    ids=["OpenRouter", "Azure", "Gemini"],
)
def test_a_flagged_picture_costs_one_query(caption, server, status, body):
    server.script = lambda asked: (status, body) if "in blue" in json.dumps(asked) else GOOD
    result = caption("--concurrency", 1)
    assert "3 captions" in result.out and "refused" in result.err and len(server.bodies) == 4


@pytest.mark.parametrize(
    ("status", "body", "fix"),
    [
        (400, [{"error": {"message": "API key not valid. Please pass a valid API key."}}], "OPENAI_API_KEY"),
        (400, {"error": {"message": "Your credit balance is too low"}}, "quota is spent"),
        (402, {"error": {"message": "Add more credits"}}, "quota is spent"),
        (429, {"error": {"code": "insufficient_quota", "message": "Check your plan"}}, "quota is spent"),
        (200, {"error": "Unexpected endpoint or method. (POST /chat/completions)"}, "ends in /v1"),
    ],
    ids=["Gemini", "Anthropic", "OpenRouter", "OpenAI", "LM Studio"],
)
def test_a_hopeless_error_stops_at_once_whatever_its_status(caption, server, status, body, fix):
    server.script = lambda _: (status, body)
    caption("--concurrency", 1, fails=fix)
    assert len(server.bodies) == 1


def test_a_quota_by_the_minute_is_waited_out(caption, server, monkeypatch):
    slept = []
    clock = SimpleNamespace(sleep=slept.append, monotonic=lambda: time.monotonic() + sum(slept))
    monkeypatch.setattr(server_module, "time", clock)
    server.headers = {}
    server.script = lambda _: (429, {"error": "Resource exhausted"}) if sum(slept) < 60 else GOOD
    assert "4 captions" in caption("--concurrency", 1).out and len(server.bodies) < 15


def test_waiting_in_a_servers_queue_is_no_time_out(caption, server):
    one_at_a_time = threading.Lock()

    def script(body):
        with one_at_a_time:
            time.sleep(0.8)
        return GOOD

    server.script = script
    assert "4 captions" in caption("--timeout", 2.5, "--retries", 0).out


def test_answers_are_stored_while_a_slow_call_goes_on(caption, server, cache):
    stored = []

    def script(body):
        if "in blue" in json.dumps(body):
            until(lambda: len(AnswerCache(cache)._rows) == 3)
            stored.append(True)
        return GOOD

    server.script = script
    assert "4 captions" in caption("--concurrency", 2, "--retries", 0).out and stored


@pytest.mark.parametrize("size", [(64, 128), (900, 9), (3, 3)])
def test_a_reference_is_sent_large_enough_to_see(caption, server, shapes, size):
    Image.new("RGB", size, "red").save(shapes / "images" / "red-star.png")
    caption()
    sizes = [part.size for body in server.bodies for part in parts_of(body) if not isinstance(part, str)]
    assert len(sizes) == 4 and all(min(sent) >= 28 and max(sent) >= 448 for sent in sizes)


@pytest.fixture
def hanging(server, shapes, cache):
    """Gives a page's API, whose MLLM never answers."""
    end = threading.Event()
    server.script = lambda body: (end.wait(60), GOOD)[1]
    yield lambda timeout: serving(
        Service(Index(shapes / "images"), assistant=Assistant(Server("big", server.url, timeout=timeout)))
    )
    end.set()


def test_an_interactive_search_does_not_retry_a_time_out(hanging, server):
    with hanging(1) as api:
        reply = api.post("/api/caption", json={"text": "a blue star"}).json()
    assert reply["caption"] is None and "no answer in 1 s" in reply["notes"][0] and len(server.bodies) == 1


def test_a_search_waits_for_one_time_out_and_not_for_two(hanging, server, shapes, encoder):
    index = Index(shapes / "images")
    index.update()
    assistant = Assistant(Server("big", server.url, timeout=1), topk=4, method="grid")
    notes = index.search(text="a blue star", assistant=assistant).outcome.notes
    assert ["no answer in 1 s" in note for note in notes] == [True, True] and len(server.bodies) == 1


def test_an_abandoned_search_frees_its_place(hanging, server):
    with hanging(60) as api:
        for count in range(1, 6):
            with closing(HTTPConnection(api.base_url.host, api.base_url.port)) as visitor:
                body = json.dumps({"text": f"star {count}"})
                visitor.request("POST", "/api/caption", body, {"Content-Type": "application/json"})
                until(lambda count=count: len(server.bodies) == count)
    # Four are asked at once, so the fifth got through only because another had gone.
    assert len(server.bodies) == 5
