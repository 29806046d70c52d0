"""The whole product on real weights."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest
from huggingface_hub import snapshot_download

import square
from square.pictures.drawing import draw_garment

pytestmark = pytest.mark.weights
SMOL = "HuggingFaceTB/SmolVLM-256M-Instruct"


@pytest.fixture(scope="module")
def one_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def cache(one_cache, monkeypatch):
    """Shared by these tests, so that the fusion's vocabulary is encoded once."""
    monkeypatch.setenv("SQUARE_CACHE", str(one_cache))


@pytest.fixture
def garments(tmp_path):
    folder = tmp_path / "garments"
    (folder / "images").mkdir(parents=True)
    for colour in ("red", "blue", "green"):
        for garment in ("dress", "trousers"):
            draw_garment(garment, colour, "plain").save(folder / "images" / f"{colour}-{garment}.png")
    query = {"id": "q", "reference": "red-dress.png", "text": "in blue", "targets": ["blue-dress.png"]}
    (folder / "queries.jsonl").write_text(json.dumps(query))
    return folder


def row(name):
    return json.loads(Path("runs/garments-001", f"{name}.jsonl").read_text())


def test_three_stages(cli, garments):
    cli("caption", "--dataset", garments, "--mllm", SMOL)
    assert "dress" in row("captions")["reference_caption"].lower()
    cli("retrieve", "--precision", "fast")
    assert row("retrieve")["ranking"][0] == "blue-dress.png"
    cli("rerank", "--topk", 3, "--method", "pointwise")
    assert row("rerank")["ranking"][0] == "blue-dress.png"


def test_the_deciding_sentence_may_come_after_token_77(cache, garments):
    index = square.Index(garments / "images")
    index.update()
    preamble = (
        "I have been looking through the catalogue for most of the afternoon without any luck. "
        "My cousin sent a message about it last week, and I promised that I would find it for her. "
        "It should be shown on its own, with nobody wearing it, in the middle of the picture. "
        "The price does not matter much, and neither does the name of the maker or the shop. "
        "She would like to have it before the end of the month if that is at all possible. "
    )
    assert len(preamble.split()) > 77
    for colour, garment in [("green", "trousers"), ("blue", "dress"), ("red", "trousers")]:
        (best,) = index.search(text=f"{preamble}What she wants is the {colour} {garment}.", top=1)
        assert best.id == f"{colour}-{garment}.png"


@pytest.fixture
def served(tmp_path):
    """SmolVLM behind `transformers serve`, from a copy that does not split images into tiles."""
    model = tmp_path / "smol"
    model.mkdir()
    files = snapshot_download(SMOL, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    for file in Path(files).iterdir():
        if file.name == "preprocessor_config.json":
            (model / file.name).write_text(
                json.dumps({**json.loads(file.read_text()), "do_image_splitting": False})
            )
        else:
            (model / file.name).symlink_to(file)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    with subprocess.Popen(
        [*command, "--dtype", "float32"], env={**os.environ, "HF_HUB_OFFLINE": "1"}
    ) as process:
        try:
            for _ in range(600):
                assert process.poll() is None, "transformers serve ended"
                try:
                    httpx.get(f"http://127.0.0.1:{port}/health")
                    break
                except httpx.TransportError:
                    time.sleep(0.2)
            yield ["--mllm", model, "--base-url", f"http://127.0.0.1:{port}/v1"]
        finally:
            process.kill()


def test_a_real_server(cli, garments, served, encoder):
    Path("short").mkdir()
    Path("short/caption.txt").write_text(
        "${references}Not ${text}: what garment is this? Answer in one word."
    )
    words = [
        "caption",
        "--dataset",
        garments,
        *served,
        "--max-tokens",
        24,
        "--style",
        "plain",
        "--prompts",
        "short",
    ]
    assert "1 call to the model" in cli(*words).err
    assert "dress" in row("captions")["caption"].lower()
    assert (
        json.loads(Path("runs/garments-001/run.json").read_text())["stages"]["caption"]["usage"][
            "input_tokens"
        ]
        > 64
    )
    cli("retrieve")
    said = cli("rerank", "--method", "grid", "--topk", 4, "--max-tokens", 2).err
    assert "1 call to the model" in said and "raise --max-tokens" in said
    assert row("rerank")["ranking"] == row("retrieve")["ranking"]
    assert "0 calls to the model" in cli(*words, "--run", "again").err
