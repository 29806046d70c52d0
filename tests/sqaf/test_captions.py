import json
import re

import pytest
from fakes import FakeMLLM
from PIL import Image

from square.errors import SquareError
from square.item import Item
from square.mllms.base import CUT_OFF, Answer, Failure, Job, Request
from square.mllms.client import Client
from square.mllms.prompts import BUILT_IN, Prompts, same_prompts
from square.mllms.query_prompt import query_fields, task_prompt
from square.query import TASKS, Caption, Query
from square.sqaf.captioning import Captioner, caption_from_row, parse_caption


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ('{"caption": "a dog", "reference_caption": "a cat"}', Caption("a dog", "a cat")),
        (
            'Sure!\n```json\n{"caption": "a \\"dog\\"", "add": ["x"],}\n```',
            Caption('a "dog"', "", {"add": ["x"]}),
        ),
        ('<think>{"caption": "no"}</think>{"caption": "a dog", "detailed": "cut o', Caption("a dog")),
        ("**Reference caption:** a cat\n**Caption:** a dog", Caption("a dog", "a cat")),
        ("I'm sorry, but I can't describe people.", Failure("the model refused")),
        ('"A dog on grass."', Caption("A dog on grass.")),
        ('{"caption": "a dog on the gr', Failure("the answer holds no caption")),
        ("{'caption': 'a dog', reference_caption: 'a cat'} I hope that helps.", Caption("a dog", "a cat")),
        ('{"caption": "a dog", "reference_caption": "a cat"', Caption("a dog", "a cat")),
        ("\n" * 100_000 + "a dog", Caption("a dog")),
        ('{"caption": "a dog"}\nI left out {the cat}. Caption: short', Caption("a dog")),
        ('Form: {"caption": "..."} Mine: {"result": {"Target caption": "a dog"}}', Caption("a dog")),
        ('{"reference_caption": "a cat"}\n{"caption": "a dog"}', Caption("a dog", "a cat")),
        ('"caption": "a dog", "reference_caption": "a cat"', Caption("a dog", "a cat")),
        ('{"caption": "a cat"}\nCorrected:\n{"caption": "a dog"}', Caption("a dog")),
        ('{"caption": "a cat"} or {"caption": "a dog"}', Failure("the answer holds several captions")),
        ("Caption: a cat\nCaption: a dog", Failure("the answer holds several captions")),
        ('{"caption": "a cat", "caption": "a dog"}', Failure("the answer holds several captions")),
        ("**Reference caption:**\na cat\n\n**Caption:**\na dog", Caption("a dog", "a cat")),
        ('Sure, here is the caption: "a dog"', Caption("a dog")),
        ("```text\na dog\n```", Caption("a dog")),
        ("[THINK]A cat?[/THINK]<answer>a dog</answer>", Caption("a dog")),
        ("◁think▷A cat?", Failure(CUT_OFF)),
        ('{"reasoning": "The cat should', Failure("the answer holds no caption")),
        ('{"caption": "...", "reference_caption": "..."}', Failure("the answer holds no caption")),
    ],
    ids=lambda value: str(value).strip()[:30],
)
def test_answers_as_models_write_them(answer, expected):
    assert parse_caption(answer) == expected


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("style", ["plain", "brief", "detailed"])
def test_every_task_has_a_prompt_and_text_stays_text(tmp_path, task, style):
    Image.new("RGB", (9, 9)).save(tmp_path / "a.png")
    query = Query("q", (Item("a", tmp_path / "a.png"),) * 2, 'say "${references}"\n{0}', task)
    (request,) = Captioner(Prompts(), style).job(query).requests
    *pictures, text = request.parts
    assert len(pictures) == 2
    assert Prompts().text(task_prompt(query)) in text and '"say \\"${references}\\"\\n{0}"' in text


def test_a_prompt_saved_on_windows_is_the_same_prompt(tmp_path):
    text = Prompts().text("caption")
    (tmp_path / "caption.txt").write_text(text + "\n\n", encoding="utf-8-sig", newline="\r\n")
    assert Prompts(tmp_path).hashes(["caption", "rerank"]) == Prompts().hashes(["caption", "rerank"])


@pytest.mark.parametrize(
    ("text", "cause"), [("${txet} ${grid}", "uses ${txet}"), ("${text}", "lacks ${grid}")]
)
def test_a_prompts_mistake_is_named(tmp_path, text, cause):
    (tmp_path / "rerank.txt").write_text(text)
    with pytest.raises(SquareError) as error:
        Prompts(tmp_path).render("rerank", text="a", grid=[Image.new("RGB", (1, 1))])
    assert cause in str(error.value)


def test_the_default_asks_for_four_fields_and_takes_a_detailed_answer_that_is_paid_for(cache):
    model, query = FakeMLLM(), Query("q", text="blue")
    brief = Captioner(Prompts()).suited_to(model)
    (asked,) = brief.job(query).requests
    fields = re.findall(r'^"(\w+)":', asked.parts[0], re.MULTILINE)
    assert fields == ["reference_caption", "caption", "remove", "keep"]
    paid = list(Client(model, cache).run([Captioner(Prompts(), "detailed").job(query)]))
    assert list(Client(model, cache).run([brief.job(query)])) == paid and len(model.requests) == 1


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"remove": ["hood"], "keep": ["red colour"]}, {"remove": ["hood"], "keep": ["red colour"]}),
        ({"remove": [], "keep": ""}, {"remove": [], "keep": []}),
        ({"remove": "cars; people, dogs."}, {"remove": ["cars", "people", "dogs"]}),
        ({"remove": ["None", "N/A", "...", " "]}, {"remove": []}),
        ({"remove": ["No hood", "without\n a belt", "hood"]}, {"remove": ["hood", "a belt"]}),
        ({"remove": ["notebook", "nose ring"]}, {"remove": ["notebook", "nose ring"]}),
        ({"keep": ["no sleeves"]}, {"keep": ["no sleeves"]}),
        ({"remove": list("abcdef"), "keep": ["x" * 999]}, {"remove": list("abcd"), "keep": ["x" * 60]}),
        # What cannot be read is absent, which leaves the text to the fusion's own rules.
        ({"remove": None, "keep": 3}, {}),
        ({"remove": [{"thing": "hood"}], "keep": {"colour": "red"}}, {}),
    ],
)
def test_what_to_remove_and_keep_is_read_alike_from_an_answer_and_a_file(given, expected):
    row = {"caption": "a coat", **given}
    assert parse_caption(json.dumps(row)) == caption_from_row(row) == Caption("a coat", "", expected)


def test_a_list_that_was_cut_off_is_left_out():
    assert parse_caption('{"caption": "a coat", "remove": ["hood", "be') == Caption("a coat")


@pytest.mark.parametrize(
    ("style", "own", "paid_for", "max_tokens"),
    [
        ("brief", None, "released/caption_brief", 128),
        ("brief", "tasks/text_only", "released/caption_brief", 128),
        ("brief", "caption_brief", "caption_brief", 128),
        ("brief", None, "released/caption_detailed", 400),
        ("detailed", None, "released/caption_detailed", 400),
        ("detailed", "caption_detailed", "caption_detailed", 400),
    ],
)
def test_a_released_answer_is_not_paid_for_again(cache, tmp_path, style, own, paid_for, max_tokens):
    (tmp_path / "tasks").mkdir()
    if own:
        (tmp_path / f"{own}.txt").write_text("Find it. The searcher's words: ${text}")
    prompts, model, query = Prompts(tmp_path if own else None), FakeMLLM(), Query("q", text="blue")
    released = Request(prompts.render(paid_for, **query_fields(query, prompts)), max_tokens=max_tokens)
    list(Client(model, cache).run([Job([released], list)]))
    (found,) = Client(model, cache).run([Captioner(prompts, style).job(query)])
    assert found.caption and len(model.requests) == 1


def test_only_a_built_in_prompt_counts_as_its_released_wording(tmp_path):
    (tmp_path / "caption_brief.txt").write_bytes((BUILT_IN / "released/caption_brief.txt").read_bytes())
    released, built_in = Prompts(tmp_path).hashes(["caption_brief"]), Prompts().hashes(["caption_brief"])
    (tmp_path / "caption_brief.txt").write_text("Describe ${text}")
    own = Prompts(tmp_path).hashes(["caption_brief"])
    assert released != built_in and same_prompts(released, built_in)
    assert not same_prompts(released, own) and not same_prompts(own, built_in)


@pytest.mark.parametrize(("tokens", "serves"), [(160, True), (400, False)])
def test_an_equivalent_answer_is_cut_off_only_at_its_own_limit(cache, tokens, serves):
    client, longer = Client(FakeMLLM(), cache), Request(("detailed",), max_tokens=400)
    asked = Request(("brief",), max_tokens=160, equivalents=(longer,), usable=bool)
    client.answers.put(client.key(longer), Answer("a dress", output_tokens=tokens))
    assert (client.cached(client.key(asked), asked) is not None) == serves
