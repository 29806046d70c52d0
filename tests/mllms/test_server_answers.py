"""JSON schemas, the fields in which servers send an answer, and what calls cost."""

import pytest
from fakes import completion
from PIL import Image

from square import Server
from square.mllms.answers import is_usable
from square.mllms.base import Answer, Job, Request
from square.mllms.chat import read_completion
from square.mllms.client import Client
from square.mllms.cost import Cost
from square.mllms.prompts import Prompts
from square.mllms.server import ServerMLLM
from square.query import Query
from square.sqaf.captioning import Captioner

CAPTION = '{"caption": "a thing"}'


def ask(server, cache, prompts=None, style="brief", **options):
    """The captions of three queries, one call at a time."""
    client = Client(ServerMLLM(Server("big", server.url, concurrency=1, **options)), cache)
    captioner = Captioner(Prompts(prompts), style)
    return list(client.run(captioner.job(Query("q", text=f"red {n}")) for n in range(3)))


def had_schema(server):
    return ["response_format" in body for body in server.bodies]


@pytest.mark.parametrize("style", ["plain", "brief", "detailed"])
def test_the_schema_has_the_prompts_fields_in_their_order(server, cache, style):
    ask(server, cache, style=style)
    asked = server.bodies[0]["response_format"]["json_schema"]
    prompt = server.bodies[0]["messages"][0]["content"][0]["text"]
    places = [prompt.index(f'"{name}":') for name in asked["schema"]["properties"]]
    assert asked["strict"] and places == sorted(places) and len(places) == prompt.count('":')


def test_a_users_own_prompt_or_format_gets_no_schema(server, cache, tmp_path):
    server.script = lambda body: (200, completion("a thing"))
    (tmp_path / "caption_brief.txt").write_text("In one sentence: ${text}")
    ask(server, cache, tmp_path)
    ask(server, cache, extra={"response_format": None})
    assert had_schema(server) == [False] * 6


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (400, "'response_format' of type 'json_schema' is not supported with this model"),
        (400, "Invalid request"),
        (422, "Not permitted, in {'temperature': 0, 'max_tokens': 2048, 'response_format': {}}"),
        (404, "No endpoints found that support structured outputs"),
        (404, "No endpoints found that can handle the requested parameters"),
        (500, "Failed to compile the grammar"),
        (500, "Internal error"),
        (200, "JSON mode is not enabled for this model"),
    ],
)
def test_a_server_that_refuses_the_schema_is_asked_without_it(server, cache, status, error):
    refusal, answer = (status, {"error": {"message": error}}), (200, completion(CAPTION))
    server.script = lambda body: refusal if "response_format" in body else answer
    assert [found.caption for found in ask(server, cache)] == ["a thing"] * 3
    assert had_schema(server) == [True, False, False, False] and server.bodies[-1]["temperature"] == 0


def test_a_server_that_answers_a_schema_with_nothing_is_asked_without_it(server, cache):
    server.script = lambda body: (200, completion("" if "response_format" in body else CAPTION))
    assert [found.caption for found in ask(server, cache)] == ["a thing"] * 3


def test_another_error_does_not_end_the_schema(server, cache):
    error, answer = (400, {"error": "bad picture"}), (200, completion(CAPTION))
    server.script = lambda body: error if "red 0" in str(body) else answer
    failure, *_ = ask(server, cache)
    assert "bad picture" in failure.reason and had_schema(server) == [True, False, True, True]


def test_an_answer_that_was_cached_without_a_schema_is_not_paid_for_again(server, cache):
    client = Client(ServerMLLM(Server("big", server.url)), cache)
    (request,) = Captioner(Prompts(), "brief").job(Query("q", text="red")).requests
    earlier = Request(request.parts, max_tokens=request.max_tokens)
    for asked in (earlier, request):
        list(client.run([Job([asked], list)]))
    assert request.schema and had_schema(server) == [False]


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
def test_the_reasoning_field_counts_only_if_it_is_nothing_but_finished_json(field):
    def read(reasoning, content="", finish="stop"):
        return read_completion(completion(content, finish, **{field: reasoning}))

    assert read(CAPTION).text == CAPTION and read(f"```json\n{CAPTION}\n```", None).error is None
    assert read(CAPTION, "a dog").text == "a dog"
    assert read(f"Perhaps {CAPTION}").error and read(CAPTION, finish="length").error


def test_thoughts_are_no_part_of_an_answer_and_hide_no_refusal():
    parts = [{"type": "reasoning", "text": "Hmm."}, {"type": "text", "text": "a dog"}]
    assert read_completion(completion(parts)).text == "a dog"
    assert "refused" in read_completion(completion("<thought>A face.</thought>I can't help.")).error


def test_reasoning_that_a_server_counts_apart_is_output_too():
    usage = {"prompt_tokens": 300, "completion_tokens": 20, "total_tokens": 3300}
    answer = read_completion(completion(CAPTION) | {"usage": usage})
    assert answer.output_tokens == 3000
    assert is_usable(answer, Request((), usable=bool), Server("big").identity)


def test_a_bracket_in_the_notes_does_not_make_an_answer_cut_off():
    assert is_usable(Answer(f"{CAPTION} Its sizes are [1, 4)."), Request((), usable=bool), {})


@pytest.mark.parametrize(
    ("model", "detail", "tokens"),
    [
        ("Qwen/Qwen2.5-VL-7B-Instruct", None, 32 * 32),
        ("Qwen/Qwen3-VL-8B-Instruct", "low", 28 * 28),
        ("gemini-3-pro", None, 1120),
        ("gpt-4o", "high", 85 + 4 * 170),
        ("gpt-4o", "low", 85),
        ("big", None, 32 * 32),
        ("big", "low", 85),
    ],
)
def test_a_picture_is_counted_by_its_models_rule(model, detail, tokens):
    cost = Cost.of(Request((Image.new("RGB", (896, 896)),)), Server(model, detail=detail).identity)
    assert cost.input_tokens == tokens
    assert f"({170 if detail == 'low' else '1,530'} to 2,240 in" in str(cost + cost) == str(cost * 2)


def test_a_dry_run_and_an_export_count_the_detail(cli, shapes, encoder):
    words = ["caption", "--dataset", shapes, "--mllm", "gpt-4o", "--export-batch", "in.jsonl", "--detail"]
    assert cli(*words, "low", "--dry-run").out != cli(*words, "high", "--dry-run").out
    assert cli(*words, "low", "--batch-tokens", 2000).out == "4 requests in in.jsonl\n"
    assert "in.2.jsonl" in cli(*words, "high", "--batch-tokens", 2000).out
