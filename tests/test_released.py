"""What each release offered, and what it stored, still works. Its code comes from git."""

import ast
import importlib
import inspect
import json
import os
import re
import subprocess
import sys
import tarfile
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
from fakes import answer_batch
from photos import write_dng

import square
from square._compat.tables import ADAPTED, MOVED, RETIRED

REPO = Path(__file__).parents[1]
RELEASES = ("3213282", "a9563f5")

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture(scope="module", params=RELEASES)
def released(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    archive = ["git", "archive", "--output", folder / "all.tar", request.param]
    if subprocess.run(archive, cwd=REPO, capture_output=True).returncode:
        pytest.skip(f"needs commit {request.param} in the git history")
    with tarfile.open(folder / "all.tar") as files:
        files.extractall(folder, filter="data")
    return folder


def definitions(node):
    kinds = (ast.FunctionDef, ast.ClassDef)
    return [one for one in node.body if isinstance(one, kinds) and not re.match("_(?!_init)", one.name)]


def lost(owner, node):
    """The released functions, classes, methods and arguments under `node` that `owner` lacks."""
    for old in definitions(node):
        if not hasattr(owner, old.name):
            yield old.name
        elif isinstance(old, ast.ClassDef):
            new = getattr(owner, old.name)
            yield from (f"{old.name}.{name}" for name in (*lost(new, old), *lost_fields(new, old)))
        elif "command" in map(ast.unparse, old.decorator_list):
            continue  # Its arguments are its flags, which have a test of their own.
        elif inspect.isfunction(new := getattr(owner, old.name)):
            taken = inspect.signature(new).parameters
            names = [one.arg for one in (*old.args.args, *old.args.kwonlyargs)]
            yield from (f"{old.name}({name})" for name in names if name not in (*taken, "self", "cls"))


def lost_fields(owner, node):
    """Those of a released dataclass that can no longer be given."""
    if not any("dataclass" in ast.unparse(one) for one in node.decorator_list):
        return []
    fields = [one for one in node.body if isinstance(one, ast.AnnAssign)]
    names = [one.target.id for one in fields if "ClassVar" not in ast.unparse(one.annotation)]
    return [name for name in names if name not in inspect.signature(owner).parameters]


def test_every_module_function_class_and_argument(released):
    missing = []
    for path in sorted((released / "square").rglob("*.py")):
        name = ".".join(path.relative_to(released).with_suffix("").parts).removesuffix(".__init__")
        if name != "square.__main__":
            found = lost(importlib.import_module(name), ast.parse(path.read_text()))
            missing += [f"{name}:{one}" for one in found]
    assert missing == []


def test_setting_a_name_under_its_old_path_reaches_the_code(monkeypatch):
    from square import images
    from square.pictures import images as moved

    monkeypatch.setattr(images, "MAX_PIXELS", 5)
    assert moved.MAX_PIXELS == 5
    with pytest.raises(ImportError):
        from square.images import nothing  # noqa: F401


@pytest.mark.parametrize("old", [*MOVED, *RETIRED])
def test_an_old_name_warns_and_names_its_successor(old):
    module, _, path = old.partition(":")
    if not path:
        sys.modules.pop(f"square.{module}", None)
    with pytest.warns(DeprecationWarning, match=rf"square\.{old.replace(':', '.')} is deprecated; use \w"):
        reduce(getattr, filter(None, path.split(".")), importlib.import_module(f"square.{module}"))


def test_every_adapter_wraps_something():
    for name in ADAPTED:
        module, _, path = name.partition(":")
        assert reduce(getattr, path.split("."), importlib.import_module(f"square.{module}")).__wrapped__


def test_the_five_facts_keep_their_shape(tmp_path):
    from square.catalogue.selection import Selection
    from square.folder import facts
    from square.pictures import raw

    write_dng(path := tmp_path / "a.dng", orientation=6)
    taken, camera, _, width, height = row = facts.read_facts(path)
    assert (str(taken), camera, width, height) == ("2021-05-06T07:08:09", b"Acme R1", 120, 160)
    table = np.concatenate([np.array([row], facts.DTYPE), facts.unread(1)])
    assert [facts.as_dict(each).get("camera") for each in table] == ["Acme R1", None]
    assert Selection(["a.dng"], table[:1], None).mask("year(taken) = 2021").all()
    with path.open("rb") as file:
        size, exif = raw.header(file)
    assert size == (160, 120) and exif[274] == 6


def test_every_flag(released):
    def flags(repo):
        _, *sections = (repo / "docs/cli.md").read_text().split("## square ")
        lines = [
            (text.split()[0], line)
            for text in sections
            for line in re.findall(r"^  (-.*?)(?:  |$)", text, re.M)
        ]
        return {(command, flag) for command, line in lines for flag in re.findall(r"--[a-z-]+", line)}

    assert len(flags(released)) > 100 and flags(released) <= flags(REPO)


WRITER = """
import json, sys
import fakes, square, square.encoders, square.mllms.local
from square.cli import main

assert square.__file__.startswith(sys.argv[1])
precisions = {"exact": "fp32", "fast": "int8"}
square.encoders.load_encoder = lambda name, precision, cache: fakes.ColourEncoder(
    name.partition("@")[0], precisions.get(precision, precision)
)
square.mllms.local.load_local = lambda name, cache: fakes.FakeMLLM(name=name)
for words in json.loads(sys.argv[2]):
    try:
        main(words)
    except SystemExit as stop:
        assert not stop.code, words
"""
CAPTION = ["caption", "--dataset", "shapes", "--mllm", "a/model"]
RERANK = ["rerank", "--topk", "9"]
SEARCH = ["search", "shapes/images", "--image", "shapes/images/red-star.png", "--text", "in green", "--json"]
SEARCH += ["--where", "price < 30", "--fusion", "sqaf", "--mllm", "a/model", "--topk", "5"]
EXPORTS = [
    ["caption", "--dataset", "shapes", "--run", "sent", "--mllm", "big", "--export-batch", "caption.jsonl"],
    ["retrieve", "--fusion", "sum", "--no-captions"],
    [*RERANK, "--export-batch", "rerank.jsonl"],
]


def test_what_it_stored_opens_and_nothing_is_paid_for_again(released, cli, shapes, encoder, mllm):
    names = sorted(path.name for path in (shapes / "images").iterdir())
    # Today's reader would hide these drafts, so the same results show that the stored copy is used.
    rows = "".join(f"p{n},{name},{2 * n},{'draft' if n % 2 else 'active'}\n" for n, name in enumerate(names))
    Path("shop.csv").write_text(f"Handle,Image Src,price,Status\n{rows}")
    commands = [["index", "shapes/images", "--metadata", "shop.csv"], CAPTION, ["retrieve"], RERANK, SEARCH]
    path = os.pathsep.join([str(released), str(released / "tests")])
    printed = subprocess.check_output(
        [sys.executable, "-c", WRITER, released, json.dumps(EXPORTS + commands)],
        env={**os.environ, "PYTHONPATH": path},
        text=True,
    )
    metrics = Path("runs/shapes-001/metrics.json").read_text()

    cli("index", "shapes/images")
    added = dict.fromkeys(["fits", "box", "time", "until"])
    before = [added | json.loads(line) for line in printed.splitlines() if line.startswith("{")]
    now = list(map(json.loads, cli(*SEARCH).out.splitlines()))
    assert all(hit.pop("photo") for hit in now) and now == before
    for words in (CAPTION, RERANK, ["evaluate"], ["report"], ["export", "--format", "trec"]):
        assert "runs/shapes-001" in cli(*words).err
    assert Path("runs/shapes-001/metrics.json").read_text() == metrics
    assert [path.name for path in Path("runs").glob("shapes*")] == ["shapes-001"]
    # A new run finds the answers and the vectors too.
    cli(*CAPTION, "--run", "new")
    cli("retrieve")
    assert square.Run().captions()["q0"].caption == "a blue thing"
    # The batches that it sent off come back after the upgrade.
    for stage, result in [("caption", "4 captions"), ("rerank", "grid@9; 0 queries without")]:
        answer_batch(f"{stage}.jsonl", "output.jsonl")
        assert result in cli(stage, "--run", "sent", "--import-batch", "output.jsonl").out
    assert (mllm.requests, encoder.embedded()) == ([], 0)

    assert any(hit["columns"]["Status"] == "draft" for hit in before)
    Path("shop.csv").write_text(f"Handle,Image Src,price,Status\n{rows}\n")
    assert "draft" not in cli(*SEARCH).out


# It is written against a9563f5, and prints what it gets. The sum's scores are the same in every release.
PROGRAM = """
import json, sys
import fakes, square
from PIL import Image
from square import pipeline
from square.folder.requests import Request, checked, request_of
from square.index import make_query
from square.runs.retrieving import PartCollection, part_gallery, rank_queries
from square.searching import Stages
from square.sqaf.linear import Sum
from square.web import schemas
from square.web.service import Service

class Reversing:
    settings, calls = {"version": 1}, 0

    def __call__(self, query, candidates):
        self.calls += 1
        return range(len(candidates))

encoder, model, reranker = fakes.OwnEncoder(), fakes.FakeMLLM(), Reversing()
assistant = square.Assistant(model, topk=5, method="grid")
index = square.Index("shapes/images", encoder=encoder, exclude=["black-*"])
index.update()
star, wide = "shapes/images/red-star.png", index.collection(where="width > 9")
query = make_query(star, "in blue")
first = index.rank(query, fusion="sum")
run = square.Run("shapes", folder="runs/mine")
plan = run.plan_caption(model)
waiting = plan.count()
plan.execute()
run.retrieve(encoder=encoder, fusion="sqaf")
run.rerank(method=reranker, topk=4)
(part,) = run.dataset.parts
gallery = part_gallery(part, run.embedder())
request = request_of(checked({"image": "red-star.png", "text": "green"}), wide, lambda name, whole: None)
of_product = Request(text="green", product="p", exclude="q").query(wide, lambda name, whole: [ord(name) % 9])
hits = [
    first,
    assistant.rerank(query, assistant.caption(query), first),
    index.search(Image.open(star).rotate(9), "in blue", fusion="sum", rerank=reranker, topk=4),
    next(Stages(3, "sum").search([index.query(Request(star, "green", exclude="green-star.png"))], wide)),
    next(Stages(3, "sum").search([request.query(wide, lambda name, whole: None)], wide)),
    next(Stages(3, "sum").search([of_product], wide)),
    Service(index, "sum").search(schemas.Search(images=["red-star.png"], text="blue")).results,
]
ranked = rank_queries(part.queries, {}, run.dataset.labels, Sum(), run.embedder(), gallery)
passes = pipeline.first_pass(part.queries, {}, Sum(), PartCollection(run.embedder(), gallery), 3)
results = {
    "hits": [[hit.id for hit in found] for found in hits],
    "outcome": pipeline.search(query, wide, 4, Sum(), distinct=True).order,
    "ranks": [ranking.target_ranks for ranking in ranked],
    "passes": [found.ranking.ranking for found in passes],
    "run": [run.rankings()["q0"].ranking, run.evaluate()["rerank"].scores.overall, run.status("rerank")],
    "index": [index.exclude, index.settings.get("exclude"), index.manifest_path.name],
}
paid = [waiting, encoder.inner.images, len(model.requests), reranker.calls]
print(json.dumps([square.__file__, results, paid]))
"""


@pytest.mark.parametrize("released", ["a9563f5"], indirect=True)
def test_its_program_gives_the_same_results_from_what_it_stored(released, cli, shapes):
    def run_with(source):
        path = os.pathsep.join([str(source), str(released / "tests")])
        printed = subprocess.check_output(
            [sys.executable, "-c", PROGRAM], env={**os.environ, "PYTHONPATH": path}
        )
        used, results, paid = json.loads(printed)
        assert used.startswith(str(source))
        return results, paid

    then, paid_then = run_with(released)
    now, paid_now = run_with(REPO)
    assert now == then
    assert all(paid_then) and paid_now == [0, 0, 0, 0]
