import json
import subprocess
import sys
from importlib.util import find_spec
from unittest.mock import ANY

import numpy as np
import pytest
import tiny_mllms
import torch
from PIL import Image

from square import Local, defaults
from square.errors import SquareError
from square.mllms import load_mllm, local
from square.mllms.base import CUT_OFF, Request
from square.mllms.local import load_local


def noise(seed, size=(90, 70)):
    coarse = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize(size)


A, B = noise(0), noise(1, (60, 130))
PARTS = [
    (A, "What is this?"),
    (B, "What is this?"),
    (A, "What colour is this, and why?"),
    ("No picture at all.",),
    ("Compare ", A, " with ", B, "."),
    (A, "What is this?"),
    (A,),
]


@pytest.fixture(scope="module", params=tiny_mllms.KINDS)
def mllm(request, tmp_path_factory):
    name = tiny_mllms.build(request.param, tmp_path_factory.mktemp(request.param))
    return load_local(name, tmp_path_factory.mktemp("cache"))


def plain_inputs(mllm, request):
    """One request as the model's own processor prepares it."""
    runner = mllm.runner
    smol = hasattr(runner, "images")
    view = runner.images.view if smol else runner._resized
    content = [
        {"type": "text", "text": part} if isinstance(part, str) else {"type": "image"}
        for part in request.parts
    ]
    text = runner.processor.apply_chat_template(
        [{"role": "user", "content": content}], add_generation_prompt=True
    )
    text += (" " if smol and request.prefill else "") + request.prefill
    images = [view(part) for part in request.parts if not isinstance(part, str)]
    options = {"do_image_splitting": False, "size": {"longest_edge": runner.images.side}} if smol else {}
    inputs = runner.processor(text=text, images=[images] if images else None, return_tensors="pt", **options)
    return inputs.to(runner.model.device)


def plain_text(mllm, request):
    inputs = plain_inputs(mllm, request)
    output = mllm.runner.model.generate(
        **inputs, max_new_tokens=request.max_tokens, do_sample=False, repetition_penalty=1.0
    )
    new = output[0, inputs.input_ids.shape[1] :]
    text = request.prefill + mllm.runner.tokenizer.decode(new, skip_special_tokens=True)
    return text.strip(), inputs.input_ids.shape[1], len(new)


def plain_score(mllm, request):
    mllm.runner.model.model.rope_deltas = None
    with torch.inference_mode():
        chances = mllm.runner.model(**plain_inputs(mllm, request)).logits[0, -1].double().softmax(-1)
    encode = mllm.runner.tokenizer.encode
    yes, no = (
        sum(chances[encode(form, add_special_tokens=False)].item() for form in forms)
        for forms in (("yes", "Yes", " yes", " Yes"), ("no", "No", " no", " No"))
    )
    return np.log(yes / no)


def exact(mllm):
    return mllm.identity["dtype"] == "float32"


def test_a_batch_writes_what_one_generate_call_each_writes(mllm):
    requests = [
        Request(parts, max_tokens=3 + index, prefill="It is" * (index % 2))
        for index, parts in enumerate(PARTS)
    ]
    found = [(one.text, one.input_tokens, one.output_tokens) for one in mllm.generate(requests)]
    expected = [plain_text(mllm, request) for request in requests]
    assert [one[1] for one in found] == [one[1] for one in expected]
    assert len({one[0][:3] for one in found}) > 2
    # Half precision can tip a near tie between two tokens.
    assert found == expected or not exact(mllm)


def test_a_batch_scores_as_one_forward_pass_each_scores(mllm):
    requests = [Request(parts, "score") for parts in PARTS]
    expected = [plain_score(mllm, request) for request in requests]
    close = pytest.approx(expected, abs=1e-3 if exact(mllm) else 0.5)
    assert abs(expected[0] - expected[1]) > 0.01, "the picture must matter"
    assert [one.score for one in mllm.score(requests)] == close
    assert [mllm.score([request])[0].score for request in requests] == close


def test_writing_stops_at_the_end_of_the_turn(mllm):
    runner = mllm.runner
    ids = [*runner.plain_ids("ab"), runner.tokenizer.eos_token_id, *runner.plain_ids("cd")]
    answer = runner.decode_answer(Request(("?",), prefill="x"), 5, ids)
    assert (answer.text, answer.output_tokens) == ("xab", 3)


def test_text_cannot_spell_control_tokens(mllm):
    runner = mllm.runner
    special = {token.content: key for key, token in runner.tokenizer.added_tokens_decoder.items()}

    def controls(*texts, prefill=""):
        with torch.inference_mode():
            prompt = runner.prepare(Request((A, *texts), prefill=prefill))
        if hasattr(prompt, "names"):
            ids = [token for name, token in prompt.names if not name]
        else:
            ids = prompt.tokens["input_ids"].tolist()
        return [token for token in ids if token in special.values()]

    assert controls(" ".join(special), prefill="".join(special)) == controls("plain")
    assert controls("<|im_", "start|>", "\udc80") == controls("plain")


def test_a_request_that_is_too_long_fails_alone(mllm):
    good = Request((A, "Well?"), "score")
    before, long, after = mllm.score([good, Request((A, "x " * 3000), "score"), good])
    assert "the model takes 4,096" in long.error
    assert long.severity == "query"
    assert before.error is after.error is None
    assert before.score == pytest.approx(mllm.score([good])[0].score, abs=1e-3 if exact(mllm) else 0.5)


def test_a_batch_that_runs_out_of_memory_is_split(mllm, monkeypatch):
    requests = [Request(parts, max_tokens=2) for parts in PARTS]
    expected = [mllm.generate([request])[0] for request in requests]
    generate = mllm.runner.generate

    def cramped(batch):
        if len(batch) > 1 or batch[0].request is requests[4]:
            raise torch.OutOfMemoryError("out of memory\nand advice")
        return generate(batch)

    monkeypatch.setattr(mllm.runner, "generate", cramped)
    found = mllm.generate(requests)
    assert found.pop(4).error == "out of memory"
    assert found == expected[:4] + expected[5:]


def test_many_requests_keep_their_order_across_batches(mllm):
    requests = [Request((noise(index % 5), f"{index} " * 80), "score") for index in range(24)]
    found = [one.score for one in mllm.score(requests)]
    expected = [mllm.score([request])[0].score for request in requests[::5]]
    assert found[::5] == pytest.approx(expected, abs=1e-3 if exact(mllm) else 0.5)


@pytest.mark.parametrize(("kind", "cell"), [("qwen2_5_vl", 28), ("qwen3_vl", 32)])
def test_qwen_keeps_a_grid_legible_and_a_photo_within_budget(kind, cell, tmp_path, cache):
    runner = load_local(tiny_mllms.build(kind, tmp_path / kind), cache).runner

    def seen(size):
        _, rows, columns = runner.prepare(Request((noise(0, size),))).images["image_grid_thw"][0].tolist()
        return columns * cell // 2, rows * cell // 2

    assert seen((1500, 1200)) == pytest.approx((1500, 1200), abs=cell / 2)
    assert 0.9 < np.prod(seen((4000, 3000))) / 1536**2 <= 1
    assert min(seen((512, 1))) >= cell


def test_smolvlm_encodes_a_picture_once_even_across_runs(tmp_path, cache):
    name = tiny_mllms.build("idefics3", tmp_path / "model")
    requests = [Request(parts, "score") for parts in PARTS]
    calls, scores = [], []
    for _ in range(2):
        mllm = load_local(name, cache)
        mllm.runner.model.model.vision_model.register_forward_hook(lambda *_: calls.append(1))
        scores.append([one.score for one in mllm.score(requests)])
        assert len(calls) == 2
    assert scores[0] == scores[1]


def saying(runner, monkeypatch, text):
    """Makes the model write this, as far as its limit lets it."""
    tokenizer = runner.tokenizer
    ids = [*tokenizer.encode(text, add_special_tokens=False), tokenizer.eos_token_id]

    def generate(input_ids, max_new_tokens, **_):
        return torch.cat([input_ids, torch.tensor([ids[:max_new_tokens]]).to(input_ids)], dim=1)

    monkeypatch.setattr(runner.model, "generate", generate)


@pytest.mark.parametrize("opened_by_template", [True, False])
def test_a_thinking_model_has_room_and_its_reasoning_is_no_answer(
    opened_by_template, tmp_path, cache, monkeypatch
):
    ending = "<think>\n" if opened_by_template else "{# It may write <think> #}"
    name = tiny_mllms.build("qwen3_vl", tmp_path / "model", ending)
    said = "<think>" * (not opened_by_template) + "Maybe [1, 2]. " * 30 + "</think>\n[2, 1]"
    request = Request((A, "Rank them."), max_tokens=40, usable=bool)
    for model, text, error in [(name, "[2, 1]", None), (Local(name, 100), "", CUT_OFF)]:
        mllm = load_mllm(model, cache)
        runner = (mllm.model if isinstance(model, Local) else mllm).runner
        saying(runner, monkeypatch, said)
        (answer,) = mllm.generate([request])
        assert (answer.text, answer.error) == (text, error)
    # A yes or no is read from the first token, so the reasoning is closed before it.
    ids = runner.prepare(Request((A, "Well?"), "score")).tokens["input_ids"]
    prompt = runner.tokenizer.decode(ids)
    assert prompt.count("<think>") == prompt.count("</think>")


def test_thinking_is_off_unless_it_is_asked_for(tmp_path, cache, monkeypatch):
    # As in Qwen3.5's template.
    switch = "{% if enable_thinking is false %}<think></think>{% else %}<think>{% endif %}"
    name = tiny_mllms.build("qwen3_vl", tmp_path / "model", switch)
    plain, thinking = load_mllm(name, cache), load_mllm(Local(name, thinking=True), cache)
    request = Request((A, "Rank them."), max_tokens=40, usable=bool)
    prompt = plain.runner.prepare(request)
    assert plain.runner.tokenizer.decode(prompt.tokens["input_ids"]).endswith("</think>")
    assert prompt.request.max_tokens == 40
    saying(thinking.model.runner, monkeypatch, "Hmm. " * 30 + "</think>[2, 1]")
    assert thinking.generate([request])[0].text == "[2, 1]"
    # The default's identity is that of earlier releases, so their answers are still found.
    assert plain.identity == {"model": name, "revision": ANY, "dtype": ANY, "recipe": 1}
    assert thinking.identity == {**plain.identity, "thinking": True}


def test_max_tokens_limits_a_local_answer_and_is_part_of_its_identity(tmp_path, cache, monkeypatch):
    name = tiny_mllms.build("gemma3", tmp_path / "model")
    short, roomy = load_mllm(Local(name, 5), cache), load_mllm(Local(name, 200), cache)
    answers = []
    for mllm in (short, roomy):
        saying(mllm.model.runner, monkeypatch, "x" * 100)
        answers += mllm.generate([Request((A, "Describe it."), max_tokens=40, usable=bool)])
    assert [(answer.text, answer.error) for answer in answers] == [("x" * 5, CUT_OFF), ("x" * 100, None)]
    assert short.identity != roomy.identity


def folder_with(tmp_path, **config):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "config.json").write_text(json.dumps(config))
    return str(tmp_path / "model")


@pytest.mark.parametrize(
    ("width", "inner", "layers", "nested", "small"),
    [(960, 2560, 32, True, True), (2048, 6144, 28, True, True), (2048, 11008, 36, False, False)],
)
def test_size_comes_from_the_config(width, inner, layers, nested, small, tmp_path, cache):
    text = {"hidden_size": width, "intermediate_size": inner, "num_hidden_layers": layers}
    name = folder_with(tmp_path, model_type="qwen2_5_vl", **({"text_config": text} if nested else text))
    assert load_local(name, cache).small is small


def test_identity_needs_no_torch_on_a_cpu(tmp_path, cache):
    script = (
        "import sys, pathlib, square.mllms.local as local; local.best_device = lambda: 'cpu';"
        "mllm = local.load_local(sys.argv[1], pathlib.Path(sys.argv[2]));"
        "print(mllm.identity['dtype'], mllm.small, 'torch' in sys.modules)"
    )
    command = [sys.executable, "-c", script, folder_with(tmp_path, model_type="qwen3_vl"), cache]
    assert subprocess.check_output(command, text=True).split() == ["float32", "False", "False"]


@pytest.mark.parametrize("kind", ["siglip", "qwen3", "qwen2_audio", "qwen3_moe", "smolvlm_vision", None])
def test_an_unsupported_model_is_named(tmp_path, cache, kind):
    with pytest.raises(SquareError, match=rf"model type {kind}.*--base-url"):
        load_local(folder_with(tmp_path, model_type=kind), cache)
    assert all(map(local._is_chat_model, local.KNOWN_TYPES))


@pytest.mark.parametrize(("method", "package"), [("awq", "gptqmodel"), ("bitsandbytes", "bitsandbytes")])
def test_a_quantised_model_names_the_package_that_it_needs(tmp_path, cache, method, package):
    if find_spec(package):
        pytest.skip(f"{package} is installed")
    name, config = tiny_mllms.build("qwen3_vl", tmp_path / "model"), tmp_path / "model" / "config.json"
    quantised = {"quantization_config": {"quant_method": method, "load_in_4bit": method != "awq"}}
    config.write_text(json.dumps(json.loads(config.read_text()) | quantised))
    with pytest.raises(SquareError, match=rf"^cannot load model.*pip install.*{package}.*$"):
        load_local(name, cache).generate([Request(("?",))])


@pytest.mark.parametrize(
    ("config", "emulates", "dtype"),
    [
        ({"model_type": "qwen3_vl"}, True, "float16"),
        ({"model_type": "gemma3"}, True, "bfloat16"),
        ({"model_type": "gemma3n"}, False, "float32"),
        ({"model_type": "llava", "text_config": {"model_type": "gemma3_text"}}, True, "bfloat16"),
    ],
)
def test_gemma_3_never_runs_in_float16(tmp_path, cache, monkeypatch, config, emulates, dtype):
    monkeypatch.setattr(local, "best_device", lambda: "cuda")
    monkeypatch.setattr(
        torch.cuda, "is_bf16_supported", lambda including_emulation=True: including_emulation and emulates
    )
    assert load_local(folder_with(tmp_path, **config), cache).identity["dtype"] == dtype


def test_damaged_weights_are_named(tmp_path, cache):
    name = tiny_mllms.build("idefics3", tmp_path / "model")
    weights = tmp_path / "model" / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:5000])
    with pytest.raises(SquareError, match="cannot load model"):
        load_local(name, cache).generate([Request(("?",))])


@pytest.mark.weights
def test_real_smolvlm_agrees_with_transformers_and_sees(cache):
    mllm = load_local(defaults.SMALL_MLLM.replace("500M", "256M"), cache)
    red = Image.new("RGB", (300, 200), "red")
    ask = Request((red, "What colour is this?"), max_tokens=4, prefill="The colour is")
    (answer,) = mllm.generate([ask])
    assert "red" in answer.text.lower()
    assert (answer.text, answer.input_tokens, answer.output_tokens) == plain_text(mllm, ask)
    right, wrong = mllm.score([Request((red, f"Is this {name}?"), "score") for name in ("red", "blue")])
    assert right.score > wrong.score
    assert right.score == pytest.approx(plain_score(mllm, Request((red, "Is this red?"), "score")), abs=0.3)


@pytest.mark.weights
def test_real_smolvlm_runs_through_the_general_path(cache, monkeypatch):
    monkeypatch.setattr(local, "FAMILIES", {"": local.FAMILIES[""]})
    mllm = load_local(defaults.SMALL_MLLM.replace("500M", "256M"), cache)
    # Its 17 tiles of each picture would take a minute.
    mllm.runner.processor.image_processor.do_image_splitting = False
    pictures = [Image.new("RGB", (300, 200), colour) for colour in ("red", "blue")]
    answers = mllm.generate(
        [Request((picture, "What colour is this?"), max_tokens=6) for picture in pictures]
    )
    assert type(mllm.runner).__name__ == "General"
    assert "red" in answers[0].text.lower() and "blue" in answers[1].text.lower()
