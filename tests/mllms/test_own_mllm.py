"""An MLLM of the user's own, and the capabilities that it may declare."""

import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from fakes import FakeMLLM, colour_answer
from PIL import Image

from square import Local
from square.mllms import MLLM, Answer, Request, load_mllm
from square.mllms.base import Job
from square.mllms.client import Client
from square.mllms.prompts import Prompts
from square.mllms.wrappers import CAPABILITIES
from square.sqaf.captioning import Captioner

PAGE = (Path(__file__).parents[2] / "docs/models.md").read_text()


def test_the_documented_example_captions_and_reranks(cli, encoder, shapes):
    shutil.copytree(shapes / "images", "photos")
    Image.open("photos/red-star.png").save("dress.jpg")
    (example,) = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    found = {"ask_my_model": colour_answer}
    exec(example, found)
    hits = found["hits"]
    assert (hits.outcome.caption.caption, hits[0].id, hits[0].fits) == ("a blue thing", "blue-star.png", True)


def test_every_capability_is_documented_with_its_default():
    declared = {name: str(getattr(MLLM, name)) for name in MLLM.__annotations__}
    section = PAGE.partition("## Your own MLLM")[2].partition("\n## ")[0]
    assert dict(re.findall(r"^\| `(\w+)` \| `(\w+)`", section, re.MULTILINE)) == declared
    assert set(CAPABILITIES) == declared.keys()


@pytest.mark.parametrize(("stated", "side"), [({}, 448), ({"resizes": True}, 40)])
def test_a_plain_object_gets_the_defaults_for_what_it_does_not_state(cache, stated, side):
    def generate(requests):
        return [Answer(str(request.images[0].width)) for request in requests]

    plain = SimpleNamespace(identity={"model": "plain"}, generate=generate, **stated)
    job = Job([Request((Image.new("RGB", (40, 40)),), "generate")], lambda answers: int(answers[0].text))
    assert list(Client(plain, cache).run([job])) == [side]
    assert Captioner(Prompts()).suited_to(plain).style == "brief"


def test_a_plain_objects_own_attributes_can_still_be_reached(cache):
    client = Client(SimpleNamespace(identity={"model": "plain"}, calls=3), cache)
    with pytest.deprecated_call():
        assert client.mllm.calls == 3


def test_a_limit_on_tokens_keeps_the_models_capabilities(cache, mllm):
    mllm.small = True
    limited = load_mllm(Local("a/model", 5), cache)
    assert (limited.small, limited.local, limited.batch_size) == (True, True, FakeMLLM.batch_size)


def test_a_run_remembers_the_thinking_switch(cli, shapes, encoder, mllm):
    cli("caption", "--dataset", shapes, "--mllm", "a/model", "--thinking")
    cli("retrieve")
    cli("rerank", "--method", "grid", "--topk", 2, "--max-tokens", 900)
    assert [request.enable_thinking for request in mllm.requests] == [True] * 8
    cli("caption", "--no-thinking")
    assert [request.enable_thinking for request in mllm.requests[8:]] == [False] * 4
    cli("caption", "--mllm", "big", "--thinking", "--export-batch", "in.jsonl", fails="with --extra")
