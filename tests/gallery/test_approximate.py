import json
import shutil

import numpy as np
import pytest
from PIL import Image

from square import Index, SquareError
from square.data import unit
from square.gallery import approximate as lance
from square.gallery.exact import Gallery
from square.gallery.scoring import Scorer

lancedb = pytest.importorskip("lancedb")

COUNT, WIDTH = 12_000, 32
RANDOM = np.random.default_rng(0)
CENTRES = unit(RANDOM.normal(size=(60, WIDTH)))
MATRIX = unit(CENTRES[RANDOM.integers(60, size=3 * COUNT)] + 0.12 * RANDOM.normal(size=(3 * COUNT, WIDTH)))


def gallery_of(rows):
    keys = np.frombuffer(np.random.default_rng(1).bytes(16 * len(rows)).hex().encode(), "S32")
    return Gallery([f"{n}.jpg" for n in range(len(rows))], MATRIX, np.asarray(rows), keys)


def both(dots):
    """A soft AND, as the default fusion is. Neither probe alone, nor their sum, finds its best items."""
    return {"image": -np.logaddexp(0, 8 * (0.5 - dots[0])), "text": -np.logaddexp(0, 30 * (0.1 - dots[1]))}


SCORERS = [Scorer(np.stack([CENTRES[n], 0.2 * CENTRES[n + 20]]), both) for n in range(20)]


def recall(approximate, exact, mask=None):
    found = 0
    for scorer, (ours, scores), (theirs, _) in zip(
        SCORERS, approximate.search(SCORERS, 20, mask), exact.search(SCORERS, 20, mask), strict=True
    ):
        assert len(set(ours)) == 20 and (mask is None or mask[ours].all())
        assert [x.tolist() for x in exact.order(scorer, ours)] == [ours.tolist(), scores.tolist()]
        found += len(set(ours) & set(theirs))
    return found / (20 * len(SCORERS))


def state(folder):
    return json.loads((folder / lance.STATE).read_text())


def finds(gallery, folder, row):
    positions, _ = next(lance.LanceGallery(gallery, folder).search([Scorer(MATRIX[[row]])], 5))
    return int((gallery.rows[positions] == row).sum())


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lance") / "built"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lance, "SMALL", 1000)
        lance.update(gallery_of(np.arange(COUNT)), folder)
    return folder


@pytest.fixture
def folder(built, tmp_path, monkeypatch):
    monkeypatch.setattr(lance, "SMALL", 1000)
    return shutil.copytree(built, tmp_path / "index")


@pytest.fixture
def scans(monkeypatch):
    """Each time that an approximate gallery scans after all."""
    calls = []
    monkeypatch.setattr(lance.LanceGallery, "scan", lambda *args: calls.append(1) or Gallery.scan(*args))
    return calls


@pytest.mark.parametrize("share", [None, 0.4])
def test_it_finds_what_exact_search_finds_without_a_scan(folder, scans, share):
    exact = gallery_of(np.random.default_rng(2).permutation(COUNT))
    mask = share and np.random.default_rng(3).random(COUNT) < share
    assert recall(lance.LanceGallery(exact, folder), exact, mask) >= 0.95
    assert not scans


def test_a_selective_or_contrary_filter_is_exact(folder):
    exact = gallery_of(np.arange(COUNT))
    approximate = lance.LanceGallery(exact, folder)
    assert recall(approximate, exact, np.arange(COUNT) % 100 == 0) == 1
    scorer, mask = Scorer(CENTRES[:1]), exact.matrix[:COUNT] @ CENTRES[0] < 0
    ours, theirs = (next(each.search([scorer], 20, mask))[0].tolist() for each in (approximate, exact))
    assert ours == theirs
    assert not len(next(approximate.search([scorer], 20, np.zeros(COUNT, bool)))[0])


def test_a_few_changes_are_seen_before_the_table_has_them(folder, scans):
    before = state(folder)
    changed = gallery_of([*range(100, COUNT + 50), 500])
    lance.update(changed, folder)
    assert state(folder) == before
    assert [finds(changed, folder, row) for row in (7, COUNT + 7, 500, 501)] == [0, 1, 2, 1]
    assert not scans


def test_many_changes_go_into_the_table_even_after_a_kill(folder, scans):
    before, old = state(folder), gallery_of(np.arange(COUNT))
    running = lance.LanceGallery(old, folder)
    assert recall(running, old) >= 0.95
    # What a killed update leaves: a version that the state does not name.
    lancedb.connect(folder).open_table(before["name"]).add(
        lance._batches(MATRIX, np.arange(COUNT, COUNT + 9))
    )
    changed = gallery_of(np.arange(2000, COUNT + 3000))
    lance.update(changed, folder)
    after, approximate = state(folder), lance.LanceGallery(changed, folder)
    assert after["name"] == before["name"] and after["changed"] == 5000
    assert sorted(approximate._table.held) == changed.rows.tolist()
    assert approximate._table.table.index_stats("vector_idx").num_unindexed_rows == 0
    assert recall(approximate, changed) >= 0.95 and recall(running, old) >= 0.95
    assert not scans


def test_a_gallery_that_doubled_is_built_again_under_a_running_search(folder):
    before, old = state(folder), gallery_of(np.arange(COUNT))
    running = lance.LanceGallery(old, folder)
    assert running._table is not None
    grown = gallery_of(np.arange(2 * COUNT + 1))
    lance.update(grown, folder)
    assert [path.stem for path in folder.glob("*.lance")] == [state(folder)["name"]] != [before["name"]]
    assert recall(lance.LanceGallery(grown, folder), grown) >= 0.95 and recall(running, old) == 1


def test_a_lost_table_is_scanned_and_rebuilt_and_a_newer_one_refused(folder):
    exact = gallery_of(np.arange(COUNT))
    shutil.rmtree(next(folder.glob("*.lance")))
    assert recall(lance.LanceGallery(exact, folder), exact) == 1
    lance.update(exact, folder)
    assert lance.LanceGallery(exact, folder)._table is not None
    (folder / lance.STATE).write_text(json.dumps({**state(folder), "format": 2}))
    with pytest.raises(SquareError, match="upgrade square"):
        finds(exact, folder, 0)


def test_the_choice_is_remembered(cli, encoder, tmp_path, cache, monkeypatch, scans):
    monkeypatch.setattr(lance, "SMALL", 100)
    monkeypatch.setattr(lance, "DEPTH", 40)
    (tmp_path / "photos").mkdir()
    for n, pixels in enumerate(np.random.default_rng(4).integers(256, size=(400, 2, 2, 3), dtype=np.uint8)):
        Image.fromarray(pixels).save(tmp_path / "photos" / f"{n}.png")
    query = "search", "photos", "--image", "photos/7.png", "--top", 2, "--json"
    exact = cli(*query).out
    assert "Building the approximate index" in cli("index", "photos", "--search", "approximate").err
    assert cli("index", "photos").err == ""
    assert isinstance(Index("photos").gallery, lance.LanceGallery)
    assert cli(*query).out == exact and not scans

    monkeypatch.setattr(lance, "find_spec", lambda name: None)
    cli(*query, fails="pip install 'square-cir[lance]'")
    cli("index", "photos", "--search", "fast", fails="choose exact or approximate")
    cli("index", "photos", "--search", "exact")
    assert cli(*query).out == exact and not list(cache.rglob("*.lance"))
