import json
import os
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import pytest
from fakes import ColourEncoder, FakeMLLM, ScriptedServer
from hypothesis import settings

from square.pictures.drawing import COLOURS, SHAPES, draw_shape
from square.system.cache import cache_dir

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        give_up = pytest.fail if os.environ.get("SQUARE_REQUIRE_SHARED") else pytest.skip
        give_up("needs the labelled data in ../shared")
    return folder


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SQUARE_CACHE", str(tmp_path / "cache"))
    return cache_dir()


@pytest.fixture
def encoder(monkeypatch):
    """Makes every encoder name a ColourEncoder. Returns the default one."""
    from square import defaults

    made = {}

    def load(name, precision, cache):
        key = name.partition("@")[0], {"exact": "fp32", "fast": "int8"}.get(precision, precision)
        return made.setdefault(key, ColourEncoder(*key))

    monkeypatch.setattr("square.encoders.load_encoder", load)
    return SimpleNamespace(
        default=load(defaults.ENCODER, "fast", None), embedded=lambda: sum(e.images for e in made.values())
    )


@pytest.fixture
def mllm(monkeypatch):
    """Makes every local MLLM this one. Set its `answer` to change what it says."""
    fake = FakeMLLM()

    def load(name, cache):
        fake.identity = {"model": name}
        return fake

    monkeypatch.setattr("square.mllms.local.load_local", load)
    return fake


@pytest.fixture
def server():
    with ScriptedServer() as scripted:
        yield scripted
        scripted.shutdown()


@pytest.fixture
def cli(tmp_path, cache, monkeypatch, capsysbinary):
    """Runs a command in tmp_path. It must succeed or, with `fails`, end on an error line with that text."""
    from square.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*words, fails=None):
        with pytest.raises(SystemExit) as stop:
            main([str(word) for word in words])
        out, err = map(os.fsdecode, capsysbinary.readouterr())
        if fails is None:
            assert stop.value.code == 0, err
        else:
            assert stop.value.code != 0, out
            assert err.splitlines()[-1].startswith("square: ") and fails in err.splitlines()[-1], err
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture
def shapes(tmp_path):
    """A data set of 24 drawn shapes, and 4 queries that each ask for another colour."""
    folder = tmp_path / "shapes"
    (folder / "images").mkdir(parents=True)
    for colour, shape in product(COLOURS, SHAPES):
        draw_shape(shape, colour).save(folder / "images" / f"{colour}-{shape}.png")
    queries = [
        {
            "id": f"q{n}",
            "reference": f"red-{shape}.png",
            "text": f"in {colour}",
            "targets": [f"{colour}-{shape}.png"],
            "group": "cold" if colour in ("blue", "green") else "other",
        }
        for n, (shape, colour) in enumerate(zip(SHAPES, ("blue", "green", "yellow", "purple"), strict=True))
    ]
    (folder / "queries.jsonl").write_text("".join(json.dumps(query) + "\n" for query in queries))
    return folder


@pytest.fixture
def detector(monkeypatch):
    """Makes every detector's name this one."""
    from footage import FigureDetector

    fake = FigureDetector()
    monkeypatch.setattr("square.regions.people.Detector", lambda name, cache: fake)
    return fake
