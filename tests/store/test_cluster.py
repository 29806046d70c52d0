import os
import signal
import socket
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from fakes import ColourEncoder
from footage import box_of, street, write_video
from PIL import Image

from square import Index, SquareError
from square.item import Item, View
from square.store import cluster
from square.store.local import TransientFailure, encode_files

pytest.importorskip("ray")


def test_two_workers_give_the_local_index_though_one_is_killed(cli, encoder, tmp_path, monkeypatch):
    photos, notes = tmp_path / "photos", tmp_path / "notes"
    photos.mkdir(), notes.mkdir()
    for n, pixels in enumerate(np.random.default_rng(0).integers(256, size=(200, 4, 4, 3), dtype=np.uint8)):
        Image.fromarray(pixels).save(photos / f"{n}.png")
    (photos / "corrupt.png").write_bytes((photos / "0.png").read_bytes()[:50])
    (photos / "1.png").rename(photos / "caf\udce9.png")
    local = Index(photos, cache=tmp_path / "other")
    expected = local.update()

    class Mortal(ColourEncoder):
        """Waits for a second worker. The first to reach its sixth batch is killed."""

        def encode_images(self, prepared):
            (notes / f"{os.getpid()}.worker").touch()
            deadline = time.monotonic() + 120
            while len(list(notes.glob("*.worker"))) < 2 and time.monotonic() < deadline:
                time.sleep(0.05)
            if self.images > 16 and not (notes / "killed").exists():
                (notes / "killed").write_text(str(len(list(notes.glob("*.worker")))))
                os.kill(os.getpid(), signal.SIGKILL)
            return super().encode_images(prepared)

    def load(name, precision, cache):
        (notes / name.replace("/", "-")).touch()
        return Mortal(name.partition("@")[0], "int8")

    seen, unwatched = {"commands": set(), "peers": set()}, cluster._batch

    def watched(result):
        for child in psutil.Process().children(recursive=True):
            try:
                seen["commands"].update(Path(word).name for word in child.cmdline())
                seen["peers"].update(c.raddr.ip for c in child.net_connections() if c.raddr)
            except psutil.Error:
                continue
        return unwatched(result)

    monkeypatch.setattr("square.encoders.load_encoder", load)
    monkeypatch.setattr(cluster, "_batch", watched)
    tests = Path(__file__).parents[1]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tests), str(tests.parent)]))
    # Ray keeps its token there.
    monkeypatch.setenv("HOME", str(tmp_path))
    done = cli("index", "photos", "--ray", "local", "--workers", 2)

    assert done.out == f"{expected}\n" == "200 images in the index: 200 embedded now, 1 skipped.\n"
    assert "Embedding on Ray, with 2 workers." in done.err
    assert f"Skipped corrupt.png: {expected.skipped['corrupt.png']}" in done.err
    remote = Index("photos")
    assert remote.ids == local.ids and np.array_equal(remote.vectors, local.vectors)
    assert int((notes / "killed").read_text()) >= 2, "two workers were at work when one was killed"
    assert list(notes.glob("*@*")), "the workers name the revision"
    # dashboard.py is the API server, which would ask the cloud's metadata hosts.
    assert "raylet" in seen["commands"] and "dashboard.py" not in seen["commands"]
    assert seen["peers"] and seen["peers"] <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}

    # With nothing to embed, no cluster starts.
    assert "on Ray" not in cli("index", "photos", "--ray", "local").err


def work(cache, path, load):
    worker = cluster._Worker(load, ColourEncoder().info, cache)
    return worker(cluster._task([Item("key", path)]))


def test_a_worker_with_other_weights_stops_the_run(cache, shapes):
    result = work(cache, next((shapes / "images").iterdir()), lambda *_: ColourEncoder("newer"))
    with pytest.raises(SquareError, match="its colours is not this machine's"):
        cluster._batch(result)


def test_a_worker_sees_the_region_and_the_frame_that_it_is_sent(cache, tmp_path):
    video = write_video(tmp_path / "a.mp4", [street(), street(("red", 0.1), ("blue", 0.7))])
    views = [View(time=0.0), View(time=1.0), View(pad=True, box=box_of("blue", 0.7), time=1.0)]
    items = [Item(str(number), video, view) for number, view in enumerate(views)]
    worker = cluster._Worker(lambda *_: ColourEncoder(), ColourEncoder().info, cache)
    there, (here,) = cluster._batch(worker(cluster._task(items))), encode_files(ColourEncoder(), items)
    assert np.array_equal(list(there.values()), list(here.values()))
    assert len({vector.tobytes() for vector in there.values()}) == 3


def test_a_file_that_only_the_worker_lacks_is_not_damaged(cache, tmp_path):
    result = work(cache, tmp_path / "a.png", lambda *_: ColourEncoder())
    assert isinstance(cluster._batch(result)["key"], TransientFailure)
    (tmp_path / "a.png").touch()
    with pytest.raises(SquareError, match="mount it there at the same path"):
        cluster._batch(result)


def test_mistakes_with_ray(cli, encoder, shapes, monkeypatch):
    index = "index", shapes / "images"
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.5)
    with socket.socket() as other:
        other.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{other.getsockname()[1]}"
        cli(*index, "--ray", address, fails=f"no Ray cluster answers at {address} (Connection refused)")
        other.listen()

        def answer():
            with other.accept()[0] as connection:
                connection.recv(100)
                connection.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

        threading.Thread(target=answer).start()
        cli(*index, "--ray", address, fails="no Ray cluster answers")
        cli(*index, "--ray", address, fails="timed out")
        for wrong in (f"ray://{address}", "127.0.0.1", "127.0.0.1:port", ""):
            cli(*index, "--ray", wrong, fails="--ray takes local, or the HOST:PORT")
    cli(*index, "--workers", 2, fails="--workers goes with --ray")
    monkeypatch.setattr(cluster, "find_spec", lambda name: None)
    cli(*index, "--ray", "local", fails="pip install 'square-cir[ray]'")
    assert encoder.embedded() == 0
