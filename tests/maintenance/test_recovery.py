"""Stored files that are lost or garbled, and a server that outlives its troubles."""

import gc
import os
import weakref
from contextlib import suppress

import numpy as np
import pytest
from browser import serving, until

from square import Index, SquareError
from square.mllms.answers import AnswerCache
from square.mllms.base import Answer
from square.store.vectors import DisposableVectorStore, UnitVectorStore
from square.web.service import Service

pytestmark = pytest.mark.usefixtures("encoder", "cache")


@pytest.mark.parametrize("moved", [False, True])
def test_exclusions_survive_the_loss_of_the_settings(shapes, cache, moved):
    folder = shapes / "images"
    Index(folder, exclude=["red*"]).update()
    (settings,) = cache.glob("folders/*.json")
    settings.unlink()
    index = Index(folder.rename(shapes / "moved") if moved else folder)
    index.update()
    assert index.ids and not [name for name in index.ids if name.startswith("red")]


def test_exclusions_survive_a_changed_letter(shapes, cache):
    Index(shapes / "images", exclude=["red*"]).update()
    (settings,) = cache.glob("folders/*.json")
    settings.write_text(settings.read_text().replace("red*", "rod*"))
    assert Index(shapes / "images").update().images == 20
    # An edit, as an earlier release makes it, is no damage.
    settings.write_text(settings.read_text().replace("red*", "*-star.png"))
    assert Index(shapes / "images").update().images == 18


@pytest.mark.parametrize(
    ("kind", "kept"), [(UnitVectorStore, [True, False]), (DisposableVectorStore, [False] * 2)]
)
def test_garbled_vectors_are_noticed_though_the_time_is_put_back(tmp_path, kind, kept):
    store, file = kind(tmp_path), tmp_path / "vectors.f32"
    store.add(["a", "b"], np.full((2, 4), 0.5, np.float32))
    before = file.stat()
    while file.stat().st_ctime_ns == before.st_ctime_ns:
        file.write_bytes(file.read_bytes()[:-4] + bytes(4))
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (store.rows(["a", "b"]) >= 0).tolist() == kept
    (row,) = store.add(["b"], np.full((1, 4), 0.5, np.float32))
    assert store.matrix()[row].tolist() == [0.5] * 4


def test_a_garbled_row_number_never_gives_another_vector(tmp_path):
    store, table = UnitVectorStore(tmp_path), tmp_path / "keys.sqlite"
    store.add([f"key{number}" for number in range(4)], np.eye(4, dtype=np.float32))
    table.write_bytes(table.read_bytes().replace(b"key2\x02", b"key2\x03", 1))
    with pytest.raises(SquareError, match="has been cleared"):
        store.rows(["key2"])


def test_each_garbled_page_of_the_answers_gives_them_or_names_the_file(tmp_path):
    answers = AnswerCache(tmp_path / "sound")
    for number in range(50):
        answers.put(str(number), Answer(f"answer {number}"))
    answers._rows.close()
    sound = (tmp_path / "sound/answers/cache.db").read_bytes()
    for start in range(0, len(sound), 2048):
        table = tmp_path / f"{start}/answers/cache.db"
        table.parent.mkdir(parents=True)
        table.write_bytes(sound[:start] + bytes(2048) + sound[start + 2048 :])
        try:
            answers = AnswerCache(table.parents[1])
            for number in range(50):
                assert answers.get(str(number)) in (None, Answer(f"answer {number}"))
        except SquareError as error:
            assert str(table) in str(error)


def test_a_failed_update_is_tried_again(shapes, monkeypatch):
    index, failures = Index(shapes / "images"), [OSError(28, "No space left on device")]
    update = index.update

    def fail_once(*arguments, **options):
        if failures:
            raise failures.pop()
        return update(*arguments, **options)

    monkeypatch.setattr(index, "update", fail_once)
    with serving(Service(index)) as api:
        until(lambda: api.get("/api/status").json()["state"] == "ready")
        assert api.get("/api/status").json()["images"] == 24 and not failures


def test_the_full_count_comes_together_with_ready(shapes, monkeypatch):
    service, seen = Service(Index(shapes / "images")), []
    # This search is the last step of an update.
    monkeypatch.setattr(service, "search", lambda wanted: seen.append(service.status()))
    with serving(service):
        assert seen[0].state == "indexing" and seen[0].images < 24 == service.status().images


def test_replaced_catalogues_are_freed(shapes, tmp_path):
    index, tables = Index(shapes / "images"), []
    gc.disable()
    try:
        for change in range(1, 6):
            (tmp_path / "feed.csv").write_text(f"image,price\nred-star.png,{10**change}\n")
            index.update(metadata=tmp_path / "feed.csv")
            assert len(index.search(text="red", where="price > 0")) == 1
            with suppress(SquareError):
                index.search("no such file.png")
            tables.append(weakref.ref(index.storage.metadata.table()))
        assert [table() for table in tables[:3]] == [None] * 3
    finally:
        gc.enable()
