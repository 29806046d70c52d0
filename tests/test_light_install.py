"""`pip install ./light` is the same project with fewer packages, and they are enough."""

import json
import subprocess
import sys
import time
import tomllib
import zipfile
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import httpx
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from PIL import Image
from tiny_encoders import tiny_siglip

from square.dependencies import GROUPS, how_to_install

REPO = Path(__file__).parents[1]
FULL, LIGHT = (tomllib.loads((at / "pyproject.toml").read_text())["project"] for at in (REPO, REPO / "light"))

# Python refuses to import a module whose entry in sys.modules is None.
COMMANDS_WITHOUT_MODULES = """
import json, sys
absent, commands = json.loads(sys.argv[1])
sys.modules.update(dict.fromkeys(absent))
from square.cli import main
for words in commands:
    try:
        main(words)
    except SystemExit as stop:
        assert not stop.code, words
"""
FLAT_ENCODER = """
class Flat:
    name = "flat"
    encode_images = encode_texts = staticmethod(lambda inputs: [[1, 0]] * len(inputs))
"""


def bounds(project):
    return {canonicalize_name(one.name): one.specifier for one in map(Requirement, project["dependencies"])}


def absent_modules(added=()):
    """Those of this environment that pip would not install for the light project and these packages."""
    installed, waiting = {"square-cir"}, [*LIGHT["dependencies"], *added]
    while waiting:
        wanted = Requirement(waiting.pop())
        name = canonicalize_name(wanted.name)
        if name not in installed and (not wanted.marker or wanted.marker.evaluate({"extra": ""})):
            installed.add(name)
            waiting += requires(name) or []
    return [
        module
        for module, packages in packages_distributions().items()
        if installed.isdisjoint(map(canonicalize_name, packages)) and module not in sys.stdlib_module_names
    ]


def test_it_is_the_same_project_with_the_same_bounds():
    shared = LIGHT.keys() - {"dependencies"}
    assert {key: LIGHT[key] for key in shared} == {key: FULL[key] for key in shared}
    assert bounds(LIGHT).items() < bounds(FULL).items()


def test_its_wheel_has_the_same_files(tmp_path):
    from hatchling.builders.wheel import WheelBuilder

    def files(folder):
        (wheel,) = WheelBuilder(str(folder)).build(directory=str(tmp_path), versions=["standard"])
        with zipfile.ZipFile(wheel) as archive:
            return {name for name in archive.namelist() if name.startswith("square/")}

    assert files(REPO / "light") == files(REPO) > {"square/prompt_files/caption.txt"}


def test_it_indexes_searches_and_serves_without_torch(shapes, cache, tmp_path):
    absent, folder = absent_modules(), str(shapes / "images")
    assert {"torch", "transformers", "duckdb", "scipy"} <= set(absent)
    (tmp_path / "model").mkdir()
    commands = [
        ["index", folder, "--encoder", tiny_siglip(tmp_path / "model")],
        ["search", folder, "--image", "red-star.png", "--text", "blue", "--top", "1", "--explain"],
        ["serve", folder, "--port", "0"],
    ]
    program = [sys.executable, "-c", COMMANDS_WITHOUT_MODULES, json.dumps([absent, commands])]
    with subprocess.Popen(program, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = next(line.strip() for line in process.stdout if line.startswith("http://"))
            with httpx.Client(base_url=address, timeout=60, trust_env=False) as client:
                while (status := client.get("api/status").json())["state"] == "indexing":
                    time.sleep(0.05)
                assert (status["state"], status["images"]) == ("ready", 24)
                found = client.post("api/search", json={"text": "blue", "top": 3}).json()["results"]
                assert len(found) == 3 and client.get(found[0]["thumbnail"]).is_success
                assert "pip install duckdb" in status["why_no_filters"]
                assert client.get("api/facets").json() == []
                refusal = client.post("api/search", json={"text": "blue", "where": "width > 1"})
                assert "pip install duckdb" in refusal.json()["error"]
        finally:
            process.kill()


def test_the_packages_that_a_catalogue_asks_for_are_enough(shapes, cache):
    (shapes / "prices.csv").write_text("image,price\nred-star.png,3\n")
    (shapes / "flat.py").write_text(FLAT_ENCODER)
    folder = ["images", "--encoder", "flat.py:Flat"]
    commands = [
        ["index", *folder, "--metadata", "prices.csv"],
        ["search", *folder, "--fusion", "text", "--text", "blue", "--where", "price < 5"],
    ]
    absent = absent_modules(GROUPS["a filter or a catalogue"])
    program = [sys.executable, "-c", COMMANDS_WITHOUT_MODULES, json.dumps([absent, commands])]
    found = subprocess.run(program, cwd=shapes, capture_output=True, text=True)
    assert found.stdout.endswith("red-star.png\n"), found.stderr


def test_a_command_says_how_to_get_a_missing_package(cli, shapes, monkeypatch):
    monkeypatch.setitem(sys.modules, "open_clip", None)
    cli("index", shapes / "images", "--encoder", "vit-b-32", fails="run `pip install torch torchvision")


def test_a_picture_waits_for_its_decoder(cli, shapes, encoder):
    Image.new("RGB", (9, 9), "blue").save(shapes / "images/scan.tif")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "tifffile", None)
        assert "pip install tifffile" in cli("index", shapes / "images").err
    assert "25 images in the index: 1 embedded" in cli("index", shapes / "images").out


def test_a_package_is_named_as_pip_knows_it():
    assert how_to_install("qwen_vl_utils.vision_process").startswith(
        "a model that runs on PyTorch needs qwen-"
    )
    assert how_to_install("pillow_heif").endswith("run `pip install pillow-heif`")
