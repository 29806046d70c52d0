"""The page while its folder changes, and its copies and downloads."""

import os
import shutil
import threading
import zipfile
from datetime import datetime
from pathlib import Path

import pytest
from browser import until
from photos import exif, scene
from playwright.sync_api import expect

from square import Index
from square.web import watching
from square.web.service import Service


@pytest.fixture
def batches(encoder, monkeypatch):
    """Holds the import after its first batch of four. Each release lets one more through."""
    turn, encode = threading.Semaphore(1), encoder.default.encode_images

    def held(prepared):
        if len(prepared) > 1:
            turn.acquire(timeout=60)
        return encode(prepared)

    monkeypatch.setattr(encoder.default, "encode_images", held)
    # Real batches take so long that each is saved, and followed by a look at the folder.
    monkeypatch.setattr("square.folder.updating.throttled", lambda write: write)
    monkeypatch.setattr(watching, "POLL", 0)
    monkeypatch.setattr(watching, "_next_listing", lambda start: start)
    yield turn
    turn.release(100)


def test_a_search_during_the_first_import(user, serve, index, encoder, batches):
    encoder.default.calibration = (20.0, -15.0)
    api = serve(Service(index), wait=False)
    colour = "red" if until(lambda: index.ids)[0].startswith("blue") else "blue"
    user.visit(api, f"/?text={colour}")
    expect(user["#indexing"]).to_contain_text("4 of 24 pictures")
    expect(user["#nothing"]).to_be_visible()
    user.type("#text", "half typed")
    batches.release(100)
    expect(user.names.first).to_contain_text(colour)
    expect(user["#nothing"]).to_be_hidden()
    expect(user["#text"]).to_have_value("half typed")


def test_photos_deleted_during_an_import_go_at_once(user, serve, index, batches):
    user.visit(serve(service := Service(index), wait=False), "/?text=black")
    expect(user.tiles).to_have_count(4)
    deleted, kept = (index.folder / name for name in index.ids[:2])
    deleted.unlink()
    # The import notices at the end of a batch, and says so at the end of the next.
    batches.release(2)
    expect(user.tile(deleted.name)).to_have_count(0)
    expect(user.tile(kept.name)).to_be_visible()
    assert service.status().state == "indexing"
    batches.release(100)
    expect(user["#indexing"]).to_contain_text("The folder has changed since this search.")
    user.press("Search again")
    expect(user.tiles).to_have_count(23)


def test_renamed_photos_are_followed(user, serve, index):
    api = serve(Service(index))
    query = "/?image=red/red-star.png&text=in+blue&unlike=blue/blue-circle.png"
    user.visit(api, query)
    before = user.names.all_inner_texts()
    (index.folder / "blue/blue-star.png").rename(index.folder / "blue/best.png")
    (index.folder / "green").rename(index.folder / "leaves")
    (index.folder / "torn.jpg").write_bytes(b"\xff\xd8 torn")
    after = [name.replace("blue-star", "best") for name in before]
    expect(user.names).to_have_text(after)
    expect(user['.name[title^="leaves/"]']).to_have_count(4)
    expect(user["#under option"].filter(has_text="leaves (4)")).to_have_count(1)
    user.press(user.page.get_by_text("1 file could not be read"))
    expect(user["#skipped p"]).to_contain_text("torn.jpg")

    (index.folder / "red/red-star.png").rename(index.folder / "100% mine.png")
    (index.folder / "blue/blue-circle.png").rename(index.folder / "wrong.png")
    until(lambda: {"100% mine.png", "wrong.png"} <= set(index.ids))
    user.visit(api, query)
    expect(user.names).to_have_text(after)
    assert user.address == {"image": ["100%25 mine.png"], "text": ["in blue"], "unlike": ["wrong.png"]}

    (index.folder / "100% mine.png").unlink()
    expect(user.alert).to_contain_text("100% mine.png is not in the index")
    user.press("Remove 100%25 mine.png")
    expect(user["#heading"]).to_have_text("Best matches")


def test_an_empty_folder_that_fills_and_a_status_that_fails(desktop, serve, index, tmp_path):
    (empty := tmp_path / "empty").mkdir()
    desktop.visit(serve(Service(Index(empty))))
    expect(desktop["#indexing"]).to_contain_text("Indexing stopped")
    desktop.page.route("**/api/status", lambda route: route.abort(), times=1)
    expect(desktop["#offline"]).to_be_visible()
    shutil.copytree(index.folder / "red", empty / "red")
    expect(desktop.tiles).to_have_count(4)
    expect(desktop["#indexing"]).to_be_hidden()
    expect(desktop["#offline"]).to_be_hidden()


def test_a_selection_outlasts_a_reload_and_a_deleted_file(user, serve, index):
    index.update()
    user.visit(serve(Service(index, update=False)), "/?text=blue")
    user.view("blue-star")
    with user.page.expect_download() as download:
        user.press("Download")
    assert download.value.suggested_filename == "blue-star.png"
    assert Path(download.value.path()).read_bytes() == (index.folder / "blue/blue-star.png").read_bytes()
    user.keys("Escape", "x")
    for name in ("blue-circle", "blue-square"):
        user.use_tool(name, "Select")
        user.keys("Escape")

    user.page.reload()
    expect(user['.select[aria-pressed="true"]']).to_have_count(3)
    (index.folder / "blue/blue-circle.png").unlink()
    with user.page.expect_download() as download:
        user.press("Download 3 pictures")
    assert zipfile.ZipFile(download.value.path()).namelist() == ["blue/blue-star.png", "blue/blue-square.png"]
    expect(user.alert).to_have_text("Left out 1 picture no longer in the folder: blue/blue-circle.png")
    user.press("Cancel")
    expect(user["#selection"]).to_be_hidden()


def test_the_best_copy_leads_and_a_mark_takes_its_copies_along(user, serve, index):
    photo = scene(1, (640, 480))
    photo.save(index.folder / "original.jpg", exif=exif("2024:06:30 18:00:00"), quality=95)
    for width in (80, 160):
        photo.resize((width, width * 3 // 4)).save(index.folder / f"small-{width}.png")
        os.utime(index.folder / f"small-{width}.png", (datetime(2025, 1, 2, 12).timestamp(),) * 2)
    index.update()
    photo.resize((80, 60)).save(reference := index.folder.with_name("reference.bmp"))
    assert index.search(reference, top=1)[0].id.startswith("small")
    user.visit(serve(Service(index, update=False)))
    user.pick("Add a reference picture", reference)
    expect(user.names.first).to_have_text("original.jpg")
    user.press("+2")
    facts = user[".tile .copy:visible"]
    expect(facts).to_have_count(3)
    assert sorted(facts.all_inner_texts()) == [
        "160 × 120 · saved 2025-01-02",
        "640 × 480 · 2024-06-30",
        "80 × 60 · saved 2025-01-02",
    ]

    user.use_tool("original", "Not like this")
    expect(user.tiles).to_have_count(24)
    expect(user.tile("small-")).to_have_count(0)
    user.press("Remove Not like original.jpg")
    user.press("Advanced")
    user.tick("Show each copy")
    expect(user.tiles).to_have_count(27)
