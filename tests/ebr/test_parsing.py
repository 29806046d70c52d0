"""Rankings as models write them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from square.ebr.parsing import parse_order
from square.mllms.reading import THOUGHTS

BEST = [3, 1, 4, 2]
ASKED_FOR = '{"wanted": "2 dogs, 4 cats", "ranking": [3, 1, 4, 2], "fits": [3]}'


def read(answer, count=4):
    order = parse_order(answer, count)
    return [position + 1 for position in order.positions], order.status


def ranking(value):
    return json.dumps({"ranking": value})


JSON_FORMS = [
    ASKED_FOR,
    f"```json\n{ASKED_FOR}\n```",
    f"<answer><|begin_of_box|>{ASKED_FOR}<|end_of_box|></answer>",
    f'{{"result": {ASKED_FOR}}}',
    f"[{ASKED_FOR}]",
    json.dumps(ASKED_FOR),
    f"{ASKED_FOR}\nOnce more: {ASKED_FOR}",
    f'You asked for {{"ranking": [...], "fits": [...]}}, so: {ASKED_FOR}',
    f"{ranking([1, 2, 3, 4])}\nNo, wait. Final answer:\n```json\n{ASKED_FOR}\n```",
    ranking(["3", "1", "4", "2"]),
    ranking([3.0, 1.0, 4.0, 2.0]),
    ranking([f"Candidate {n}" for n in BEST]),
    ranking([f"image_{n}" for n in BEST]),
    ranking([f"Bild {n}" for n in BEST]),
    ranking([f"图{n}" for n in BEST]),
    '｛"ranking"：［３，１，４，２］｝',
    '{"best_to_worst": [3, 1, 4, 2]}',
    ranking([f"tile-{n}: 2 dogs" for n in BEST]),
    ranking([{"id": n, "score": (9 - place) / 10} for place, n in enumerate(BEST)]),
    ranking([{"rank": place, "candidate": n, "why": "2 dogs"} for place, n in enumerate(BEST, 1)]),
    ranking([{"imageId": n, "rank": BEST.index(n) + 1} for n in range(1, 5)]),
    ranking([{"number": n, "match_score": 9 - BEST.index(n)} for n in range(1, 5)]),
    ranking([[n, 0.5] for n in BEST]),
    ranking([BEST]),
    ranking(["3, 1, 4, 2"]),
    ranking([f"{place}. Candidate {n}" for place, n in enumerate(BEST, 1)]),
    f'{ASKED_FOR} Shown: {{"order": [1, 2, 3, 4]}}',
    ranking({"1": 0.7, "2": 0.1, "3": 0.9, "4": 0.2}),
    ranking({"1": "Image 3", "2": "Image 1", "3": "Image 4", "4": "Image 2"}),
    ranking("3 > 1 > 4 > 2"),
    '{"Ranking": [#3, #1, #4, #2,]}',
    "{'wanted': 'a man's hat', ranking: [3, 1, 4, 2]}",
    '{"wanted": "a 12" pizza", "ranking": [3, 1, 4, 2]}',
    '{"wanted": "a } sign", "ranking": [3, 1, 4, 2]}',
    '{"ranking": [\n 3, // 2 dogs\n 1, /* red */\n 4,\n 2 // last\n]}',
    '{"ranking": [3, 1, 4, 2], "notes": "last in this order: 4 and 2", "seen": [1, 2, 3, 4]}',
    '{"rejected": [2, 4], "order": [3, 1, 4, 2]}',
    '{"mine": [3, 1, 4, 2]}',
    '"ranking": [3, 1, 4, 2]',
    '```json\n["3", "1", "4", "2"]\n```',
    json.dumps([{"candidate": n, "score": 9 - place} for place, n in enumerate(BEST)], indent=2),
]
PROSE_FORMS = [
    "3 1 4 2",
    "3\n1\n4\n2",
    "3，1，4，2",
    "[3] > [1] > [4] > [2]",
    "[3][1][4][2]",
    "3-1-4-2",
    "Ranking by their scores: 3, 1, 4, 2",
    "Image 1: 0.7\nImage 2: 0.1\nImage 3: 0.9\nImage 4: 0.3",
    "1. Image 1: 7/10\n2. Image 2: 1/10\n3. Image 3: 9/10\n4. Image 4: 3/10",
    "Image 3 > Image 1 > Image 4 > Image 2",
    "**3** → **1** → **4** → **2**",
    "3 (red), 1 (2 dogs), 4 (0.4), 2 (yellow)",
    "$\\boxed{3, 1, 4, 2}$",
    "I would put 3, then 1, then 4 and finally 2.",
    "Ranking (best to worst): 3, 1, 4, 2. Candidate 3 is red.",
    "From worst to best: 2, 4, 1, 3",
    "Ranking: 1, 3, 4, 2\nOn reflection, 3 is redder.\nFinal ranking: 3, 1, 4, 2",
    "1. 3\r\n2. 1\r\n3. 4\r\n4. 2",
    "1. Image 3 (has 2 dogs)\n2. Image 1\n3. Image 4\n4. Image 2",
    "1. **Candidate 3**\n   - 2 things match\n   1. red\n2. Candidate 1\n3. Candidate 4\n4. Candidate 2",
    "1. The red one, candidate 3\n2. Orange: #1\n3. Candidate 4\n4. Candidate 2",
    "Ranking: 1. Candidate 3, 2. Candidate 1, 3. Candidate 4, 4. Candidate 2",
    "1) Image 3\n2) Image 1\n3) Image 4\n4) Image 2",
    "1. Image 3\n2. Image 1\n3. Image 4\n4. Image 2\n\nBest matches: 3 and 1.",
    "Rank 1: 3\nRank 2: 1\nRank 3: 4\nRank 4: 2",
    "1st: Image 3\n2nd: Image 1\n3rd: Image 4\n4th: Image 2",
    "- Image 3: red\n- Image 1: orange\n- Image 4\n- Image 2",
    "| Rank | Candidate | Why |\n|---|---|---|\n| 1 | 3 | 2 dogs |\n| 2 | 1 | |\n| 3 | 4 | |\n| 4 | 2 | |",
    "| Image | Rank |\n|---|---|\n| 1 | 2 |\n| 2 | 4 |\n| 3 | 1 |\n| 4 | 3 |",
    "1. Image 1: orange\n2. Image 2: yellow\n3. Image 3: red\n4. Image 4: amber\n\nSo I say 3, 1, 4, 2.",
]
NOTES = [
    "Candidate 3 is red, and 2 is not.",
    "Why this ranking: 2 and 4 have the wrong colour.",
    "**About the ranking:**\n- Candidate 2 comes last, as it is yellow.\n- Candidate 3 is the reddest.",
    "I looked at all of [1, 2, 3, 4] before I chose.",
    "The worst are 2 and 4.",
    "Reasons:\n1. Candidate 2 is yellow.\n2. Candidate 3 is red.",
]


@pytest.mark.parametrize("answer", JSON_FORMS + PROSE_FORMS)
def test_a_clear_ranking_is_followed_whatever_the_notes_around_it_say(answer):
    assert read(answer) == (BEST, "clean")
    for notes in NOTES:
        assert read(f"{answer}\n\n{notes}") == (BEST, "clean"), notes
        assert read(f"{notes}\n\n{answer}") == (BEST, "clean"), notes


def test_a_list_that_counts_down_ends_with_the_best():
    assert read("4. Image 2\n3. Image 4\n2. Image 1\n1. Image 3") == (BEST, "clean")


@pytest.mark.parametrize("marker", ["<think>", "</think>"])
def test_a_marker_that_the_user_typed_is_only_text(marker):
    assert read(json.dumps({"ranking": BEST, "wanted": f"a shirt that says {marker}"})) == (BEST, "clean")


def test_json_outranks_any_prose():
    assert read(f"Ranking: 4, 3, 2, 1\n{ASKED_FOR}\nFinal order: [2, 4, 1, 3]") == (BEST, "clean")


@pytest.mark.parametrize(("opening", "closing"), THOUGHTS.items())
def test_thoughts_are_never_the_answer(opening, closing):
    draft = f"Perhaps {ranking([1, 2, 4, 3])}? No."
    # A chat template may have opened the thoughts, so that the answer holds only their end.
    for answer in (opening + draft + closing + ASKED_FOR, draft + closing + ASKED_FOR):
        assert read(answer) == (BEST, "clean")
    assert read(ASKED_FOR + opening + draft + closing) == (BEST, "clean")
    assert read(opening + draft)[1] == read(opening + draft + closing)[1] == "unusable"


@pytest.mark.parametrize(
    ("answer", "marks"),
    [
        ("Of 1, 2, 3, 4 the reds lead.\n**Ranking:** 4, 2", [4, 2, 1, 3]),
        ("[3, 3, 9, 0, -1, 2]", [3, 2, 1, 4]),
        ('{"ranking": [4, 2,', [4, 2, 1, 3]),
        ('{"ranking": [4, 2, ...]}', [4, 2, 1, 3]),
        ("1. Candidate 4\n2. Candidate 2", [4, 2, 1, 3]),
        ("The best is #3.", [3, 1, 2, 4]),
        ("3", [3, 1, 2, 4]),
    ],
)
def test_those_left_out_follow_in_their_old_order(answer, marks):
    assert read(answer) == (marks, "repaired")


@pytest.mark.parametrize(
    "answer",
    [
        *NOTES[:5],
        "",
        "[17, 18]",
        "Image 4 shows 2 dogs, which is wrong",
        "There are 4 pictures of shirts.",
        "The worst is 3.",
        "3 < 1 < 4 < 2",
        "Image 3 is best, followed by 1, 4 and 2.",
        "Image 2: 0.1\nImage 4: 0.3\nImage 1: 0.7\nImage 3: 0.9",
        "Image 1: 5/10\nImage 2: 5/10\nImage 3: 5/10\nImage 4: 5/10",
        "Scores: [2, 4, 1, 3]",
        "Ranks of candidates 1 to 4: 2, 4, 1, 3",
        "2024-3-1",
        '{"ranking_worst_to_best": [2, 4, 1, 3]}',
        ranking(["rank 2", "rank 4", "rank 1", "rank 3"]),
        '{"scores": [4, 1, 3, 2]}',
        '{"ranking": [3, 1, 4, 2], "ranking": [1, 2, 3, 4]}',
        "Either [3, 1, 4, 2] or [1, 3, 2, 4].",
        "Ranking: 3, 1\nOr perhaps\nRanking: 4, 2, 1",
        "1: 3\n2: 1\n3: 4\n4: 2",
        f"{ASKED_FOR}\nor\n{ranking([1, 3, 4, 2])}",
        ranking([2, 0, 3, 1]),
        ranking({"1": 3, "2": 1, "3": 4, "4": 2}),
        ranking([[1, 3], [2, 1], [3, 4], [4, 2]]),
        ranking([{"id": n, "score": place} for place, n in enumerate(BEST)]),
        ranking([{"id": n, "index": n - 1} for n in BEST]),
        ranking([0.2, 0.9, 0.4, 0.1]),
        ranking(["2 dogs", "3 cats"]),
        '{"ranking": [], "notes": "in this order: 4, 2"}',
        '{"wanted": "sizes 2, 4, 3", "fits": [3, 1]}',
    ],
)
def test_nothing_is_guessed(answer):
    assert read(answer) == ([1, 2, 3, 4], "unusable")


PIECES = [*'0123456789 ,.-[]{}()#>|"\n:٣²', '"ranking":', '"fits":', '"id":', "Image ", "<think>", "1e999"]


@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join) | st.text(), st.integers(2, 36))
def test_any_answer_gives_a_permutation(answer, count):
    assert sorted(parse_order(answer, count).positions) == list(range(count))
