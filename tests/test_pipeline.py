"""Every way in reaches the same pipeline, and takes the same stages."""

import json
from pathlib import Path

import pytest
from browser import serving
from fakes import FakeMLLM
from PIL import Image

import square
from square.web.service import Service

pytestmark = pytest.mark.usefixtures("cli", "encoder", "mllm")


@pytest.fixture
def index(shapes, encoder):
    index = square.Index(shapes / "images")
    index.update()
    return index


def ids(hits):
    return [hit.id for hit in hits]


def test_a_folder_the_command_the_server_and_a_run_rank_alike(cli, shapes, index):
    run = square.Run(shapes)
    run.caption(FakeMLLM())
    run.retrieve(precision="fast", avoid="green")
    run.rerank(topk=9, method="grid")
    first, final = run.rankings("retrieve")["q0"], run.rankings("rerank")["q0"].ranking
    assert final != first.ranking

    reference = shapes / "images/red-circle.png"
    assistant = square.Assistant(FakeMLLM(), topk=9, method="grid")
    hits = index.search(reference, "in blue", avoid="green", top=50, assistant=assistant)
    assert (ids(hits), hits.outcome.first.ranking) == (final, first.ranking)
    assert hits.outcome.first.scores == pytest.approx(first.scores, abs=1e-5)

    query = ["--image", reference, "--text", "in blue", "--avoid", "green", "--top", 50]
    printed = cli("search", index.folder, *query, "--mllm", "fake", "--topk", 9, "--method", "grid").out
    assert [Path(line).name for line in printed.splitlines()] == final

    embedder = index.embedder
    with serving(Service(index, assistant=assistant)) as api:
        body = {"images": [reference.name], "text": "in blue", "avoid": ["green"], "top": 50}
        body["caption"] = api.post("/api/caption", json=body).json()["caption"]
        for route, expected in (("search", first.ranking), ("rerank", final)):
            assert [one["id"] for one in api.post(f"/api/{route}", json=body).json()["results"]] == expected
    assert index.embedder is embedder


def test_a_reference_is_a_path_a_picture_bytes_or_a_hit(index):
    path = index.folder / "red-star.png"
    expected = index.search(path, "in blue", top=50)
    hit = next(hit for hit in index.search(text="red") if hit.id == path.name)
    with Image.open(path) as opened:
        for given in (str(path), opened, opened.convert("RGBA"), path.read_bytes(), hit, [hit]):
            assert index.search(given, "in blue", top=50) == expected
        assert path.name in ids(index.search(opened.rotate(2), top=50))
    for wrong, cause in ((b"junk", "not an image"), (7, "not int")):
        with pytest.raises(square.SquareError, match=cause):
            index.search(wrong)


def test_a_notebook_shows_pictures_and_names_stay_text(index):
    (index.folder / "blue-star.png").rename(index.folder / "<b>.png")
    index.update()
    html = index.search(text="blue", top=4)._repr_html_()
    assert html.count('<img src="data:image/jpeg;base64,') == 4
    assert "&lt;b&gt;.png" in html and "<b>" not in html


def test_a_search_takes_a_reranker_without_an_mllm(index):
    def stars_first(query, candidates):
        return ["star" in item.path.name for item in candidates]

    plain = ids(index.search(text="blue", top=8))
    found = ids(index.search(text="blue", top=8, rerank=stars_first, topk=4))
    assert found == ["blue-star.png", *(name for name in plain if name != "blue-star.png")] != plain


@pytest.mark.parametrize("top", [0, -1])
def test_a_wrong_top_asks_no_mllm(index, top):
    model = FakeMLLM()
    with pytest.raises(square.SquareError, match="at least 1"):
        index.search(text="blue", top=top, assistant=square.Assistant(model, topk=5))
    assert not model.requests


def test_one_thing_to_avoid_is_not_its_letters(shapes):
    run = square.Run(shapes)
    run.retrieve(avoid="stripes")
    assert json.loads((run.path / "run.json").read_text())["stages"]["retrieve"]["settings"]["avoid"] == [
        "stripes"
    ]
    assert square.Query("q", text="a shirt", avoid="stripes").avoid == ("stripes",)


def test_a_run_elsewhere_leaves_the_working_folder_alone(shapes, tmp_path):
    square.Run(shapes, folder=tmp_path / "elsewhere").retrieve()
    assert not Path("runs").exists()


def test_python_resumes_with_a_stages_own_settings(shapes, mllm):
    run = square.Run(shapes)
    run.retrieve()
    with pytest.raises(square.SquareError, match="cap"):
        run.rerank("a/model", topk=5, method="grid", max_calls=2)
    again = square.Run(shapes)
    again.rerank()
    assert again.path == run.path and len(mllm.requests) == 4
    assert again.evaluate()["rerank"].method == "default fusion, grid@5"
