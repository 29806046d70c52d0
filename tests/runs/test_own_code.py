"""A user's own stages, named as FILE.py:NAME or MODULE:NAME."""

import csv
import io
import json
import pickle
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import square
from square.ebr.scored import Scored
from square.system.files import fingerprint
from square.user_code import load_encoder

REPO = Path(__file__).parents[2]
MINE = """\
from pathlib import Path

import square
from fakes import OwnEncoder as Encoder

Path("imported").touch()


def by_text(q):
    return q.text


def backwards(query, candidates):
    return [candidate.rank for candidate in candidates]


def unreadable(query, candidates):
    return (open("no-such-weights.bin") for _ in candidates)


def late(q):
    return square.Scorer(q.images, lambda dots: {"wrong": dots[5]})


class Blind(Encoder):
    name = "blind"

    def encode_images(self, images):
        import no_such_library


class Weighted:
    def __init__(self, weight):
        self.weight = weight
"""


@pytest.fixture(autouse=True)
def mine(cli, encoder, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("square.mllms.local.load_local", lambda *_: pytest.fail("it needs no MLLM"))
    Path("mine.py").write_bytes(MINE.replace("\n", "\r\n").encode("utf-8-sig"))
    yield
    sys.modules.pop("mine", None)


@pytest.mark.parametrize("source", ["mine.py", "mine"])
def test_all_three_stages_in_a_run_and_a_search(cli, shapes, encoder, source):
    own = ["--encoder", f"{source}:Encoder", "--fusion", f"{source}:by_text"]
    reranking = ["--method", f"{source}:backwards", "--topk", 3]
    cli("retrieve", "--dataset", shapes, *own)
    assert cli("rerank", *reranking).out.endswith(f"{source}:by_text fusion, {source}:backwards@3\n")
    first, final = (square.Run().rankings(stage)["q0"].ranking[:3] for stage in ("retrieve", "rerank"))
    assert final == first[::-1] and all(name.startswith("blue") for name in final)
    found = cli("search", shapes / "images", "--text", "in blue", "--top", 3, *own, *reranking).out
    assert [Path(line).name for line in found.splitlines()] == final and encoder.embedded() == 0


def test_a_candidate_carries_the_first_pass_and_its_query_the_caption(shapes):
    seen = {}

    def spy(query, candidates):
        seen[query.id] = query, candidates
        return [0] * len(candidates)

    Path("captions.jsonl").write_text('{"id": "q0", "caption": "a blue circle"}')
    run, index = square.Run(shapes), square.Index(shapes / "images")
    run.retrieve(captions="captions.jsonl")
    square.Run().rerank(method=spy, topk=4)
    index.update()
    index.search("red-circle.png", "in blue", caption="a blue circle", rerank=spy, topk=4)
    first, vectors = run.rankings("retrieve")["q0"], run.vectors()
    assert seen["q1"][0].caption is None
    for query, candidates in (seen["q0"], seen.popitem()[1]):
        assert query.caption.caption == "a blue circle"
        for rank, candidate in enumerate(pickle.loads(pickle.dumps(candidates)), 1):
            assert (candidate.id, candidate.rank) == (first.ranking[rank - 1], rank)
            assert candidate.score == pytest.approx(first.scores[rank - 1])
            np.testing.assert_allclose(candidate.vector, vectors[candidate.id], atol=1e-6)
            assert isinstance(candidate, square.Item)
            assert candidate in {square.Item(candidate.id, candidate.path, candidate.view)}


def test_an_order_is_stored_and_one_that_a_release_stored_still_serves(shapes, monkeypatch):
    calls, keys, look_up = [], [], Scored.stored_order

    def counted(query, candidates):
        calls.append(query.caption.caption)
        return range(len(candidates))

    counted.settings = {}
    monkeypatch.setattr(Scored, "stored_order", lambda *given: keys.append(given) or look_up(*given))
    index = square.Index(shapes / "images")
    index.update()

    def search():
        index.search(text="blue", fusion="text", caption="a star", rerank=counted, topk=3)

    search()
    search()
    assert calls == ["a star"]
    reranker, key, asked = keys[0]
    reranker._answers.put(fingerprint(asked), look_up(reranker, key, asked))
    assert look_up(reranker, "a key that a release did not know", asked)


@pytest.mark.parametrize(
    ("words", "line", "kind"),
    [
        (["rerank", "--method", "mine.py:unreadable"], "no-such-weights.bin", "FileNotFoundError"),
        (["retrieve", "--fusion", "mine.py:late"], "dots[5]", "IndexError"),
        (["retrieve", "--encoder", "mine:Blind"], "import no_such_library", "ModuleNotFoundError"),
        (["retrieve", "--fusion", "broken.py:f"], "def f(:", "SyntaxError"),
    ],
)
def test_an_error_shows_the_users_own_traceback(cli, shapes, words, line, kind):
    Path("broken.py").write_text("def f(:\n")
    cli("retrieve", "--dataset", shapes)
    said = cli(*words, fails=f"your code raised {kind}").err
    assert line in said and re.search(r'(mine|broken)\.py", line \d+', said) and str(REPO) not in said


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("mine.py", "as mine.py:NAME"),
        ("absent.py:f", "there is no file absent.py"),
        ("mine.absent:f", "there is no Python module 'mine.absent'"),
        ("mine.py:by_txt", "has no 'by_txt'; it defines by_text, backwards,"),
        ("mine.py:Weighted", "needs arguments"),
        ("mine.py:backwards", "must be callable as mine.py:backwards(evidence)"),
    ],
)
def test_a_wrong_name_gets_one_line(cli, shapes, name, cause):
    assert "Traceback" not in cli("retrieve", "--dataset", shapes, "--fusion", name, fails=cause).err


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        ("None", "numbers, not NoneType"),
        ("q.text[:2]", "numbers, not shape (2,)"),
        ("q.text * np.nan", "returned a number that is not finite"),
        ("square.Scorer(q.images[:, :2])", "must give its Scorer probes of"),
        ("square.Scorer(q.images, lambda dots: {'mean': dots.mean()})", "one score for each picture"),
        ("square.Scorer(q.images, lambda dots: {'nan': dots[0] * np.nan})", "a score that is not finite"),
    ],
)
def test_a_fusions_wrong_result_gets_one_line(cli, shapes, result, cause):
    Path("wrong.py").write_text(f"import numpy as np, square\ndef fuse(q): return {result}")
    cli("retrieve", "--dataset", shapes, "--fusion", "wrong.py:fuse", fails=cause)


def test_a_fusion_may_give_a_row_a_tensor_or_plain_scores(shapes):
    import torch

    index = square.Index(shapes / "images")
    index.update()
    wanted = [hit.id for hit in index.search(text="blue", fusion="text")]
    for fusion in (
        lambda q: q.text[None],
        lambda q: torch.tensor(q.text, requires_grad=True),
        lambda q: square.Scorer([q.text], lambda dots: dots[0]),
    ):
        assert [hit.id for hit in index.search(text="blue", fusion=fusion)] == wanted


def test_an_experiment_takes_another_encoder_and_keeps_prints_out_of_its_table(cli, shapes, encoder):
    Path("plans").mkdir()
    Path("plans/noisy.py").write_text("print('loading')\ndef fuse(q): return print('debug') or q.text")
    Path("plans/plan.toml").write_text('datasets = "../shapes"\nfusions = "noisy.py:fuse"')
    said = cli("experiment", "plans/plan.toml", "--encoder", "mine.py:Encoder", "--format", "latex")
    assert said.out.startswith(r"\begin{tabular}") and "loading" in said.err and "debug" in said.err
    assert encoder.embedded() == 0


def test_open_clips_names_are_no_modules():
    Path("RN50").mkdir()
    names = ["RN50:openai", "ViT-B-32:laion2b_s34b_b79k", "hf-hub:timm/ViT-B-16-SigLIP2", r"C:\models\siglip"]
    assert list(map(load_encoder, names)) == names


@pytest.mark.parametrize("source", ["mine.py", "mine"])
def test_no_record_and_no_setting_imports_code(cli, shapes, cache, mllm, source):
    def plant(path, old, new):
        path.write_text(path.read_text().replace(json.dumps(old), json.dumps(new)))

    cli("index", shapes / "images", "--encoder", "plain")
    cli("retrieve", "--dataset", shapes, "--encoder", "plain")
    cli("rerank", "--method", "grid", "--topk", 3, "--max-calls", 0, fails="")
    record = Path("runs/shapes-001/run.json")
    plant(record, "grid", f"{source}:backwards")
    cli("rerank", fails="unknown method")
    for path in (record, *cache.glob("folders/*.json")):
        plant(path, "plain", f"{source}:Encoder")
    cli("retrieve")
    cli("search", shapes / "images", "--text", "blue")
    assert square.encoders.load_encoder(f"{source}:Encoder", "fast", cache).images == 24
    assert not Path("imported").exists()


def test_the_docs_experiment_gives_one_table(cli, shapes):
    section = (REPO / "docs/methods.md").read_text()
    (code, *_), (design,) = (re.findall(f"```{kind}\n(.*?)```", section, re.S) for kind in ("python", "toml"))
    Path("plans").mkdir()
    Path("plans/mine.py").write_text(code)
    Path("plans/paper.toml").write_text(re.sub("datasets = .*", 'datasets = "../shapes"', design))
    captions = [{"id": f"q{n}", "caption": "a blue thing"} for n in range(4)]
    (shapes / "captions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in captions))
    assert "shapes: 6 first passes" in cli("experiment", "plans/paper.toml", "--dry-run").out
    rows = list(csv.DictReader(io.StringIO(cli("experiment", "plans/paper.toml", "--format", "csv").out)))
    assert list(rows[0]) == ["method", "shapes R@50", "shapes nDCG@10"]
    assert [row["method"] for row in rows[-2:]] == ["Ours", "Ours, mine.py:consensus@20"] and len(rows) == 7
