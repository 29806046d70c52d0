"""The server and the folder's files: watching them, and giving them out."""

import io
import zipfile

from browser import until
from photos import scene

from square import Index
from square.web import watching
from square.web.service import Service


def test_originals_behind_a_token_need_the_flag(serve, index):
    key, wanted = {"authorization": "Bearer a"}, ["red/red-star.png", "blue/blue-star.png"]
    api = serve(Service(index), token="a")
    assert "--allow-downloads" in api.get("/api/original", params={"id": wanted}, headers=key).json()["error"]
    api = serve(Service(index, downloads=True), token="a")
    reply = api.get("/api/original", params={"id": [*wanted, "../secret"]}, headers=key)
    archive = zipfile.ZipFile(io.BytesIO(reply.content))
    assert all(archive.read(name) == (index.folder / name).read_bytes() for name in wanted)
    assert archive.read("missing.txt") == b"../secret is no longer there.\n"
    assert api.get("/api/original", params={"id": "../secret"}, headers=key).status_code == 404


def test_the_server_polls_where_events_fail_and_follows_new_settings(serve, index, tmp_path, monkeypatch):
    asked = []

    def no_events(*_, **options):
        asked.append(options)
        raise OSError("OS file watch limit reached")

    def images_and_columns():
        status = api.get("/api/status").json()
        return status["images"], status["columns"]

    monkeypatch.setattr("watchfiles.watch", no_events)
    monkeypatch.setattr(watching, "POLL", 0.1)
    (shop := tmp_path / "shop.csv").write_text("file,price\nblue-star.png,1\n")
    api, still = serve(Service(index)), serve(Service(Index(index.folder), update=False))
    Index(index.folder, exclude=["red"]).update(metadata=shop)
    shop.write_text("file,cost\nblue-star.png,2\n")
    scene(0, (24, 18)).save(index.folder / "new.png")
    until(lambda: images_and_columns() == (21, ["file", "cost"]))
    assert still.get("/api/status").json()["version"] == 1
    # Left to itself, watchfiles would also poll on WSL.
    assert asked[0]["force_polling"] is False
