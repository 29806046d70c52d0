import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from fakes import colour_answer, counting_answer
from PIL import Image

import square
from square.mllms.base import Answer
from square.mllms.prompts import Prompts

pytestmark = pytest.mark.usefixtures("shapes", "encoder", "mllm")
RUN = Path("runs/shapes-001")
# By the image alone, so that reranking has something to mend.
BLIND = ["--fusion", "sum", "--alpha", 0]


def rows(name, run=RUN):
    return [json.loads(line) for line in (run / f"{name}.jsonl").read_text().splitlines()]


def read(name, run=RUN):
    return json.loads((run / f"{name}.json").read_text())


def test_the_three_commands_as_typed_and_again_without_a_model(cli, mllm, encoder):
    def stages():
        cli("caption", "--dataset", "shapes")
        return cli("retrieve", *BLIND), cli("rerank", "--topk", 23, "--save-grids")

    retrieved, reranked = stages()
    assert rows("captions")[0] == {"id": "q0", "caption": "a blue thing", "reference_caption": "a red thing"}
    assert str(RUN) in retrieved.err and "solved the test grids" in reranked.err
    assert "sum fusion alpha=0, grid@23" in reranked.out
    metrics = read("metrics")
    assert (metrics["retrieve"]["scores"]["R@1"], metrics["rerank"]["scores"]["R@1"]) == (0, 100)
    assert rows("rerank")[0]["target_ranks"] == {"blue-circle.png": 1}
    assert all("red-circle.png" not in row["ranking"] for row in (rows("retrieve")[0], rows("rerank")[0]))
    assert read("run")["stages"]["caption"]["usage"] == {
        "calls": 4,
        "cached": 0,
        "input_tokens": 28,
        "output_tokens": 12,
    }
    assert "cold" in cli("evaluate").out

    used = len(mllm.requests), encoder.embedded()
    assert used == (4 + 2 + 4, 24)
    shutil.rmtree(RUN / "grids")
    stages()
    assert len(list(RUN.glob("grids/*.png"))) == 4 and len(list(Path("runs").glob("shapes*"))) == 1
    shutil.rmtree("runs")
    stages()
    assert (len(mllm.requests), encoder.embedded()) == used


@pytest.mark.parametrize("style", ["detailed", "describe"])
def test_a_query_that_needs_no_caption_does_not_lack_one(cli, shapes, mllm, style):
    mllm.answer = lambda parts: "a red thing"
    with (shapes / "queries.jsonl").open("a") as file:
        file.write('{"id": 1, "text": "blue"}\n{"id": 2, "reference": "red-star.png"}')
    cli("caption", "--dataset", "shapes", "--style", style)
    assert "without a usable" not in cli("retrieve").out


def test_every_kind_of_query(cli, shapes):
    queries = [
        {"id": 1, "text": "blue"},
        {"id": 2, "reference": "green-star.png"},
        {"id": 3, "reference": ["red-star.png", "green-star.png"], "text": "purple"},
    ]
    (shapes / "queries.jsonl").write_text("\n".join(map(json.dumps, queries)))
    cli("caption", "--dataset", "shapes")
    assert "No labels" in cli("retrieve", "--fusion", "sqaf").out
    assert [row["ranking"][0].split("-")[0] for row in rows("retrieve")] == ["blue", "green", "purple"]
    assert [len(row["ranking"]) for row in rows("retrieve")] == [24, 23, 22]
    cli("rerank", "--method", "grid")
    assert [row["status"] for row in rows("rerank")] == ["clean"] * 3


def test_new_settings_fork_and_inherit_the_captions(cli, mllm):
    cli("caption", "--dataset", "shapes")
    cli("retrieve")
    before = rows("retrieve")
    assert "runs/shapes-002" in cli("retrieve", "--encoder", "other", *BLIND).err
    fork = Path("runs/shapes-002")
    assert rows("retrieve") == before != rows("retrieve", fork)
    assert rows("captions", fork) == rows("captions") and len(mllm.requests) == 4
    assert str(fork) in cli("evaluate").err and str(fork) in cli("evaluate", "--dataset", "shapes").err
    assert str(RUN) in cli("evaluate", "--run", RUN.name).err
    assert "runs/shapes-003" in cli("retrieve", "--dataset", "shapes", "--limit", 2).err


def test_a_named_run_is_replaced_in_place_and_later_stages_go_stale(cli):
    cli("retrieve", "--dataset", "shapes", "--run", "mine", *BLIND)
    cli("rerank", "--method", "grid")
    cli("retrieve", "--run", "mine", "--fusion", "sum")
    result = cli("evaluate")
    assert "rerank is stale" in result.err and "rerank" not in result.out
    assert "rerank" not in read("metrics", Path("mine"))
    cli("retrieve", "--dataset", "shapes", "--limit", 1, "--run", "mine", fails="a run of other data")


@pytest.mark.parametrize("change", ["caption", "text", "image"])
def test_changed_inputs_are_noticed(cli, shapes, change):
    cli("caption", "--dataset", "shapes")
    cli("retrieve")
    if change == "image":
        Image.new("RGB", (9, 9)).save(shapes / "images" / "blue-star.png")
    else:
        path = RUN / "captions.jsonl" if change == "caption" else shapes / "queries.jsonl"
        path.write_text(path.read_text().replace("blue thing", "cat").replace("in blue", "in black"))
    cli("evaluate", fails="retrieve is stale")
    cli("rerank", fails="retrieve is stale")
    if change == "text":
        cli("retrieve", fails="captions in runs/shapes-001 are stale")
        assert "1 call to the model" in cli("caption").err
    cli("retrieve")
    assert "mAP@10" in cli("evaluate").out


def test_an_interrupted_stage_resumes_with_its_settings(cli, mllm):
    def tired(parts):
        if len(mllm.requests) > 2:
            raise KeyboardInterrupt
        return colour_answer(parts)

    mllm.answer = tired
    cli("caption", "--dataset", "shapes", "--style", "plain", fails="interrupted")
    assert len(rows("captions")) == 2
    with (RUN / "captions.jsonl").open("ab") as file:
        file.write(b'{"id": "q2", "caption": "caf\xc3')
    mllm.answer = colour_answer
    assert "2 calls to the model" in cli("caption").err
    assert [row["id"] for row in rows("captions")] == ["q0", "q1", "q2", "q3"]
    assert read("run")["stages"]["caption"]["settings"]["style"] == "plain"


def test_a_failed_call_is_counted_and_tried_again(cli, mllm):
    def moody(parts):
        return Answer(error="out of memory") if "in green" in parts[1] else colour_answer(parts)

    mllm.answer = moody
    assert "1 query went on without an answer (out of memory)" in cli("caption", "--dataset", "shapes").err
    assert "1 query without a usable MLLM answer" in cli("retrieve", "--fusion", "sqaf").out
    cli("rerank", "--method", "grid", "--topk", 5)
    assert read("metrics")["rerank"]["unanswered"] == 1
    assert rows("rerank")[1]["ranking"] == rows("retrieve")[1]["ranking"]
    mllm.answer = colour_answer
    assert "1 call to the model" in cli("rerank").err
    assert "1 call to the model" in cli("caption").err
    cli("evaluate", fails="stale")


def test_repaired_and_unusable_answers_are_shown(cli, mllm):
    answers = iter(["[2]", "no idea", "2, 1, 3", "3 3"])
    mllm.answer = lambda parts: next(answers)
    cli("retrieve", "--dataset", "shapes")
    assert (
        "1 query without a usable MLLM answer; 2 repaired"
        in cli("rerank", "--method", "grid", "--topk", 3).out
    )


def test_a_local_model_that_only_counts_scores_pointwise(cli, mllm):
    mllm.answer = counting_answer
    cli("retrieve", "--dataset", "shapes", "--fusion", "sum", "--alpha", 0.4)
    result = cli("rerank", "--passes", 3)
    assert "did not solve the test grids" in result.err and "pointwise@20;" in result.out

    def places(stage):
        wanted = zip(rows(stage), ("blue", "green", "yellow", "purple"), strict=True)
        return sum(n for row, colour in wanted for n, name in enumerate(row["ranking"]) if colour in name)

    assert places("rerank") < places("retrieve")


def test_editing_a_prompt_invalidates_only_its_answers(cli, mllm):
    Path("mine").mkdir()
    Path("mine/rerank.txt").write_text(Prompts().text("rerank") + " Be careful.")
    for prompts in ([], ["--prompts", "mine"]):
        before = len(mllm.requests)
        cli("caption", "--dataset", "shapes", *prompts)
        cli("retrieve")
        cli("rerank", "--method", "grid", *prompts)
    assert (before, len(mllm.requests)) == (8, 12)


def test_captions_from_a_file(cli):
    lines = ['{"id": "q0", "caption": " a\xa0yellow one", "by": "me"}', "", '{"id": "other", "caption": "x"}']
    Path("given.jsonl").write_text("\r\n".join(lines), encoding="utf-8-sig")
    result = cli(
        "retrieve", "--dataset", "shapes", "--captions", "given.jsonl", "--fusion", "sqaf", "--beta", 1
    )
    assert "3 queries without a usable MLLM answer" in result.out
    assert rows("captions")[0] == {"id": "q0", "caption": "a yellow one", "by": "me"}
    assert rows("retrieve")[0]["ranking"][0].startswith("yellow")
    without = cli("retrieve", "--no-captions")
    assert "with captions" not in without.out and "New settings (fusion, captions), so" in without.err
    for text, cause in [
        ('{"id": "x", "caption": "y"}', "no caption for any query"),
        ("\n{", "line 2: not valid JSON"),
    ]:
        Path("given.jsonl").write_text(text)
        cli("retrieve", "--captions", "given.jsonl", fails=cause)


def test_a_run_is_locked_while_it_is_written(cli):
    cli("retrieve", "--dataset", "shapes")
    with square.Run().state.folder.lock():
        cli("caption", fails="another square is writing")


def test_a_newer_format_is_refused(cli):
    cli("retrieve", "--dataset", "shapes")
    (RUN / "run.json").write_text(json.dumps({**read("run"), "format": 2}))
    cli("evaluate", fails="upgrade square")


def test_no_image_is_dropped_in_silence(cli, shapes):
    (shapes / "images" / "black-star.png").write_bytes(b"junk")
    cli("retrieve", "--dataset", "shapes", fails="black-star.png")
    assert "Not comparable" in cli("retrieve", "--dataset", "shapes", "--skip-missing").out


def test_target_ranks_reach_below_the_kept_results(cli, monkeypatch):
    cli("retrieve", "--dataset", "shapes", *BLIND)
    whole = [row["ranking"].index(*row["target_ranks"]) + 1 for row in rows("retrieve")]
    monkeypatch.setattr("square.defaults.DEPTH", 2)
    cli("retrieve", "--dataset", "shapes", "--run", "shallow", *BLIND)
    assert [
        rank for row in rows("retrieve", Path("shallow")) for rank in row["target_ranks"].values()
    ] == whole
    assert min(whole) > 2


def test_a_sweep_matches_retrieve_and_writes_nothing(cli):
    cli("caption", "--dataset", "shapes")
    table = [line.split() for line in cli("retrieve", "--sweep").out.splitlines()]
    assert table[0][:3] == ["alpha", "beta=0", "beta=0.2"] and not (RUN / "retrieve.jsonl").exists()
    cli("retrieve", "--fusion", "sqaf", "--alpha", 0.1, "--beta", 0.4)
    assert float(table[2][3]) == pytest.approx(read("metrics")["retrieve"]["scores"]["mAP@10"], abs=0.01)
    assert table[1][1] != table[1][-1]


def test_a_researchers_own_fusion_is_never_taken_from_an_earlier_run(cli):
    run = square.Run("shapes")
    run.retrieve(fusion=lambda query: query.image + 3 * query.text)
    assert run.evaluate()["retrieve"].scores.overall["R@5"] == 100
    run.retrieve(fusion=lambda query: -query.text)
    assert run.evaluate()["retrieve"].scores.overall["R@5"] == 0
    assert np.linalg.norm(run.vectors()["red-star.png"]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["retrieve"], "no run to continue"),
        (["evaluate", "--run", "shapes"], "shapes is not a run"),
        (["rerank", "--dataset", "shapes"], "retrieve has not been run"),
        (["retrieve", "--limit", 3], "go with --dataset"),
        (["retrieve", "--dataset", "shapes", "--fusion", "best"], "unknown fusion best"),
        (["retrieve", "--dataset", "shapes", "--captions", "gone.jsonl"], "gone.jsonl does not exist"),
        (["caption", "--dataset", "shapes", "--prompts", "gone"], "gone does not exist"),
        (["caption", "--dataset", "shapes", "--detail", "low"], "add --base-url"),
    ],
)
def test_a_mistake_gets_one_line_and_starts_no_run(cli, words, cause):
    cli(*words, fails=cause)
    assert not Path("runs").exists()


def test_runs_that_start_together_get_folders_of_their_own(cli):
    runs = [square.Run(square.Source("shapes", limit=limit)) for limit in (1, 2)]
    for run in runs:
        run.retrieve()
    assert [len(rows("retrieve", run.path)) for run in runs] == [1, 2]
