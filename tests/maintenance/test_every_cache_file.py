"""Deletes, halves and garbles each file of a cache in turn.

Each use of the cache must then give what it gave before, or end in one line that says what to do. After that,
all is well again, except where paid answers are at stake.
"""

import gc
import json
import os
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from tiny_encoders import tiny_siglip

from square import Index, SquareError
from square.cli import main
from square.store.file_cache import uploads
from square.web.library import Library

QUERY = ["--image", "shapes/images/red-star.png", "--text", "in blue", "--json"]
SEARCH = ["search", "shapes/images", *QUERY, "--where", "price < 30", "--top", "30"]
APPROXIMATE = ["search", "many", *QUERY, "--top", "2"]
SET_UP = [
    ["index", "shapes/images", "--metadata", "shop.csv", "--exclude", "black-*", "--regions", "people"],
    ["index", "many", "--search", "approximate"],
    ["retrieve", "--dataset", "shapes", "--no-captions"],
]


def damage(path, how, rng):
    data = path.read_bytes()
    if how == "delete":
        path.unlink()
    elif how == "halve":
        path.write_bytes(data[: len(data) // 2])
    else:
        length = min(len(data), 48)
        # Much of a small table is unused, so the damage starts on a byte that holds something.
        start = min(rng.choice([at for at, byte in enumerate(data) if byte]), len(data) - length)
        path.write_bytes(data[:start] + rng.randbytes(length) + data[start + length :])


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return tiny_siglip(tmp_path_factory.mktemp("siglip"))


@pytest.fixture
def command(capsysbinary):
    def run(words):
        with pytest.raises(SystemExit) as stop:
            main(words)
        out, err = map(os.fsdecode, capsysbinary.readouterr())
        if stop.value.code:
            assert err.splitlines()[-1].startswith("square: ") and "Traceback" not in err
            raise SquareError(err.splitlines()[-1])
        results = [json.loads(line) for line in out.splitlines() if line.startswith("{")]
        return [(hit["path"], round(hit["score"], 3), hit.get("columns")) for hit in results], err

    return run


@pytest.fixture
def sound(tmp_path, cache, shapes, tiny, command, detector, mllm, monkeypatch):
    """A cache with every kind of file."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("square.encoders.best_device", lambda: "cpu")
    monkeypatch.setattr("square.gallery.approximate.SMALL", 100)
    monkeypatch.setattr("square.gallery.approximate.DEPTH", 400)
    names = sorted(path.name for path in (shapes / "images").iterdir())
    Path("shop.csv").write_text("file,price\n" + "".join(f"{name},{2 * n}\n" for n, name in enumerate(names)))
    Path("many").mkdir()
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 255, (260, 3, 3, 3), np.uint8)):
        Image.fromarray(pixels).save(f"many/{number}.png")
    for words in SET_UP:
        command([*words, "--encoder", tiny, "--precision", "fast"])
    return cache


def served():
    library = Library(Index("shapes/images"))
    upload = library.upload(Path("many/0.png").read_bytes())
    return [library.jpeg(name, "thumbnail") for name in (upload, "red-star.png")], ""


@pytest.mark.parametrize("how", ["delete", "halve", "garble"])
def test_damage_to_any_file_ends_in_a_repair_or_in_one_line(sound, command, tmp_path, monkeypatch, how):
    uses = {
        "as it is": lambda: command([*SEARCH, "--no-update"]),
        "prune": lambda: (command(["cache"]), command(["cache", "prune"]))[1],
        "search": lambda: command([*SEARCH, "--mllm", "a/model"]),
        "approximate": lambda: command(APPROXIMATE),
        "serve": served,
    }
    wanted = {name: use()[0] for name, use in uses.items()}
    uploads.cache_clear()
    gc.collect()  # This closes the tables, which then take in their journals.
    files = sorted(path.relative_to(sound) for path in sound.rglob("*") if path.is_file())
    kinds = {"answers", "catalogues", "folders", "models", "runs", "shelves", "vectors", "regions.sqlite"}
    assert kinds <= {path.parts[0] for path in files} and any(path.suffix == ".lance" for path in files)

    for number, file in enumerate(file for file in files if (sound / file).stat().st_size):
        copy = shutil.copytree(sound, tmp_path / f"copy {number}")
        monkeypatch.setenv("SQUARE_CACHE", str(copy))
        damage(copy / file, how, random.Random(number))
        failed = []
        for name, use in uses.items():
            try:
                found, notes = use()
                # A search that may not update the index can only say what it has lost.
                is_excused = name == "as it is" and "`square index`" in notes
                assert found == wanted[name] or is_excused, (file, name)
            except SquareError as error:
                assert "`square index" in str(error) or str(copy / file) in str(error), (file, name)
                failed.append(name)
        for name in failed if file.parts[0] != "answers" else ():
            assert uses[name]()[0] == wanted[name], (file, name)
