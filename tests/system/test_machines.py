"""Machines unlike this one: no network, a gated model, a bad GPU, Windows."""

import json
import mimetypes
import os
import shutil
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
import tiny_encoders
import tiny_mllms
import torch
from browser import serving
from PIL import Image

from square import Index, SquareError
from square.encoders import load_encoder, openclip_files
from square.mllms import local_runner
from square.mllms.base import Request
from square.mllms.local import load_local
from square.system import devices, files, hub
from square.web.service import Service

WHITE = Image.new("RGB", (40, 40), "white")


@pytest.fixture
def hub_cache(tmp_path, monkeypatch):
    """Gives a snapshot folder of the model `some/model`, on a machine that reaches no hub."""
    home = tmp_path / "hub" / "models--some--model"
    (home / "refs").mkdir(parents=True)
    (home / "refs" / "main").write_text("a" * 40)
    (snapshot := home / "snapshots" / ("a" * 40)).mkdir(parents=True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    asked = []

    def unreachable(*given, **_):
        asked.append(given)

        raise OSError("no network")

    monkeypatch.setattr("socket.socket.connect", unreachable)
    monkeypatch.setattr("socket.getaddrinfo", unreachable)
    return SimpleNamespace(folder=snapshot, asked=asked)


def test_a_cached_model_loads_without_asking_the_hub(hub_cache, cache):
    tiny_mllms.build("idefics3", hub_cache.folder)
    (answer,) = load_local("some/model", cache).generate([Request((WHITE, "Well?"), max_tokens=2)])
    assert answer.error is None and hub_cache.asked == []


def test_a_gated_model_says_how_to_log_in(cache, monkeypatch):
    def gated(*_, **__):
        raise OSError("401 Client Error.\nCannot access gated repo")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", gated)
    with pytest.raises(SquareError, match="hf auth login"):
        hub.locate("some/gated-model", cache)


def white_as_prepared(name, cache):
    return load_encoder(name, "exact", cache).prepare(WHITE)[:, 0, 0].tolist()


def test_open_clip_takes_preprocessing_from_a_config_and_reads_hf_hub_names(hub_cache, cache):
    name, folder = tiny_encoders.tiny_open_clip(hub_cache.folder), hub_cache.folder
    plain = load_encoder(name, "exact", cache).info
    config = {"model_cfg": json.loads((folder / "Tiny.json").read_text())}
    config["preprocess_cfg"] = {"mean": [0.5] * 3, "std": [0.25] * 3}
    (folder / "open_clip_config.json").write_text(json.dumps(config))
    shutil.copy(folder / "tiny.pt", folder / "open_clip_pytorch_model.bin")
    assert white_as_prepared(name, cache) == white_as_prepared("hf-hub:some/model", cache) == [2, 2, 2]
    encoders = [load_encoder(one, "exact", cache) for one in (name, "hf-hub:some/model")]
    np.testing.assert_allclose(*(one.encode_texts(["a star"]) for one in encoders), atol=1e-6)
    assert encoders[0].info.key != plain.key and hub_cache.asked == []


def test_an_open_clip_folder_brings_its_tokenizer_and_needs_no_hub(hub_cache, cache, tmp_path):
    folder = hub_cache.folder
    tiny_encoders.tiny_open_clip(folder)
    config = json.loads((folder / "Tiny.json").read_text())
    config["text_cfg"]["hf_tokenizer_name"] = "some/model"
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    bare = shutil.copytree(folder, tmp_path / "bare")
    with pytest.raises(SquareError, match="holds no weights"):
        load_encoder(str(bare), "exact", cache)
    for place in (folder, bare):
        (place / "tiny.pt").rename(place / "open_clip_pytorch_model.bin")
    tiny_encoders.letter_tokenizer().save_pretrained(folder)
    # The last has no tokenizer of its own, and takes the cached one that its config names.
    names = ["hf-hub:some/model", str(folder), f"local-dir:{folder}", str(bare)]
    encoders = [load_encoder(name, "fast", cache) for name in names]
    first, *others = (one.encode_texts(["red", "blue"]) for one in encoders)
    assert first[0] @ first[1] < 0.999 and all(np.array_equal(first, other) for other in others)
    assert len({one.info.key for one in encoders}) == 1 and hub_cache.asked == []


def test_a_file_of_weights_needs_a_tag_where_checkpoints_differ(tmp_path, cache):
    (weights := tmp_path / "mine.pt").write_bytes(b"weights")
    with pytest.raises(SquareError, match="add @TAG"):
        load_encoder(f"ViT-L-14:{weights}", "exact", cache)
    assert load_encoder(f"ViT-L-14:{weights}@laion2b_s32b_b82k", "exact", cache).info.name.endswith("b82k")
    assert (
        openclip_files.find_model(f"ViT-L-14:{weights}@laion2b_s32b_b82k").preprocessing["mean"] == (0.5,) * 3
    )


@pytest.fixture
def fresh_device(monkeypatch):
    monkeypatch.setenv("SQUARE_DEVICE", "")
    devices.best_device.cache_clear()
    yield
    devices.best_device.cache_clear()


def test_the_device_is_chosen_or_refused_in_one_line(cli, shapes, encoder, fresh_device):
    cli("index", shapes / "images", "--device", "tpu", fails="unknown device tpu")
    cli("retrieve", "--dataset", shapes, "--device", "cuda:99", fails="cannot use the device cuda:99")
    cli("index", shapes / "images", "--device", "cpu")
    assert devices.best_device() == "cpu"


def test_a_card_with_no_kernels_gives_way_to_the_cpu(fresh_device, monkeypatch):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available")

    monkeypatch.setattr(devices, "_gpu_driver", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", no_kernel)
    assert devices.best_device() == "cpu"


def test_a_driver_that_torch_cannot_use_gets_a_note(cli, shapes, encoder, fresh_device, monkeypatch):
    monkeypatch.setattr(devices, "_gpu_driver", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    assert "pytorch.org/get-started" in cli("index", shapes / "images", "--device", "auto").err
    assert "GPU" not in cli("index", shapes / "images", "--device", "cpu").err


@pytest.mark.parametrize(
    ("chosen", "cards", "device_map"),
    [("", 2, "auto"), ("", 1, "cuda"), ("cuda", 2, "cuda"), ("cuda:1", 2, "cuda:1"), ("cpu", 2, "cpu")],
)
def test_an_mllm_is_spread_over_the_cards_unless_one_is_named(
    fresh_device, monkeypatch, chosen, cards, device_map
):
    monkeypatch.setenv("SQUARE_DEVICE", chosen)
    monkeypatch.setattr(devices, "_gpu_driver", lambda: True)
    monkeypatch.setattr(devices, "_fault", lambda device: None)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: cards)
    assert local_runner._device_map() == device_map


def test_a_full_gpu_gets_one_line(tmp_path, cache, monkeypatch):
    encoder = load_encoder(tiny_encoders.tiny_clip(tmp_path), "exact", cache)

    def full(**_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate\nand much advice")

    monkeypatch.setattr(encoder.model, "get_image_features", full)
    with pytest.raises(SquareError, match="--device cpu"):
        encoder.encode_images([encoder.prepare(WHITE)])


@pytest.mark.parametrize("kind", ["idefics3", "gemma3"])
def test_overflowed_numbers_spell_no_answer(kind, tmp_path, cache):
    mllm = load_local(tiny_mllms.build(kind, tmp_path / "model"), cache)
    mllm.runner.model.get_output_embeddings().weight.data[5] = torch.nan
    assert "overflowed" in mllm.generate([Request((WHITE, "Well?"), max_tokens=2)])[0].error


def test_windows_waits_for_a_reader_to_let_go(tmp_path, monkeypatch):
    refusals, replace = [PermissionError(13, "in use")] * 2, os.replace

    def held(*paths):
        if refusals:
            raise refusals.pop()
        replace(*paths)

    monkeypatch.setattr(files, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(os, "replace", held)
    files.write_json(tmp_path / "a.json", 1)
    assert files.read_json(tmp_path / "a.json") == 1


def test_scripts_are_served_as_scripts_whatever_the_registry_says(shapes, cache, encoder):
    mimetypes.add_type("text/plain", ".js")
    with serving(Service(Index(shapes / "images"))) as api:
        assert api.get("/static/main.js").headers["content-type"].startswith("text/javascript")
