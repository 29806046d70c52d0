"""A run is of use wherever it is taken, and going back to its settings finds it."""

import json
import os
import shutil
from pathlib import Path

import pytest

import square


@pytest.fixture
def project(cli, shapes, encoder, mllm, tmp_path, monkeypatch):
    """Two runs in project/runs, of the data in project/data/shapes."""
    os.renames(shapes, tmp_path / "project/data/shapes")
    monkeypatch.chdir(tmp_path / "project")
    cli("retrieve", "--dataset", "data/shapes", "--fusion", "sum", "--alpha", 0)
    cli("retrieve")
    cli("rerank", "--topk", 4, "--method", "grid")
    return tmp_path / "project"


def as_released():
    for run in Path("runs").glob("*/"):
        record = json.loads((run / "run.json").read_text())
        del record["data_from_run"], record["stages"]["retrieve"]["data"]
        (run / "run.json").write_text(json.dumps(record))
        (run / "labels.json").unlink()


BOTH = "compare", "runs/shapes-001", "runs/shapes-002"


@pytest.mark.parametrize("released", [False, True])
def test_the_project_may_be_renamed(cli, project, encoder, monkeypatch, released):
    before = cli("evaluate").out, cli(*BOTH).out
    if released:
        as_released()
    monkeypatch.chdir(project.rename(project.with_name("renamed")))
    assert cli("export", "--format", "trec").out and cli("report").out
    assert (cli("evaluate").out, cli(*BOTH).out) == before
    assert "shapes-002" in cli("retrieve", "--dataset", "data/shapes").err and encoder.embedded() == 24


@pytest.mark.parametrize("released", [False, True])
def test_with_no_data_it_is_still_scored_and_compared(cli, project, released):
    before = cli("evaluate").out, cli(*BOTH).out
    if released:
        as_released()
    shutil.rmtree("data")
    assert (cli("evaluate").out, cli(*BOTH).out) == before
    for words in (["retrieve"], ["rerank"], ["caption"], ["report"], ["export"]):
        cli(*words, fails="say where it is with --dataset DIR")


@pytest.mark.parametrize("released", [False, True])
def test_it_follows_only_the_same_content(cli, project, tmp_path, released):
    before = cli("evaluate").out
    if released:
        as_released()
    shutil.copytree("data/shapes", tmp_path / "changed")
    os.remove(tmp_path / "changed/images/black-star.png")
    shutil.move("data/shapes", tmp_path / "elsewhere")
    run = "--run", "runs/shapes-002"
    cli("evaluate", *run, "--dataset", tmp_path / "changed", fails="the queries or pictures in")
    assert cli("evaluate", *run, "--dataset", tmp_path / "elsewhere").out == before
    assert cli("report", *run).out


def test_other_data_of_the_same_name_is_not_taken_for_its_own(cli, project, monkeypatch):
    before = cli("evaluate").out
    as_released()
    os.remove("data/shapes/images/black-star.png")
    monkeypatch.chdir(project.rename(project.with_name("renamed")))
    assert "shapes-003" in cli("retrieve", "--dataset", "data/shapes").err
    assert cli("evaluate", "--run", "runs/shapes-002").out == before


def test_a_copy_of_the_project_uses_its_own_data(project, monkeypatch):
    monkeypatch.chdir(shutil.copytree(project, project.with_name("copy")))
    assert square.Run().dataset.source.dataset == str(Path("data/shapes").resolve())


def test_going_back_finds_the_run_again(cli, project, mllm):
    def folder(*words):
        cli(*words)
        return square.Run().path.name

    assert folder("retrieve", "--fusion", "sum", "--alpha", 0) == "shapes-001"
    assert folder("retrieve") == "shapes-002"
    assert folder("rerank", "--topk", 5, "--method", "grid") == "shapes-003"
    asked = len(mllm.requests)
    assert folder("rerank", "--topk", 4, "--method", "grid") == "shapes-002" and len(mllm.requests) == asked
    # The same reranking after another first pass is another run.
    assert folder("retrieve", "--fusion", "sum", "--alpha", 0) == "shapes-001"
    assert folder("rerank", "--topk", 4, "--method", "grid") == "shapes-001"
