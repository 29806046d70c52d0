"""A run keeps what was paid for and what the user corrected, whatever happens between its commands."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from fakes import colour_answer, completion, parts_of

from square import Run
from square.runs import opening, results
from square.sqaf.captioning import parse_caption

pytestmark = pytest.mark.usefixtures("shapes", "encoder")
RUN = Path("runs/shapes-001")
QUERIES = Path("shapes/queries.jsonl")


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def edit(path, number, **changes):
    rows = lines(path)
    rows[number] |= changes
    # As editors save it, with no line break at the end.
    path.write_text("\n".join(map(json.dumps, rows)))


def test_a_killed_stage_remembers_its_model_and_settings(cli):
    cli("caption", "--dataset", "shapes", "--mllm", "big", "--style", "plain", "--export-batch", "in.jsonl")
    replies = [
        (row["custom_id"], completion(colour_answer(parts_of(row["body"])))) for row in lines("in.jsonl")
    ]
    Path("out.jsonl").write_text(
        "\n".join(json.dumps({"custom_id": k, "response": {"body": b}}) for k, b in replies)
    )
    dying = (
        "import os, square.runs.rows as rows, square.cli;"
        "rows.caption_row = lambda *_: os.kill(os.getpid(), 9);"
        "square.cli.main(['caption', '--import-batch', 'out.jsonl'])"
    )
    assert subprocess.run([sys.executable, "-c", dying]).returncode == -9
    assert "4 captions" in cli("caption", "--import-batch", "out.jsonl").out


def test_a_first_pass_records_its_depth_before_its_first_row(cli):
    depths = []

    def fusion(evidence):
        depths.append(json.loads((RUN / "run.json").read_text())["stages"]["retrieve"]["depth"])
        return evidence.text

    Run("shapes").retrieve(fusion=fusion)
    assert depths == [200] * 4


def test_a_corrected_caption_outlives_another_querys_change(cli, mllm):
    cli("caption", "--dataset", "shapes")
    edit(RUN / "captions.jsonl", 0, caption="mine")
    edit(RUN / "captions.jsonl", 3, caption="mine too", error="the model refused")
    edit(RUN / "captions.jsonl", 1, caption="mine, for the old text")
    edit(QUERIES, 1, text="in purple")
    cli("caption")
    captions = [row["caption"] for row in lines(RUN / "captions.jsonl")]
    assert captions == ["mine", "a purple thing", "a yellow thing", "mine too"] and len(mllm.requests) == 5
    assert [row["caption"] for row in lines(RUN / "captions.replaced.jsonl")] == ["mine, for the old text"]


def test_corrected_labels_reach_the_target_ranks(cli, mllm):
    cli("retrieve", "--dataset", "shapes")
    cli("rerank", "--method", "grid", "--topk", 4)
    edit(QUERIES, 0, targets=["yellow-star.png"])
    for stage in ("retrieve", "rerank"):
        found = Run().rankings(stage)["q0"]
        assert found.target_ranks == {"yellow-star.png": found.ranking.index("yellow-star.png") + 1}
        cli(*[stage, "--method", "grid", "--topk", 4][: 1 if stage == "retrieve" else 5])
        assert lines(RUN / f"{stage}.jsonl")[0]["target_ranks"] == found.target_ranks
    assert len(mllm.requests) == 4


def test_a_new_target_below_what_was_kept_is_ranked_before_a_metric_needs_it(cli, monkeypatch):
    monkeypatch.setattr("square.defaults.DEPTH", 3)
    load = opening.load_dataset

    def with_whole_map(*given):
        dataset = load(*given)
        return replace(dataset, protocol=replace(dataset.protocol, metrics=("mAP",), headline="mAP"))

    monkeypatch.setattr(opening, "load_dataset", with_whole_map)
    cli("retrieve", "--dataset", "shapes")
    edit(QUERIES, 0, targets=["yellow-star.png"])
    cli("evaluate", fails="run `square retrieve`")
    cli("retrieve")
    assert Run().rankings()["q0"].target_ranks["yellow-star.png"] > 3


@pytest.mark.parametrize("kept", [0, 0.4, 0.99])
def test_torn_rankings_are_made_again(cli, mllm, kept):
    cli("retrieve", "--dataset", "shapes")
    cli("rerank", "--method", "grid", "--topk", 4)
    whole, rows = (RUN / "retrieve.jsonl").read_bytes(), lines(RUN / "retrieve.jsonl")
    (RUN / "retrieve.jsonl").write_bytes(whole[: int(kept * len(whole))])
    cli("evaluate", fails="run `square retrieve`")
    cli("retrieve")
    assert lines(RUN / "retrieve.jsonl") == rows and "grid@4" in cli("evaluate").out


@pytest.mark.parametrize("record", ['{"loss": 0.1}', "[1]", "not JSON", '{"format": "v2"}'])
def test_another_tools_run_is_passed_over(cli, record):
    Path("runs/other").mkdir(parents=True)
    Path("runs/other/run.json").write_text(record)
    assert "mAP@10" in cli("retrieve", "--dataset", "shapes").out
    cli("evaluate", "--run", "other", fails="runs/other/run.json")


def test_a_read_only_run_is_evaluated(cli, monkeypatch):
    printed = cli("retrieve", "--dataset", "shapes").out

    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(results, "write_json", refuse)
    assert printed.splitlines()[1].split() in [line.split() for line in cli("evaluate").out.splitlines()]


@pytest.mark.parametrize("line", ["[" * 2000 + "]" * 2000, '{"id": ' + "9" * 5000 + "}"])
def test_json_past_pythons_limits_gets_one_line(cli, line):
    QUERIES.write_text(line)
    cli("retrieve", "--dataset", "shapes", fails="line 1")


def test_a_caption_is_found_among_many_blank_lines():
    assert parse_caption("\n" * 200_000 + "Caption: a dog").caption == "a dog"


def test_a_fork_says_what_changed(cli, shapes, encoder):
    cli("retrieve", "--dataset", shapes, "--fusion", "sum")
    assert "New settings (alpha), so" in cli("retrieve", "--fusion", "sum", "--alpha", 0.5).err
    record = Path("runs/shapes-002/run.json")
    earlier_release = json.loads(record.read_text())
    earlier_release["stages"]["retrieve"]["settings"]["fusion_version"] = 0
    record.write_text(json.dumps(earlier_release))
    assert "The sum fusion has changed" in cli("retrieve", "--fusion", "sum", "--alpha", 0.5).err
