"""`square report`, as a file and in a real browser."""

import base64
import io
import json
import re

import pytest
from browser import SCREENS, new_page, press, until
from fakes import FakeMLLM, counting_answer, main_colour
from PIL import Image
from playwright.sync_api import expect

from square import Run
from square.mllms.base import Answer
from square.pictures.drawing import draw_shape
from square.report import page as report
from square.report.page import write_report

MARKUP = "</script><!--<img src=x onerror=alert(1)>"


def rewrite(folder, change):
    queries = [json.loads(line) for line in (folder / "queries.jsonl").read_text().splitlines()]
    (folder / "queries.jsonl").write_text("".join(json.dumps(query) + "\n" for query in change(queries)))


def read(path):
    page = path.read_text()
    data = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])
    return " ".join(re.sub(r"(?s)<(script|style).*?</\1>|<[^>]*>", " ", page).split()), data


@pytest.fixture
def run(shapes, tmp_path, cache, encoder, monkeypatch):
    """Five queries whose targets stand at 1, 6, 3, 20 and 2, and a model that reverses the top six."""
    monkeypatch.chdir(tmp_path)
    draw_shape("star", "black").rotate(9).save(shapes / "images" / "<img src=x onerror=alert(2)>.png")
    texts = ["in blue", f"in blue {MARKUP}", "in green", "in black", "in purple"]
    rewrite(
        shapes,
        lambda _: [{"id": f"q{n}", "reference": "red-star.png", "text": t} for n, t in enumerate(texts)],
    )
    written = [{"id": f"q{n}", "caption": f"one {text}"} for n, text in enumerate(texts)]
    (tmp_path / "captions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in written))
    unlabelled = Run(shapes, folder=tmp_path / "run", remember=True)
    unlabelled.retrieve(captions=tmp_path / "captions.jsonl")
    write_report(unlabelled, tmp_path / "unlabelled.html")
    first = unlabelled.rankings()
    places = zip((1, 6, 3, 20, 2), ("cold", MARKUP, "cold", "cold", "warm"), strict=True)
    rewrite(
        shapes,
        lambda queries: [
            {**query, "targets": [first[query["id"]].ranking[rank - 1]], "group": group}
            for query, (rank, group) in zip(queries, places, strict=True)
        ],
    )
    labelled = Run(shapes, folder=tmp_path / "run", remember=True)

    def answer(parts):
        return Answer("no idea") if "in purple" in str(parts) else counting_answer(parts)

    labelled.rerank(FakeMLLM(answer), topk=6, method="grid")
    return labelled


def test_metrics_outcomes_and_pictures(run, cli):
    assert cli("report").out.strip().endswith("report.html")
    text, data = read(run.path / "report.html")
    # (1 + 1/6 + 1/3 + 0 + 1/2) / 5, then (1/6 + 1 + 1/4 + 0 + 1/2) / 5.
    assert "mAP@10 40.00 38.33 −1.67" in text and "R@5 60.00 60.00" in text
    assert "First pass, R@3: 60.00" in text and "Reranked, R@3: 40.00" in text and "R@20: 100.00" in text
    assert "1 query without a usable MLLM answer" in text and "nothing was sampled" in text
    assert [(case["ranks"], case["outcomes"]) for case in data["cases"]] == [
        ([1, 6], ["hurt", "found"]),
        ([6, 1], ["helped", "found"]),
        ([3, 4], ["hurt", "found"]),
        ([20, 20], ["missed"]),
        ([2, 2], ["found", "unanswered"]),
    ]
    for stage, row in zip(("retrieve", "rerank"), data["cases"][0]["rows"], strict=True):
        assert [data["pictures"][n][0] for n in row] == run.rankings(stage)["q0"].ranking[:10]
    for name, pixels in data["pictures"]:
        assert main_colour(Image.open(io.BytesIO(base64.b64decode(pixels)))) in name.replace("<img", "black")
    assert str(run.path.parent) not in (run.path / "report.html").read_text()
    cli("report", "--out", run.path / "run.json", fails="name a .html file")


def test_a_stale_stage_is_never_shown(run, cli, shapes):
    run.retrieve(fusion="sum")
    cli("report")
    text, data = read(run.path / "report.html")
    assert "The reranking is stale" in text and "Reranked" not in text and "Change" not in text
    assert data["stages"] == ["First pass"] and all(len(case["rows"]) == 1 for case in data["cases"])
    draw_shape("star", "red").rotate(5).save(shapes / "images/blue-star.png")
    cli("report", fails="retrieve is stale")


def test_caveats_are_shown(shapes, cli, encoder, tmp_path):
    cli("retrieve", "--dataset", shapes, "--limit", 2)
    cli("report", "--out", "out/r.html")
    assert "Not comparable with published scores: only 2 of 4 queries" in read(tmp_path / "out/r.html")[0]


def test_a_sample_keeps_to_the_budget_and_holds_every_kind(run, shapes, tmp_path, monkeypatch):
    rewrite(shapes, lambda queries: [*({**queries[0], "id": f"copy{n}"} for n in range(150)), *queries])
    larger = Run(shapes, folder=tmp_path / "run", remember=True)
    larger.retrieve(captions=False)
    write_report(larger, tmp_path / "whole.html")
    whole = read(tmp_path / "whole.html")[1]
    monkeypatch.setattr(report, "BUDGET", budget := (tmp_path / "whole.html").stat().st_size - 20_000)
    write_report(larger, tmp_path / "part.html")
    text, part = read(tmp_path / "part.html")
    assert (
        len(part["cases"]) < len(whole["cases"]) == 155
        and f"shows {len(part['cases'])} of 155 queries" in text
    )
    assert (tmp_path / "part.html").stat().st_size <= budget
    assert {"q1", "q4"} <= {case["id"] for case in part["cases"]} and part["totals"] == whole["totals"]


def choose(page, label, letters):
    """Goes back to a list by keyboard, and types an entry's first letters."""
    press(page.locator("#find"))
    until(lambda: page.keyboard.press("Shift+Tab") or page.locator(f'[aria-label="{label}"]:focus').count())
    page.keyboard.type(letters)


@pytest.mark.parametrize("screen", SCREENS)
def test_in_a_browser(run, tmp_path, screen):
    write_report(run, tmp_path / "r.html")
    with new_page(tmp_path.as_uri(), **SCREENS[screen]) as page:
        page.goto((tmp_path / "r.html").as_uri())
        listed = page.locator(".case .id")
        expect(listed).to_have_count(5)
        for outcome, expected in {"missed": ["q3"], "hurt": ["q0", "q2"], "helped": ["q1"]}.items():
            press(page.get_by_role("button", name=outcome))
            expect(listed).to_have_text(expected)
        expect(page.locator(".case h3")).to_have_text(f"in blue {MARKUP}")
        expect(page.locator(".case")).to_contain_text(f"Caption one in blue {MARKUP}")
        for stage, place in enumerate((6, 1)):
            target = page.locator(".strip").nth(stage).locator(f".target:nth-child({place}) img")
            expect(target).to_have_js_property("naturalWidth", 160)
        expect(page.locator(".target")).to_have_count(2)
        press(page.get_by_role("button", name="all"))
        choose(page, "Group", "co")
        expect(listed).to_have_text(["q0", "q2", "q3"])
        press(page.locator("#find"))
        page.keyboard.type("GREEN")
        expect(listed).to_have_text(["q2"])
        expect(page.locator('img[src="x"]')).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]

        page.goto((tmp_path / "unlabelled.html").as_uri())
        expect(page.locator("#metrics")).to_contain_text("No labels, so no metrics.")
        expect(page.locator(".strip")).to_have_count(5)
        expect(page.locator(".target, #curve, .tag")).to_have_count(0)


@pytest.mark.parametrize("screen", SCREENS)
def test_two_runs_side_by_side_sorted_and_found_in_any_order(run, shapes, cli, tmp_path, screen):
    rows = [
        {"id": "q0", "caption": "", "error": "refused"},
        *({"id": f"q{n}", "caption": "a green one"} for n in range(1, 5)),
    ]
    (tmp_path / "other.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    other = Run(shapes, folder=tmp_path / "other")
    other.retrieve(fusion="sqaf", captions=tmp_path / "other.jsonl", label=MARKUP)
    path = tmp_path / cli("report", "--run", run.path, "--run", other.path).out.strip()
    scores = [one.evaluate()[one.last_stage].scores.per_query["mAP@10"] for one in (run, other)]
    gains = {key: scores[1][key] - scores[0][key] for key in scores[0]}
    listed = {}
    with new_page(path.as_uri(), **SCREENS[screen]) as page:
        page.goto(path.as_uri())
        expect(page.locator(".case").first.locator(".stage > p")).to_contain_text(["A: run", f"B: {MARKUP}"])
        expect(page.locator(".case").first.locator(".stage > p").first).to_contain_text("AP@10 16.7")
        for order, pick in (("B's", max), ("A's", min)):
            choose(page, "Order", order)
            assert gains[page.locator(".id").first.inner_text()] == pick(gains.values()) != 0
        press(page.get_by_role("button", name="disagree"))
        assert {key for key, gain in gains.items() if gain} <= set(page.locator(".id").all_inner_texts())
        press(page.get_by_role("button", name="caption failed"))
        expect(page.locator(".id")).to_have_text(["q0"])
        for letter, one in (("A", run), ("B", other)):
            reached = one.evaluate()[one.last_stage].scores.per_query["R@10"]
            for word, wanted in (("found", True), ("missed", False)):
                press(page.get_by_role("button", name=f"{word} by {letter}"))
                listed[word, letter] = {key for key in reached if bool(reached[key]) == wanted}
                assert set(page.locator(".id").all_inner_texts()) == listed[word, letter]
        assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
        assert listed["missed", "A"] != listed["missed", "B"]
        press(page.get_by_role("button", name="all"))
        press(page.locator("#find"))
        page.keyboard.type("PURPLE  in q4")
        expect(page.locator(".id")).to_have_text(["q4"])
    cli("retrieve", "--dataset", shapes, "--limit", 2, "--run", "short")
    cli("report", "--run", run.path, "--run", "short", fails="different queries or labels")
    cli("report", *["--run", run.path] * 3, fails="one run or two")
