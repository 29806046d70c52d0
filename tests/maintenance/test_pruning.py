import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import square
from square.maintenance.pruning import prune
from square.store.vectors import VectorStore
from square.system.files import locked

pytestmark = pytest.mark.usefixtures("encoder", "cache")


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
    assert all(text in listed for text in (str(photos), "elsewhere", "(missing)", "MLLM answers"))

    assert "Freed" in cli("cache", "prune", "--forget-missing").out
    assert len(list(cache.glob("vectors/*"))) == 2 and stored(index) == len(vectors) < 24
    np.testing.assert_array_equal(index.vectors, vectors)
    assert index.update().embedded == 0 and len(square.Run(folder=tmp_path / "elsewhere").vectors()) == 24
    cli("caption", "--dataset", shapes)
    assert (len(mllm.requests), encoder.embedded()) == (calls, embedded)


def test_vectors_that_nothing_uses_are_listed_so_and_are_freed(cli, shapes, cache):
    cli("retrieve", "--dataset", shapes)
    shutil.rmtree("runs")
    shutil.rmtree(cache / "runs")
    assert "nothing" in cli("cache").out
    cli("cache", "prune")
    assert not list(cache.glob("vectors/*"))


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


@pytest.mark.parametrize(
    "trouble", ["renamed", "damaged record", "damaged note", "note of an earlier release"]
)
def test_a_run_that_cannot_be_read_keeps_its_vectors_until_it_is_forgotten(cli, shapes, cache, trouble):
    cli("retrieve", "--dataset", shapes, "--run", "project/run")
    (note,) = cache.glob("runs/*.json")
    if trouble == "damaged record":
        Path("project/run/run.json").write_text("{")
    else:
        Path("project").rename("renamed")
    if trouble == "damaged note":
        note.write_text("{")
    if trouble == "note of an earlier release":
        note.write_text('{"format": 1, "run": "/nowhere/run"}')
    assert "Keeping the vectors of" in cli("cache", "prune").err
    assert len(VectorStore(next(cache.glob("vectors/*/images"))).keys()) == 24
    cli("cache", "prune", "--forget-missing")
    assert not list(cache.glob("vectors/*"))


def test_a_run_is_noted_as_soon_as_it_is_opened(cli, shapes, cache):
    cli("retrieve", "--dataset", shapes, "--run", "project/run")
    shutil.rmtree(cache / "runs")
    cli("evaluate", "--run", "project/run")
    cli("cache", "prune")
    assert len(VectorStore(next(cache.glob("vectors/*/images"))).keys()) == 24


@pytest.fixture
def thinned(shapes):
    """An index whose store holds the vectors of deleted pictures."""
    (index := square.Index(shapes / "images")).update()
    for path in sorted(shapes.glob("images/*"))[:20:2]:
        path.unlink()
    index.update()
    return index


def test_a_damaged_file_list_keeps_its_vectors(thinned, cli):
    thinned.storage.manifest_path.write_bytes(b"garbled")
    assert "Keeping all of" in cli("cache", "prune").err
    assert thinned.update().embedded == 0


@pytest.mark.parametrize("fatal", [(os, "fsync"), (Path, "replace")], ids=["before its commit", "after it"])
def test_pruning_that_is_interrupted_loses_nothing(thinned, cache, monkeypatch, fatal):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    vectors = thinned.vectors.copy()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(*fatal, interrupt)
        prune(cache)
    assert thinned.update().embedded == 0
    np.testing.assert_array_equal(thinned.vectors, vectors)
    prune(cache)
    assert stored(thinned) == 14 and not list(cache.rglob("vectors.next"))


def test_searches_go_on_while_the_cache_is_pruned(thinned, shapes, cache, tmp_path):
    reference = shutil.copy(next(shapes.glob("images/*")), tmp_path / "upload.png")
    with open(reference, "ab") as file:
        file.write(b"now it is no indexed picture, and each pruning frees its vector")

    def search():
        return [(hit.id, hit.score) for hit in thinned.search(reference, top=3)]

    expected = search()
    with ThreadPoolExecutor(2) as pool:
        searches = [pool.submit(search) for _ in range(60)]
        for finished in searches[::4]:
            finished.result()
            prune(cache)
    assert [found.result() for found in searches] == [expected] * 60
