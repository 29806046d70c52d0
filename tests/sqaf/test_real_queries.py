"""The default fusion on real weights, real photos and texts that people wrote."""

import json

import pytest

import square

pytestmark = pytest.mark.weights


def sliced(source, folder, count):
    """The first composed queries, in a gallery of their own references and targets."""
    rows = map(json.loads, (source / "queries.jsonl").read_text().splitlines())
    queries = [row for row in rows if row.get("reference")][:count]
    (folder / "images").mkdir(parents=True)
    for name in {name for query in queries for name in (query["reference"], *query["targets"])}:
        (folder / "images" / name).symlink_to(source / "images" / name)
    (folder / "queries.jsonl").write_text("\n".join(map(json.dumps, queries)))
    return folder


def test_the_default_beats_the_vector_sum(shared, tmp_path, cache):
    # One slice alone is too small to tell, so the three are added up.
    totals = {"sum": 0, "default": 0}
    for name, count in (("shoes", 40), ("scenes", 40), ("walkers", 24)):
        run = square.Run(
            sliced(shared / "sets" / name, tmp_path / name, count), folder=tmp_path / "runs" / name
        )
        for fusion in totals:
            run.retrieve(precision="int8", fusion=fusion)
            totals[fusion] += run.evaluate()["retrieve"].scores.overall["mAP@10"]
    assert totals["default"] > totals["sum"]
