"""Every way of asking takes the same fields, gives the same results, and names the same mistakes."""

import json
import logging
import threading
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from browser import serving
from fakes import ColourEncoder, FakeMLLM, OwnEncoder, colour_answer, completion, parts_of
from footage import plain, write_video
from PIL import Image

import square
from square.mllms.base import Answer
from square.pictures.drawing import SHAPES, draw_shape
from square.query import FIELDS
from square.web.service import Service

pytestmark = pytest.mark.usefixtures("cli", "encoder")

BLUE_STAR = {"reference": "red-star.png", "text": "in blue"}
# For each field, a query to which it makes a difference, and its value.
TABLE = {
    "reference": ({"text": "in blue"}, ["red-star.png", "green-star.png"]),
    "text": ({"reference": "red-star.png"}, "in  blue"),
    "product": ({"text": "in blue"}, "P1"),
    "box": ({"reference": "pair.png"}, [0, 0, 0.5, 1]),
    "task": (BLUE_STAR, "person"),
    "exclude": (BLUE_STAR, ["blue-star.png", "gone.png"]),
    "avoid": (BLUE_STAR, ["green"]),
    "keep": (BLUE_STAR, 0.9),
    "like": (BLUE_STAR, ["green-circle.png"]),
    "unlike": (BLUE_STAR, ["blue-circle.png"]),
    "borrow": ({"reference": "red-star.png"}, {"colour": "green-circle.png"}),
    "caption": (BLUE_STAR, "a purple thing"),
    "under": (BLUE_STAR, "small"),
    "where": (BLUE_STAR, "width < 200"),
    "group_by": (BLUE_STAR, "folder"),
    "distinct": (BLUE_STAR, True),
    "strict": ({"text": "a large blue thing on white"}, True),
}
TOP = 40


@pytest.fixture
def index(shapes, encoder, monkeypatch):
    """The shapes, with smaller copies of some, a picture of two, and a catalogue."""
    monkeypatch.setattr(ColourEncoder, "calibration", (30.0, -20.0), raising=False)
    images = shapes / "images"
    (images / "small").mkdir()
    for colour, shape in product(("blue", "green"), SHAPES[:2]):
        draw_shape(shape, colour).resize((160, 160)).save(images / "small" / f"{colour}-{shape}.png")
    pair = Image.new("RGB", (448, 448), "white")
    pair.paste(draw_shape("star", "yellow"), (0, 100))
    pair.paste(draw_shape("square", "purple"), (224, 100))
    pair.save(images / "pair.png")
    Path("shop.csv").write_text("sku,image\nP1,red-star.png;blue-star.png\n")
    index = square.Index(images)
    index.update(metadata="shop.csv")
    return index


def write_lines(path, records):
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def scored(results):
    return [(result["id"], pytest.approx(result["score"], abs=1e-4)) for result in results]


def in_python(index, query):
    return [(hit.id, hit.score) for hit in index.search(**query, top=TOP)]


def in_a_python_batch(index, query):
    (hits,) = index.search_many([query], top=TOP)
    return scored(map(vars, hits))


def as_flags(cli, index, query):
    words = []
    for name, value in query.items():
        flag = "--exclude-id" if name == "exclude" else f"--{name.replace('_', '-')}"
        if name == "box":
            value = ",".join(map(str, value))
        elif name == "borrow":
            value = [f"{respect}={picture}" for respect, picture in value.items()]
        for entry in value if isinstance(value, list) else [value]:
            words += [flag] if entry is True else [flag, entry]
    lines = map(json.loads, cli("search", index.folder, *words, "--top", TOP, "--json").out.splitlines())
    return scored(line | {"id": Path(line["path"]).relative_to(index.folder).as_posix()} for line in lines)


def in_a_file(cli, index, query):
    printed = cli("search", index.folder, "--queries", write_lines("q.jsonl", [query]), "--top", TOP).out
    return scored(json.loads(printed)["results"])


def in_a_run(index, query):
    write_lines(index.folder.parent / "queries.jsonl", [{"id": "q", **query}])
    run = square.Run(index.folder.parent)
    run.retrieve(precision="fast")
    first = run.rankings()["q"]
    return scored(
        {"id": name, "score": score} for name, score in zip(first.ranking, first.scores, strict=True)
    )


def assert_all_ways_agree(cli, index, api, name, base, value):
    query = base | {name: value}
    expected = in_python(index, query)
    assert expected and expected != in_python(index, base), f"{name} makes no difference"
    batch = api.post("/api/search/batch", json={"queries": [query], "top": TOP}).json()
    ways = {
        "search_many": in_a_python_batch(index, query),
        "flags": as_flags(cli, index, query),
        "--queries": in_a_file(cli, index, query),
        "/api/search": scored(api.post("/api/search", json=query | {"top": TOP}).json()["results"]),
        "/api/search/batch": scored(batch["answers"][0]["results"]),
    }
    if name != "product":  # A data set has no catalogue.
        ways["run"] = in_a_run(index, query)
    for way, results in ways.items():
        assert results == expected, f"{name} through {way}"


def test_the_table_has_every_declared_field():
    assert TABLE.keys() | {"at"} == FIELDS.keys()


def test_every_way_of_asking_gives_the_same_results(cli, index):
    with serving(Service(index, update=False)) as api:
        for name, (base, value) in TABLE.items():
            assert_all_ways_agree(cli, index, api, name, base, value)


def test_every_way_of_asking_takes_a_second_of_a_video(cli, shapes):
    write_video(shapes / "images/clip.mp4", [plain("red"), plain("blue")])
    index = square.Index(shapes / "images", videos=True)
    index.update()
    # A data set's gallery holds no videos, so the folder's is left out too.
    base = {"reference": "clip.mp4", "at": 0, "exclude": "clip.mp4"}
    with serving(Service(index, update=False)) as api:
        assert_all_ways_agree(cli, index, api, "at", base, "0:01")


def test_a_batch_of_unlike_queries_equals_each_alone(index):
    queries = [base | {name: value} for name, (base, value) in TABLE.items()]
    for query, hits in zip(queries, index.search_many(queries, top=TOP), strict=True):
        assert scored(map(vars, hits)) == in_python(index, query)


def test_every_way_of_asking_names_an_unknown_field(cli, index):
    query = BLUE_STAR | {"colour": "blue"}
    with pytest.raises(square.SquareError, match="colour"):
        index.search(**query)
    assert "colour" in str(*index.search_many([query]))
    cli("search", index.folder, "--queries", write_lines("q.jsonl", [query]), fails="colour")
    with serving(Service(index, update=False)) as api:
        assert "colour" in api.post("/api/search", json=query).json()["error"]
        assert (
            "colour" in api.post("/api/search/batch", json={"queries": [query]}).json()["answers"][0]["error"]
        )
    write_lines(index.folder.parent / "queries.jsonl", [query | {"id": "q", "product": "P1"}])
    assert "does not use 'colour', 'product'" in cli("retrieve", "--dataset", index.folder.parent).err


@pytest.mark.parametrize("field", ["distinct", "strict", "where"])
def test_a_run_reranks_as_a_search_does(index, field):
    base, value = TABLE[field]
    write_lines(index.folder.parent / "queries.jsonl", [base | {"id": "q", "targets": "green-star.png"}])
    run = square.Run(index.folder.parent)
    run.retrieve(precision="fast", **{field: value})
    run.rerank(FakeMLLM(), topk=9, method="grid")
    assistant = square.Assistant(FakeMLLM(), captions=False, topk=9, method="grid")
    found = [hit.id for hit in index.search(**base, **{field: value}, top=TOP, assistant=assistant)]
    final = run.rankings("rerank")["q"]
    assert final.ranking == found
    assert final.target_ranks == {name: found.index(name) + 1 for name in found if name == "green-star.png"}
    assert f"{field}=" in run.evaluate()["rerank"].method


def test_a_folder_of_persons_is_embedded_as_a_run_embeds_it(cli, shapes, encoder):
    for path in (shapes / "images").iterdir():
        Image.open(path).resize((100, 224)).save(path)
    index = square.Index(shapes / "images")
    index.update()
    assert "--task person" in cli("search", index.folder, "--text", "blue", "--task", "person").err
    expected = in_a_run(index, BLUE_STAR | {"task": "person"})
    assert in_python(index, BLUE_STAR | {"task": "person"}) != expected

    embedded = encoder.embedded()
    cli("index", index.folder, "--task", "person")
    remembering = square.Index(index.folder)
    assert in_python(remembering, BLUE_STAR) == expected
    assert remembering.search((index.folder / "red-star.png").read_bytes(), "in blue")[0].id == expected[0][0]
    assert "red-star.png" not in [
        hit.id for hit in remembering.search(index.folder / "red-star.png", top=TOP)
    ]
    cli("index", index.folder, "--task", "general")
    assert square.Index(index.folder).search(**BLUE_STAR).outcome.query.task == "general"
    assert encoder.embedded() == embedded


def refusing_green(evidence):
    return evidence.image * (np.nan if "green" in evidence.query.text else 1)


def miscounting_green(query, candidates):
    return [] if "green" in query.text else range(len(candidates))


class FailingOnGreen(OwnEncoder):
    def encode_texts(self, texts):
        return np.array(super().encode_texts(texts)) * (np.nan if "in green" in texts else 1)


@pytest.mark.parametrize(
    ("bad", "options", "cause"),
    [
        ({"referense": "red-star.png"}, {}, "did you mean 'reference'"),
        ({"reference": "gone.png"}, {}, "no picture in the folder"),
        ({"reference": "~nobody-here.png"}, {}, "no picture in the folder"),
        ({"reference": "x" * 300}, {}, "no picture in the folder"),
        ({"reference": "a\0.png"}, {}, "no picture in the folder"),
        ({"text": "blue", "like": "broken.png"}, {}, "cannot read image"),
        ({"text": "blue", "where": "cost < 5"}, {}, "cost"),
        ({"text": "blue", "borrow": {"smell": "red-star.png"}}, {}, "cannot borrow 'smell'"),
        ({"text": "blue", "strict": "perhaps"}, {}, "true or false"),
        ({"reference": "red-star.png", "keep": 0.9}, {"fusion": "sum"}, "sum fusion has no"),
        ({"reference": "red-star.png", "text": "in green"}, {"fusion": refusing_green}, "finite"),
        ({"text": "in green"}, {"rerank": miscounting_green}, "one number for each"),
        ({"text": "in green"}, {"fusion": "sum", "encoder": FailingOnGreen()}, "encode_texts"),
        ("red-star.png", {}, "a query is an object"),
    ],
)
def test_one_querys_mistake_is_its_own(shapes, bad, options, cause):
    Path("broken.png").write_text("no picture")
    options = dict(options)
    index = square.Index(shapes / "images", encoder=options.pop("encoder", None))
    index.update()
    before, error, after = index.search_many([BLUE_STAR, bad, BLUE_STAR], **options)
    assert before == after == index.search(**BLUE_STAR, **options) != []
    assert isinstance(error, square.SquareError) and cause in str(error)


def test_a_run_keeps_the_other_rows_and_reports_no_scores(shapes):
    run = square.Run(shapes)
    with pytest.raises(square.SquareError, match=r"1 query failed, first q1: .*finite"):
        run.retrieve(fusion=refusing_green)
    assert run.status("retrieve") == "unfinished"
    assert list(run.state.rankings("retrieve")) == ["q0", "q2", "q3"]


@pytest.mark.parametrize("flags", [["--where", "price < 5"], ["--where", "width <"], ["--group-by", "size"]])
def test_a_wrong_filter_starts_no_run(cli, shapes, flags):
    cli("retrieve", "--dataset", shapes, *flags, fails="")
    assert not list(Path("runs").glob("*/"))


def test_a_batch_goes_on_however_many_calls_fail(index):
    assistant = square.Assistant(FakeMLLM(lambda parts: Answer(error="it is down")))
    answers = list(index.search_many([{"text": f"blue {n}"} for n in range(15)], assistant=assistant))
    assert [hits.outcome.notes for hits in answers] == [["Searching without a caption: it is down"]] * 15


@pytest.mark.parametrize("options", [{}, {"captions": False, "topk": 3, "method": "grid"}])
def test_a_batch_has_several_calls_under_way(index, server, options):
    both_arrived = threading.Barrier(2, timeout=30)

    def answer(body):
        both_arrived.wait()
        return 200, completion(colour_answer(parts_of(body)))

    server.script = answer
    assistant = square.Assistant(square.Server("model", server.url, retries=0), **options)
    answers = index.search_many([{"text": "blue"}, {"text": "green"}], assistant=assistant)
    assert [hits.outcome.notes for hits in answers] == [[], []] and len(server.bodies) == 2


def test_a_batch_keeps_its_queries_ids(shapes):
    names = sorted(path.name for path in (shapes / "images").iterdir())
    rows = np.eye(len(names))
    np.savez("given.npz", ids=names, rows=rows, query_ids=["1", "0"], query_rows=rows[:2])
    index = square.Index(shapes / "images", encoder="given.npz")
    index.update()
    first, unknown, second = index.search_many([{"id": key, "text": "x"} for key in (1, "7", "0")])
    assert [first[0].id, second[0].id] == names[:2] and "no vector for the query '7'" in str(unknown)


def test_topk_reranks_with_an_assistant_and_is_named_without(index, caplog, monkeypatch):
    assistant = square.Assistant(FakeMLLM(), captions=False, method="grid")
    assert not index.search(**BLUE_STAR, assistant=assistant).outcome.grids
    assert index.search(**BLUE_STAR, assistant=assistant, topk=5).outcome.judged
    monkeypatch.setattr(logging.getLogger("square"), "propagate", True)
    index.search(**BLUE_STAR, topk=5)
    assert "topk has no effect" in caplog.text


class Counting:
    settings = {"version": 1}  # noqa: RUF012
    calls = 0

    def __call__(self, query, candidates):
        self.calls += 1
        return [0] * len(candidates)


def test_a_rerankers_cache_tells_apart_all_that_it_can_see(index):
    """These leave the two candidates as they are, so only the query itself differs."""
    for name, colour in (("a.png", "red"), ("b.png", "green")):
        draw_shape("star", colour).rotate(5).save(name)
    reranker = Counting()
    base = {"text": "blue", "where": "folder = 'small'", "rerank": reranker, "topk": 2}
    changes = [{}, {"task": "fashion"}, {"caption": "blue"}, {"strict": True}, {"exclude": "red-star.png"}]
    changes += [{field: name} for field in ("like", "unlike") for name in ("a.png", "b.png")]
    for change in changes * 2:
        index.search(**base, **change)
    assert reranker.calls == len(changes)


@pytest.mark.parametrize("name", ["like", "unlike", "borrow", "caption", "where", "distinct"])
def test_a_changed_field_makes_a_run_stale(index, name):
    base, value = TABLE[name]
    in_a_run(index, base)
    write_lines(index.folder.parent / "queries.jsonl", [{"id": "q", **base, name: value}])
    assert square.Run().status("retrieve") == "stale"


def test_a_querys_own_caption_costs_no_call(shapes):
    write_lines(shapes / "queries.jsonl", [BLUE_STAR | {"id": 1, "caption": "mine"}, BLUE_STAR | {"id": 2}])
    run, model = square.Run(shapes), FakeMLLM()
    run.caption(model)
    assert [written.caption for written in run.captions().values()] == ["mine", "a blue thing"]
    assert len(model.requests) == 1


def test_strict_says_when_it_had_nothing_to_go_by(cli, index, shapes):
    done = cli("search", index.folder, "--image", "red-star.png", "--strict")
    assert "nothing to go by" in done.err and len(done.out.splitlines()) == 10
    write_lines(shapes / "queries.jsonl", [{"id": "q", "reference": "red-star.png"}])
    assert "nothing to go by in 1 query" in cli("retrieve", "--dataset", shapes, "--strict").err


def test_a_sweep_scores_what_retrieve_would(index, shapes):
    line = {"id": "q", "text": "blue or green", "targets": "green-circle.png"}
    scores = []
    for marks in ({"like": "blue-star.png"}, {"like": "green-star.png"}):
        write_lines(shapes / "queries.jsonl", [line | marks])
        run = square.Run(shapes)
        run.retrieve(fusion="sqaf", alpha=0.5)
        ((_, _, swept),) = run.sweep([0.5], [0])
        assert swept.overall == run.evaluate()["retrieve"].scores.overall
        scores.append(swept.overall)
    assert scores[0] != scores[1]


def test_a_caption_outlives_a_change_that_it_does_not_depend_on(shapes):
    write_lines(shapes / "queries.jsonl", [BLUE_STAR | {"id": "q"}])
    run = square.Run(shapes)
    run.caption(FakeMLLM())
    write_lines(run.path / "captions.jsonl", [{"id": "q", "caption": "mine"}])
    for change, caption in (({"distinct": True}, "mine"), ({"caption": "given"}, "given")):
        write_lines(shapes / "queries.jsonl", [BLUE_STAR | {"id": "q"} | change])
        run = square.Run(shapes)
        run.caption(FakeMLLM())
        assert run.captions()["q"].caption == caption


def test_a_data_sets_line_is_read_as_a_batchs_is(cli, index, shapes):
    line = {"reference": None, "image": "red-star.png", "text": "in blue"}
    assert in_a_run(index, line | {"tags": ["mine"]}) == in_python(index, BLUE_STAR)
    write_lines(shapes / "queries.jsonl", [line | {"id": 1, "like": "pair.png", "targets": "pair.png"}])
    assert "leaves out its target pair.png" in cli("retrieve", "--dataset", shapes).err


def test_a_caption_with_no_text_is_judged(index):
    hits = index.search("red-star.png", caption="a large blue thing on white", strict=True, top=TOP)
    assert hits and all("blue" in hit.id for hit in hits)
