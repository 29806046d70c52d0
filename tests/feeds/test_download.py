import io
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

from square import Index
from square.feeds import download as downloading
from square.feeds import hosts
from square.feeds.hosts import Failure, Host, Job, retry_after


def png(colour):
    Image.new("RGB", (32, 32), colour).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


class Shop(BaseHTTPRequestHandler):
    """The first part of a path is a colour, or a fault."""

    def do_GET(self):
        kind, server = self.path.split("/")[1], self.server
        with server.lock:
            server.asked[kind] += 1
            server.busy += 1
            server.most = max(server.most, server.busy)
        threading.Event().wait(0.01)
        with server.lock:
            server.busy -= 1
        first = server.asked[kind] == 1
        statuses = {"gone": 404, "down": 500, "moved": 302, "local": 302, "closed": 503, "full": 429}
        status = 429 if kind == "busy" and first else statuses.get(kind, 200)
        body = {"page": b"<html>Sold out</html>", "huge": bytes(5000)}.get(kind)
        body = body or png(kind if kind in ("red", "blue") else "green")
        self.send_response(status)
        self.send_header(
            "Location", "/red/a.png" if kind == "moved" else Path("private.png").resolve().as_uri()
        )
        if kind == "closed":
            self.send_header("Retry-After", "3600")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:20] if kind == "torn" and first else body)

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), Shop) as server:
        server.asked, server.lock, server.busy, server.most = Counter(), threading.Lock(), 0, 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setattr(downloading, "FIRST_PAUSE", 0.001)
    monkeypatch.setattr(downloading, "MAX_BYTES", 4000)
    with serving() as server:
        yield server


def feed(*names):
    Path("feed.csv").write_text("sku,image\n" + "".join(f"p{n},{name}\n" for n, name in enumerate(names)))
    return "download", "feed.csv", "shop"


def test_from_a_feed_to_a_search(site, cli, encoder):
    names = [f"{site.url}/red/a.png", f"{site.url}/blue/a.png", f"{site.url}/green/..%2F..%2Fout?id=7"]
    assert cli(*feed(*names)).out == "3 pictures in the feed: 3 fetched now, 0 already there, 0 dead links.\n"
    assert sorted(path.parent.name for path in Path().rglob("*-*.[pj][np]g")) == ["shop"] * 3
    assert (
        "3 rows, 0 with no image; 0 images with no row" in cli("index", "shop", "--metadata", "feed.csv").out
    )
    fetched = {hit.columns["sku"]: hit.path.read_bytes() for hit in Index("shop").search(text="red")}
    assert fetched == {"p0": png("red"), "p1": png("blue"), "p2": png("green")}
    assert "1 fetched now, 3 already there" in cli(*feed(*names, f"{site.url}/red/b.png")).out
    assert site.asked == {"red": 2, "blue": 1, "green": 1}


def test_passing_faults_are_retried_and_dead_links_listed(site, cli):
    kinds = ("busy", "torn", "moved", "gone", "down", "page", "huge", "local")
    Image.new("RGB", (8, 8)).save("private.png")
    names = [*(f"{site.url}/{kind}/a.png" for kind in kinds), Path("private.png").resolve().as_uri()]
    out = cli(*feed(*names), fails="1 picture left to fetch").out
    assert "3 fetched now, 0 already there, 5 dead links, 1 to try later" in out
    for reason in (
        "gone/a.png: HTTP 404",
        f"later: {site.url}/down/a.png: HTTP 500",
        "no readable picture",
        "larger than",
        "not an http or https",
    ):
        assert reason in out
    assert (site.asked["gone"], site.asked["down"], site.asked["busy"]) == (1, 3, 2)
    assert len([path for path in Path("shop").iterdir() if path.name != ".square-download"]) == 3


def test_concurrency_is_bounded(site, cli):
    cli(*feed(*(f"{site.url}/red/{n}.png" for n in range(20))), "--concurrency", 3)
    assert site.asked["red"] == 20 and site.most <= 3


def test_names_without_an_address(site, cli, encoder):
    cli(*feed("/red/a.png"), fails="--base-url says where")
    cli(*feed("/red/a.png"), "--base-url", site.url)
    assert "1 row, 0 with no image" in cli("index", "shop", "--metadata", "feed.csv").out
    cli(*feed(f"{site.url}/gone/a.png"), fails="no picture could be fetched")


@pytest.mark.parametrize(
    ("kind", "reason", "most"), [("closed", "3,600 seconds", 2), ("full", "stays busy", 11)]
)
def test_a_host_that_stays_busy_is_left_for_later_and_holds_up_no_other(site, cli, kind, reason, most):
    with serving() as other:
        feed(*(f"{site.url}/{kind}/{n}.png" for n in range(30)), f"{other.url}/red/a.png")
        done = downloading.download("feed.csv", "shop", concurrency=2)
    assert (done.fetched, done.dead, len(done.later)) == (1, {}, 30)
    assert all(reason in said for said in done.later.values()) and site.asked[kind] <= most


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("120", 120),
        ("1.5", 1.5),
        ("Wed, 21 Oct 2015 07:28:30 GMT", 30),
        ("Wednesday, 21-Oct-15 07:29:00 GMT", 60),
        ("Wed Oct 21 07:28:05 2015", 5),
        ("Wed, 21 Oct 2015 07:00:00 GMT", 0),
        ("Wed, 21 Oct 99999 07:00:00 GMT", None),
        ("soon", None),
        ("", None),
    ],
)
def test_retry_after_in_both_forms(value, expected):
    assert retry_after({"retry-after": value, "date": "Wed, 21 Oct 2015 07:28:00 GMT"}) == expected


@pytest.mark.parametrize("seconds_each", [0.5, 4])
def test_a_rate_limit_is_waited_out_and_then_mostly_kept(monkeypatch, seconds_each):
    clock = SimpleNamespace(now=1.0)
    monkeypatch.setattr(hosts, "time", SimpleNamespace(monotonic=lambda: clock.now))
    host, opens, refused, ended = Host("shop", retries=2, first_pause=0.5), 0.0, 0, []
    host.queue.extend(Job(str(n), "") for n in range(200))
    while host.queue:
        clock.now = max(clock.now + 0.01, host.next_start())
        if clock.now < opens:
            ended += host.settle(host.take(), Failure("HTTP 429", True, busy=True, pause=seconds_each))
            assert host.next_start() >= clock.now + seconds_each
            refused += 1
        else:
            ended += host.settle(host.take(), None)
            opens = clock.now + seconds_each
    assert [failure for _, failure in ended] == [None] * 200 and refused < 25


def test_two_downloads_at_once_fetch_nothing_twice(site, cli):
    feed(*(f"{site.url}/red/{n}.png" for n in range(20)))
    with ThreadPoolExecutor(2) as pool:
        both = list(pool.map(lambda _: downloading.download("feed.csv", "shop", concurrency=1), range(2)))
    assert sorted(done.fetched for done in both) == [0, 20] and site.asked["red"] == 20
