import shutil
from pathlib import Path

import numpy as np
import pytest

import square
from square.system.files import locked

pytestmark = pytest.mark.usefixtures("encoder")


def stored(index):
    return len(index.embedder.store.matrix())


def test_only_what_nothing_uses_is_freed(cli, shapes, encoder, mllm, cache, tmp_path):
    photos = shutil.copytree(shapes / "images", tmp_path / "photos")
    cli("index", photos)
    cli("caption", "--dataset", shapes, "--run", tmp_path / "elsewhere")
    cli("retrieve")
    cli("retrieve", "--dataset", shapes, "--encoder", "other")
    shutil.rmtree("runs")
    for path in photos.glob("[a-o]*"):
        path.unlink()
    (index := square.Index(photos)).update()
    vectors, calls, embedded = index.vectors.copy(), len(mllm.requests), encoder.embedded()
    listed = cli("cache").out
    assert all(text in listed for text in (str(photos), "elsewhere", "nothing", "MLLM answers"))

    assert "Freed" in cli("cache", "prune").out
    assert len(list(cache.glob("vectors/*"))) == 2 and stored(index) == len(vectors) < 24
    np.testing.assert_array_equal(index.vectors, vectors)
    assert index.update().embedded == 0 and len(square.Run(folder=tmp_path / "elsewhere").vectors()) == 24
    cli("caption", "--dataset", shapes)
    assert (len(mllm.requests), encoder.embedded()) == (calls, embedded)


def test_a_missing_folder_is_kept_until_it_is_forgotten(cli, shapes, cache):
    cli("index", shapes / "images")
    Path("shapes").rename("away")
    assert "--forget-missing" in cli("cache", "prune").err and "(missing)" in cli("cache").out
    assert "blue" in cli("search", shapes / "images", "--text", "blue", "--no-update").out
    cli("cache", "prune", "--forget-missing")
    assert not list(cache.glob("vectors/*")) and not list(cache.glob("folders/*"))


def test_a_run_whose_data_is_away_keeps_its_vectors(cli, shapes, encoder):
    cli("retrieve", "--dataset", shapes)
    Path("shapes").rename("away")
    cli("cache", "prune")
    Path("away").rename("shapes")
    assert len(square.Run().vectors()) == encoder.embedded() == 24


def test_a_cache_in_use_is_not_pruned(cli, shapes):
    (index := square.Index(shapes / "images")).update()
    with locked(index.storage.manifest_path.with_suffix(".lock"), print):
        cli("cache", "prune", fails="another square")
    cli("cache", "empty", fails="square cache prune")
