import re
import runpy
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from PIL import Image

import square
from square.ebr.stage import RERANKERS
from square.query import FIELDS

REPO = Path(__file__).parents[1]
PAGES = [REPO / "README.md", *sorted(REPO.glob("docs/*.md"))]


def test_the_command_reference_is_current():
    reference = runpy.run_path(str(REPO / "docs" / "make_cli.py"))["reference"]()
    assert (REPO / "docs" / "cli.md").read_text() == reference, "run `make reference`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_docs_name_only_real_pages_and_flags(page):
    text, reference = page.read_text(), (REPO / "docs" / "cli.md").read_text()
    for link in re.findall(r"\]\((?!http|#)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    for command, words in re.findall(r"^square (\w+) (.*)", text.replace("\\\n", " "), re.MULTILINE):
        section = reference.partition(f"## square {command}\n")[2].partition("\n## ")[0]
        assert section and all(flag in section for flag in re.findall(r"--[a-z-]+", words.partition("#")[0]))


def test_the_readmes_example_runs(cli, encoder, shapes):
    (example,) = re.findall(r"```python\n(.*?)```", PAGES[0].read_text(), re.DOTALL)
    from square.cli.demo import draw_gallery

    draw_gallery(Path("square-demo/gallery"))
    found = {}
    exec(example, found)
    assert found["hit"].path.is_file()


def examples(page):
    return re.findall(r"```python\n(.*?)```", (REPO / "docs" / page).read_text(), re.DOTALL)


def test_the_python_pages_examples_run(cli, encoder, shapes, server):
    shutil.copytree(shapes, "my-set")
    shutil.copytree(shapes / "images", "photos")
    Image.open("photos/red-star.png").save("dress.jpg")
    found = {}
    for example in examples("python.md"):
        exec(example.replace("http://localhost:8080/v1", server.url), found)
    assert found["run"].models("retrieve")["encoder"].endswith("mine.npz") and len(found["hits"]) == 10


def test_the_python_page_lists_exactly_the_public_names():
    table = (REPO / "docs" / "python.md").read_text().partition("## The public names")[2]
    assert sorted(re.findall(r"^\| `(\w+)`", table, re.MULTILINE)) == sorted(square.__all__)


def test_the_queries_page_lists_exactly_the_declared_fields():
    table = (REPO / "docs" / "queries.md").read_text().partition("## The fields")[2].partition("\n## ")[0]
    assert sorted(re.findall(r"^\| `(\w+)`", table, re.MULTILINE)) == sorted(FIELDS)


def test_the_catalogue_pages_example_runs(cli, encoder, shapes):
    shutil.copytree(shapes / "images", "shop")
    Image.open("shop/red-star.png").save("shirt.jpg")
    Path("products.csv").write_text("file,sku,price\nblue-star.png,1,20\nblue-circle.png,2,80\n")
    found = {}
    exec(*examples("catalogue.md"), found)
    assert found["hit"].id == "blue-star.png"


def test_the_contributors_reranker_works(cli, encoder, shapes, monkeypatch):
    found = {"__name__": __name__}
    exec(*examples("contributing.md"), found)
    monkeypatch.setitem(RERANKERS, "sharpest", found["Sharpest"])
    Image.open(shapes / "images/blue-circle.png").resize((4, 4)).resize((256, 256)).save(
        shapes / "images/blue-circle.png"
    )
    cli("retrieve", "--dataset", shapes)
    assert "sharpest@23" in cli("rerank", "--method", "sharpest", "--topk", 23).out
    assert square.Run().rankings()["q0"].ranking[-1] == "blue-circle.png"


def test_the_demo_shows_every_stage(cli, encoder, mllm):
    out = cli("demo").out
    assert "caption   a blue thing" in out and re.search(r"rerank    blue-\w+-", out) and "retrieve  " in out
    assert all(Path("square-demo", name).stat().st_size for name in ("results.png", "grid.png"))


def test_help_imports_nothing_heavy():
    code = "import sys, square.cli; print(sorted({'numpy', 'PIL', 'torch', 'fastapi'} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_a_wheel_carries_the_prompts_and_pages(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, REPO]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path)
    code = "from square import prompts; print(prompts.BUILT_IN, prompts.Prompts().text('tasks/general'))"
    said = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert said.startswith(str(tmp_path)) and "reference" in said
    pages = [path.relative_to(REPO) for path in REPO.glob("square/**/*.html")]
    assert pages and all((tmp_path / page).exists() for page in pages)
