import json
import logging
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from tiny_encoders import tiny_siglip

from square import defaults, encoders
from square.data import unit
from square.encoders import load_encoder
from square.encoders.fast import quantise, runtime, samples
from square.encoders.fast.graph import Graph
from square.encoders.fast.towers import write_tower
from square.errors import SquareError
from square.pictures import images

PICTURES = [*samples.pictures(), *samples.pictures(90)]
TEXTS = [
    *samples.TEXTS,
    "",
    "  Two   SPACES,\ttabs\nand lines \n\n",
    "Größe ÉTÉ İstanbul ｆｕｌｌ café\u0301 ½",
    "красное платье 红色的连衣裙 赤いドレス فستان أحمر लाल पोशाक",
    "🐕‍🦺 👗 \U0010fffd \x00 \u200b\xa0",
    "<eos> <pad> </s> <unk> <mask> <start_of_turn><end_of_turn> ▁a▁b ▁▁c <0x41>",
    "<b>bold</b> <table> <unused3> [toxicity=0] 1,299.50$ don't",
    "?!",
    "very " * 100,
]


@pytest.fixture(autouse=True)
def cpu(monkeypatch):
    monkeypatch.setattr(encoders, "best_device", lambda: "cpu")


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return Path(tiny_siglip(tmp_path_factory.mktemp("siglip")))


@pytest.fixture
def copy(tiny, tmp_path):
    return shutil.copytree(tiny, tmp_path / "copy")


def vectors(encoder, pictures=PICTURES, texts=TEXTS):
    pixels = [encoder.prepare(picture) for picture in pictures]
    return np.concatenate([encoder.encode_images(pixels), encoder.encode_texts(texts)])


def assert_same_tokens(fast, exact, texts):
    length = fast.model.text.max_position_embeddings
    expected = exact._tokenize(texts, padding="max_length", truncation=True, max_length=length)["input_ids"]
    assert [fast.tokenizer.padded(text) for text in texts] == expected
    assert [fast.fits(text) for text in texts] == [exact.fits(text) for text in texts]


def test_int8_follows_transformers(tiny, cache):
    fast, exact = (load_encoder(str(tiny), precision, cache) for precision in ("fast", "exact"))
    assert (fast.info.precision, exact.info.precision) == ("int8", "fp32")
    assert fast.info.key != exact.info.key
    assert (vectors(fast) * vectors(exact)).sum(1).min() > 0.999
    assert_same_tokens(fast, exact, TEXTS + ["a " * n for n in range(26)])


def test_the_fp32_graphs_that_judge_int8_equal_transformers(tiny, cache, tmp_path):
    fast, exact = (load_encoder(str(tiny), precision, cache) for precision in ("int8", "fp32"))
    picture = PICTURES[3].resize((30, 30))
    inputs = {"vision": fast.prepare(picture), "text": fast.model.token_vectors(fast.tokenizer.padded("red"))}
    for (tower, x), expected in zip(inputs.items(), vectors(exact, [picture], ["red"]), strict=True):
        write_tower(fast.model, tower, tmp_path / f"{tower}.onnx", x, exact=True)
        np.testing.assert_allclose(runtime.Tower(tmp_path / f"{tower}.onnx")([x])[0], expected, atol=1e-5)


def test_reads_sharded_bfloat16(tiny, copy, cache):
    (copy / "model.safetensors").unlink()
    model = transformers.SiglipModel.from_pretrained(tiny, dtype=torch.bfloat16)
    model.save_pretrained(copy, max_shard_size="50KB")
    assert len(list(copy.glob("*.safetensors"))) > 1
    fast, exact = (vectors(load_encoder(str(copy), precision, cache)) for precision in ("int8", "fp32"))
    assert (fast * exact).sum(1).min() > 0.999


@given(arrays(np.float32, (3, 9), elements=st.floats(-8, 8, width=32)))
def test_no_pair_of_weights_can_saturate(weight):
    integers, scales = quantise.round_weights(weight)
    for same_sign in (integers.clip(0, None), integers.clip(None, 0)):
        assert 255 * np.abs(np.add.reduceat(same_sign.astype(int), range(0, 9, 2), axis=1)).max() < 2**15
    assert (np.abs(integers * scales[:, None] - weight) <= 0.501 * scales[:, None]).all()


def run_product(product, x, weight, folder):
    with (folder / "weights").open("wb") as file:
        graph = Graph(file)
        output = product(graph, "x", len(x), weight, np.zeros(len(weight), np.float32))
        (folder / "product.onnx").write_bytes(graph.serialise(x, output))
    return runtime.Tower(folder / "product.onnx")([x])


@pytest.mark.parametrize("product", [quantise.product, quantise.product_by_token])
def test_this_cpu_does_not_saturate_on_the_largest_inputs(product, tmp_path):
    block = quantise.rotation(64)
    # Once rotated, every input is 255, and the weights are large in even places, odd places, pairs or all.
    rotated = np.tile(np.float32([[1, 0, 1, 0], [0, 1, 0, 1], [1, 1, 0, 0], [0, 1, 1, 0], [-1] * 4]), 16)
    x, weight = ((m.reshape(-1, 32) @ block.T).reshape(-1, 64) for m in (np.ones((2, 64), "f"), rotated))
    np.testing.assert_allclose(run_product(product, x, weight, tmp_path), unit(x @ weight.T), atol=0.005)


def test_outliers_spoil_neither_their_own_token_nor_others(tmp_path):
    x, weight = np.random.default_rng(0).standard_normal((2, 16, 256), np.float32)
    x[0] *= 1000
    x[1] = 0
    x[2:, 5], weight[:, 5] = 80, 0
    found = run_product(quantise.product_by_token, x, weight, tmp_path)
    assert not found[1].any()
    assert np.delete((found * unit(x @ weight.T)).sum(1), 1).mean() > 0.997


def test_threads_prepare_once_and_agree_with_any_batch(tiny, cache, tmp_path):
    shared = load_encoder(str(tiny), "int8", cache)
    shared.folder.with_suffix(".tmp").mkdir(parents=True)
    (shared.folder.with_suffix(".tmp") / "vision.onnx").write_text("left by a killed process")
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(vectors, [shared, shared, shared, load_encoder(str(tiny), "int8", cache)]))
    singly = [shared.encode_images([shared.prepare(picture)]) for picture in PICTURES]
    singly += [shared.encode_texts([text]) for text in TEXTS]
    for result in results:
        np.testing.assert_allclose(result, np.concatenate(singly), atol=1e-5)
    assert [path for path in shared.folder.parent.iterdir() if path.is_dir()] == [shared.folder]

    elsewhere = load_encoder(str(tiny), "int8", tmp_path)
    elsewhere.encode_texts(["red"])
    for path in shared.folder.iterdir():
        assert path.read_bytes() == (elsewhere.folder / path.name).read_bytes()


def test_a_prepared_start_imports_nothing_heavy(tiny, cache):
    encoder = load_encoder(str(tiny), "int8", cache)
    expected = vectors(encoder, [Image.new("RGB", (9, 9))], ["red"])
    script = f"""
import json, pathlib, sys, PIL.Image
from square.encoders import load_encoder
encoder = load_encoder({str(tiny)!r}, "int8", pathlib.Path({str(cache)!r}))
image = encoder.encode_images([encoder.prepare(PIL.Image.new("RGB", (9, 9)))])
print(json.dumps(image.tolist() + encoder.encode_texts(["red"]).tolist()))
assert not {{"torch", "transformers", "onnx", "tokenizers", "ml_dtypes"}} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(json.loads(done.stdout), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("file", "old", "new", "reason"),
    [
        ("config.json", '"siglip"', '"clip"', "not SigLIP"),
        ("config.json", "gelu_pytorch_tanh", "relu", "activation is relu"),
        ("preprocessor_config.json", '"width": 30', '"width": 28', "not simply resized"),
        ("spiece.model", None, None, "no SentencePiece file"),
        ("model.safetensors", None, None, "not in safetensors"),
    ],
)
def test_other_checkpoints_get_fp32_or_an_error(copy, cache, caplog, monkeypatch, file, old, new, reason):
    if old:
        (copy / file).write_text((copy / file).read_text().replace(old, new))
    else:
        (copy / file).unlink()
    monkeypatch.setattr(logging.getLogger("square"), "propagate", True)
    with caplog.at_level(logging.INFO, "square"):
        assert load_encoder(str(copy), "fast", cache).info.precision == "fp32"
    assert reason in caplog.text
    with pytest.raises(SquareError, match=f"{reason}.*--precision exact"):
        load_encoder(str(copy), "int8", cache)


def test_open_clip_has_no_int8(cache):
    with pytest.raises(SquareError, match="open_clip model; use --precision exact"):
        load_encoder("vit-b-32", "int8", cache)


def test_fast_on_a_gpu_is_fp16(tiny, cache, monkeypatch):
    monkeypatch.setattr(encoders, "best_device", lambda: "cuda")
    assert load_encoder(str(tiny), "fast", cache).info.precision == "fp16"


def test_a_checkpoint_that_int8_would_spoil_is_refused(tiny, copy, cache):
    model = transformers.SiglipModel.from_pretrained(tiny)
    for layer in model.vision_model.encoder.layers:  # A huge constant that the next product ignores.
        layer.mlp.fc1.bias.data[0], layer.mlp.fc2.weight.data[:, 0] = 1e5, 0
    (copy / "model.safetensors").unlink()
    model.save_pretrained(copy)
    encoder = load_encoder(str(copy), "fast", cache)
    with pytest.raises(SquareError, match=r"vision vectors keep a cosine of only 0\.\d+; use --precision"):
        vectors(encoder)
    assert not any(path.is_dir() for path in encoder.folder.parent.iterdir())


def test_a_damaged_model_is_prepared_again_and_a_damaged_checkpoint_is_named(copy, cache):
    encoder = load_encoder(str(copy), "int8", cache)
    before = vectors(encoder)
    (encoder.folder / "text.onnx").write_bytes(b"damaged")
    np.testing.assert_array_equal(vectors(load_encoder(str(copy), "int8", cache)), before)
    for file, message in (("model.safetensors", "cannot load model"), ("spiece.model", "the tokenizer")):
        (copy / file).write_bytes(b"damaged")
        with pytest.raises(SquareError, match=message):
            vectors(load_encoder(str(copy), "int8", cache))


@pytest.mark.parametrize("name", ["vision.weights", "text.weights", "model.json"])
def test_garbled_weights_never_give_other_vectors(tiny, cache, name):
    encoder = load_encoder(str(tiny), "int8", cache)
    before, path = vectors(encoder), encoder.folder / name
    content = path.read_bytes()
    half = len(content) // 2
    path.unlink()
    path.write_bytes(content[:half] + bytes(len(content) - half))
    np.testing.assert_array_equal(vectors(load_encoder(str(tiny), "int8", cache)), before)


@pytest.mark.weights
def test_the_default_encoder_on_real_photos(shared, cache, tmp_path):
    fast, exact = (load_encoder(defaults.ENCODER, precision, cache) for precision in ("fast", "exact"))
    assert_same_tokens(fast, exact, TEXTS + ["a " * n for n in range(61, 66)])
    paths = [min((shared / "sets" / name / "images").iterdir()) for name in ("clothing", "grocery")]
    paths.append(tmp_path / "large.jpg")
    images.load(paths[1]).resize((4000, 3000)).save(paths[-1], quality=92)
    found, expected = (
        vectors(encoder, [images.load(path, side=encoder.decode_side) for path in paths], samples.TEXTS)
        for encoder in (fast, exact)
    )
    cosines = (found * expected).sum(1)
    assert cosines[:3].mean() > 0.995 and cosines[3:].min() > 0.999
