import re

import pytest
from fakes import FakeMLLM
from PIL import Image

from square.datasets import TASKS
from square.errors import SquareError
from square.item import Item
from square.mllms.base import Failure
from square.mllms.client import Client
from square.mllms.prompts import Prompts
from square.mllms.query_prompt import task_prompt
from square.query import Caption, Query
from square.sqaf.captioning import Captioner, parse_caption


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


def test_the_default_asks_for_two_captions_and_takes_a_detailed_answer_that_is_paid_for(cache):
    model, query = FakeMLLM(), Query("q", text="blue")
    brief = Captioner(Prompts()).suited_to(model)
    (asked,) = brief.job(query).requests
    assert re.findall(r'^"(\w+)":', asked.parts[0], re.MULTILINE) == ["reference_caption", "caption"]
    paid = list(Client(model, cache).run([Captioner(Prompts(), "detailed").job(query)]))
    assert list(Client(model, cache).run([brief.job(query)])) == paid and len(model.requests) == 1
