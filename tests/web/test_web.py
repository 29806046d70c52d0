"""The JSON API, through a real server on loopback."""

import io
import json
import os
import socket
import struct
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import httpx
import pytest
from browser import serving, until
from fakes import FakeMLLM, colour_answer, main_colour, read_grid
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from square import Assistant, Index
from square.mllms.base import Answer
from square.pictures.drawing import COLOURS, SHAPES, draw_shape
from square.web import schemas
from square.web.app import MLLM_WAITING
from square.web.names import id_of, name_of
from square.web.server import Access, listen
from square.web.service import Service

QUERY = {"images": ["red/star.png"], "text": "in blue"}


@pytest.fixture
def folder(tmp_path):
    for colour, shape in product(COLOURS, SHAPES):
        (tmp_path / "photos" / colour).mkdir(parents=True, exist_ok=True)
        draw_shape(shape, colour).save(tmp_path / "photos" / colour / f"{shape}.png")
    return tmp_path / "photos"


@pytest.fixture
def index(folder, cache, encoder):
    return Index(folder)


@pytest.fixture
def api(index):
    with serving(Service(index)) as client:
        yield client


def ids(response):
    assert response.status_code == 200, response.text
    return [result["id"] for result in response.json()["results"]]


def refused(response, status, words):
    assert response.status_code == status, response.text
    assert list(response.json()) == ["error"] and words in response.json()["error"], response.text
    assert "\n" not in response.json()["error"]


def picture(response):
    assert response.headers["content-type"] == "image/jpeg", response.text
    return Image.open(io.BytesIO(response.content))


def encoded(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def test_search_agrees_with_the_index_page_by_page(api, index, folder):
    steering = {"avoid": ["green"], "keep": 0.2}
    hits = index.search(folder / "red/star.png", "in blue", top=50, **steering)
    pages = [api.post("/api/search", json={**QUERY, **steering, "top": 10, "offset": n}) for n in (0, 10, 20)]
    assert [name for page in pages for name in ids(page)] == [hit.id for hit in hits]
    assert [page.json()["more"] for page in pages] == [True, True, False]
    result = pages[1].json()["results"][0]
    assert (result["path"], result["score"], result["first_rank"]) == (str(hits[10].path), hits[10].score, 11)
    under = ids(api.post("/api/search", json={**QUERY, "under": "green"}))
    assert (
        sorted(under) == ids(api.get("/api/gallery?under=green")) == sorted(f"green/{s}.png" for s in SHAPES)
    )
    assert api.get("/api/folders").json() == [{"id": c, "name": c, "images": 4} for c in sorted(COLOURS)]


def test_query_texts_are_encoded_once_and_never_stored(api, cache, encoder, monkeypatch):
    (stored,) = cache.glob("vectors/*/texts/vectors.f32")
    before, seen, encode = stored.read_bytes(), [], encoder.default.encode_texts
    monkeypatch.setattr(encoder.default, "encode_texts", lambda texts: seen.extend(texts) or encode(texts))
    for offset in (0, 20):
        assert ids(api.post("/api/search", json={"text": "a blue secret", "offset": offset}))
    assert seen == ["a blue secret"] and stored.read_bytes() == before


def test_an_upload_searches_like_the_file_itself(api, folder):
    expected = ids(api.post("/api/search", json={**QUERY, "avoid": ["green", "black"]}))
    files = {"file": ("../../mine.png", (folder / "red/star.png").read_bytes())}
    fields = {"text": "in blue", "avoid": ["green", "black"]}
    at_once = api.post("/api/search/upload", files=files, data=fields)
    kept = api.post("/api/upload", files=files).json()
    assert at_once.json()["images"] == [kept["id"]]
    assert ids(at_once) == ids(api.post("/api/search", json={**fields, "images": [kept["id"]]})) == expected
    assert "red/star.png" not in expected
    assert main_colour(picture(api.get(kept["thumbnail"]))) == "red"


def test_catalogue_filters_groups_and_describes(index, tmp_path):
    rows = [f"{c}/{s}.png,{s},{10 * n}" for n, c in enumerate(COLOURS) for s in SHAPES]
    (tmp_path / "shop.csv").write_text("\n".join(["path,sku,price", *rows]))
    index.update(metadata=tmp_path / "shop.csv")
    with serving(Service(index)) as api:
        assert {"sku", "price"} <= set(api.get("/api/status").json()["columns"])
        found = api.post("/api/search", json={**QUERY, "where": "price < 25", "group_by": "sku"}).json()
        columns = sorted((r["columns"]["sku"], r["columns"]["price"]) for r in found["results"])
        assert columns == [("circle", 10), ("square", 10), ("triangle", 10)]
        cheap = api.get("/api/gallery", params={"where": "price < 5"}).json()
        assert [r["columns"]["price"] for r in cheap["results"]] == [0] * 4 and cheap["total"] == 4
        refused(api.post("/api/search", json={**QUERY, "where": "cost < 5"}), 400, "price")


def test_mistakes_get_one_line(api, index, monkeypatch):
    for body, status, words in [
        ({}, 400, "needs a reference image, a text, or both"),
        ({"text": "x" * 2001}, 422, "text: String should have at most 2000"),
        ({"text": "x", "avoid": ["x"] * 9}, 422, "at most 8 things to avoid"),
        ({"text": "x", "top": 201}, 422, "top:"),
        ({"text": "x", "keep": float("nan")}, 422, "keep:"),
        ({"text": "\ud800"}, 422, "text:"),
        ({"text": "x", "were": "price < 5"}, 422, "were:"),
        ({"text": "x", "where": "price < 5"}, 400, "--metadata"),
        ({"text": "x", "caption": {"caption": "x", "extra": {"a": ["b"] * 300}}}, 422, "200 texts"),
        ({"images": ["a\nb.png"]}, 404, "not in the index"),
        ({"images": ["upload:" + "0" * 32]}, 404, "upload the picture again"),
    ]:
        sent = api.post("/api/search", content=json.dumps(body), headers={"content-type": "application/json"})
        refused(sent, status, words)
    refused(api.post("/api/search", data={"text": "x"}), 422, "must be JSON")
    refused(api.post("/api/search/upload", data={"text": "x"}), 422, "file:")
    refused(api.post("/api/caption", json=QUERY), 400, "--mllm")
    refused(api.post("/api/rerank", json=QUERY), 400, "--topk")
    monkeypatch.setattr(index.storage, "collection", lambda *_, **__: 1 / 0)
    refused(api.post("/api/search", json=QUERY), 500, "the server failed")


def test_bad_uploads_are_refused_and_not_kept(api, cache):
    def send(data):
        return api.post("/api/upload", files={"file": data})

    def claiming(side):
        good = encoded(Image.new("L", (1, 1)))
        header = b"IHDR" + struct.pack(">II", side, side) + good[24:29]
        return good[:12] + header + struct.pack(">I", zlib.crc32(header)) + good[33:]

    refused(send(b""), 415, "not an image")
    refused(send(b"<svg onload=alert(1)>"), 415, "not an image")
    refused(send(encoded(draw_shape("star", "red"))[:400]), 415, "truncated")
    # These hold one pixel, so decoding them would say something else.
    refused(send(claiming(8001)), 413, "64 megapixels")
    refused(send(claiming(60_000)), 413, "64 megapixels")
    assert not list(cache.glob("shelves/*/uploads/**/*.val"))


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("path", ["/api/upload", "/api/search"])
def test_a_long_body_is_refused_before_its_end(api, path, chunked):
    upload = path == "/api/upload"
    size = schemas.MAX_UPLOAD + 200_000 if upload else schemas.MAX_JSON + 1
    kind = "multipart/form-data; boundary=b" if upload else "application/json"
    length = "Transfer-Encoding: chunked" if chunked else f"Content-Length: {size}"
    with socket.create_connection((api.base_url.host, api.base_url.port), 30) as line:
        line.sendall(
            f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {kind}\r\n{length}\r\n\r\n".encode()
        )
        if chunked:
            part = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'.ljust(size)
            line.sendall(b"%x\r\n%s\r\n" % (size, part))
        reply = b""
        while not reply.endswith(b"}"):
            reply += line.recv(4096) or pytest.fail(f"closed after {reply}")
    assert reply.startswith(b"HTTP/1.1 413") and (b"32 MB" if upload else b"200 kB") in reply


def test_only_indexed_pictures_are_served(folder, cache, encoder, tmp_path):
    for path in (tmp_path / "outside.png", folder / ".hidden.png"):
        draw_shape("star", "red").save(path)
    with serving(Service(Index(folder, exclude=["black"]))) as api:
        assert picture(api.get("/api/image?id=red/star.png")).size == (224, 224)
        outside = [
            "../outside.png",
            "%2e%2e/outside.png",
            str(tmp_path / "outside.png"),
            "upload:../../../.square-cache",
        ]
        for name in [*outside, ".hidden.png", "black/star.png", "red", f"{api.base_url}/static/icon.svg"]:
            refused(api.get("/api/image", params={"id": name}), 404, "")
            refused(api.post("/api/search", json={"images": [name]}), 404, "")
        assert picture(api.get("/api/image?id=red/star.png&box=0,0,0.5,0.25")).size == (112, 56)
        refused(api.get("/api/image?id=red/star.png&box=1,1"), 400, "a box is left,top,right,bottom")
        # Thumbnails are kept, so they outlast the drive.
        (folder / "red/star.png").unlink()
        assert main_colour(picture(api.get("/api/image?id=red/star.png"))) == "red"
        refused(api.get("/api/image?id=red/star.png&size=large"), 404, "No such file")


def test_any_format_and_any_name_reaches_the_browser_upright(tmp_path, cache, encoder):
    (tmp_path / "odd").mkdir()
    service = Service(Index(tmp_path / "odd"))
    tall = draw_shape("square", "blue").resize((64, 128))
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "a camera"
    files = {
        b"turned.jpg": encoded(tall.transpose(Image.Transpose.ROTATE_90), "JPEG", exif=exif),
        b"caf\xe9/caf\xe9.heic": encoded(tall, "HEIF"),
        b"<b>&#?+ 100%41.tif": encoded(tall, "TIFF"),
        b"upload:cmyk.jpg": encoded(tall.convert("CMYK"), "JPEG"),
    }
    for name, data in files.items():
        path = tmp_path / "odd" / os.fsdecode(name)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(data)
    with serving(service) as api:
        results = api.get("/api/gallery").json()["results"]
        assert {r["name"] for r in results} == {name.decode(errors="backslashreplace") for name in files}
        for result in results:
            for seen in (picture(api.get(result[size])) for size in ("thumbnail", "large")):
                assert (seen.size, seen.mode, main_colour(seen), dict(seen.getexif())) == (
                    tall.size,
                    "RGB",
                    "blue",
                    {},
                )
            others = ids(api.post("/api/search", json={"images": [result["id"]]}))
            assert len(others) == 3 and result["id"] not in others
        (subfolder,) = api.get("/api/folders").json()
        assert ids(api.post("/api/search", json={"text": "blue", "under": subfolder["id"]})) == [
            "caf%E9/caf%E9.heic"
        ]


@given(st.lists(st.sampled_from([b"%", b"41", b"upload:", b"\xc3", b"\xa9", b"\xff", b"/", b"+ "])))
def test_ids_lose_nothing(pieces):
    name = os.fsdecode(b"".join(pieces))
    assert name_of(id_of(name).encode().decode()) == name and not id_of(name).startswith("upload:")


def test_other_sites_are_kept_out(api):
    for host in ("localhost:1", "LOCALHOST", "[::1]:8000", "127.0.0.1"):
        assert api.get("/", headers={"host": host}).status_code == 200
    for host in ("shop.example", "localhost.example", "127.0.0.1.example", "192.0.2.1", "a@localhost", ""):
        refused(api.get("/api/status", headers={"host": host}), 400, "unknown host")
    for origin in ("https://shop.example", "null", "http://127.0.0.1:1"):
        refused(api.post("/api/search", json=QUERY, headers={"origin": origin}), 403, "another site")
    assert ids(api.post("/api/search", json=QUERY, headers={"origin": str(api.base_url)}))
    for path in ("/", "/api/status", "/nowhere"):
        assert "default-src 'none'; script-src 'self';" in api.get(path).headers["content-security-policy"]
    assert [api.get(path).status_code for path in ("/docs", "/redoc", "/static/%2e%2e/app.py")] == [404] * 3
    schema = api.get("/openapi.json").json()
    assert {"where", "group_by", "images"} <= schema["components"]["schemas"]["Search"]["properties"].keys()
    assert list(schema["paths"]["/api/search/upload"]["post"]["requestBody"]["content"]) == [
        "multipart/form-data"
    ]


def test_any_host_but_loopback_gets_a_token(monkeypatch):
    monkeypatch.delenv("SQUARE_TOKEN", raising=False)
    assert [Access.of(host).token for host in ("127.0.0.1", "localhost", "::1")] == [None] * 3
    opened = [
        *map(Access.of, ("0.0.0.0", "", "::", "192.0.2.1", "shop.example")),
        Access.of("::1", ["shop.example"]),
    ]
    assert len({access.token for access in opened}) == len(opened)
    assert all(len(a.token) >= 32 and a.address(80).endswith(f":80/?token={a.token}") for a in opened)
    monkeypatch.setenv("SQUARE_TOKEN", "chosen")
    assert [Access.of(host).token for host in ("127.0.0.1", "0.0.0.0")] == ["chosen"] * 2
    assert "chosen" not in Access.of("0.0.0.0").address(80)


def test_a_token_guards_everything(index):
    with serving(Service(index), token="sesame", names=("shop.example",)) as api:
        for path in (
            "/",
            "/openapi.json",
            "/api/status?token=sesame",
            "/api/image?id=red/star.png",
            "/?token=x",
        ):
            for headers in ({}, {"authorization": "Bearer sesam"}, {"authorization": b"Bearer \xe9"}):
                refused(api.get(path, headers=headers), 401, "token")
        for host, status in (("shop.example", 200), ("192.0.2.1:80", 200), ("other.example", 400)):
            assert (
                api.get("/", headers={"authorization": "Bearer sesame", "host": host}).status_code == status
            )
        entered = api.get("/?text=blue&token=sesame")
        assert entered.headers["location"] == "/?text=blue"
        assert "HttpOnly" in entered.headers["set-cookie"] and "sesame" not in entered.headers["set-cookie"]
        assert ids(api.post("/api/search", json=QUERY))


def test_search_works_while_indexing(index, encoder, monkeypatch):
    go_on, encode = threading.Event(), encoder.default.encode_images

    def held(prepared):
        if encoder.default.images > 4 and len(prepared) > 1:
            go_on.wait(30)
        return encode(prepared)

    monkeypatch.setattr(encoder.default, "encode_images", held)
    with serving(Service(index), wait=False) as api:
        until(lambda: api.get("/api/status").json()["done"])
        status = api.get("/api/status").json()
        assert [status[key] for key in ("state", "images", "done", "total")] == ["indexing", 4, 4, 24]
        assert len(ids(api.post("/api/search", json={"text": "red"}))) == 4
        go_on.set()
        until(lambda: api.get("/api/status").json()["state"] == "ready")
        assert api.get("/api/gallery").json()["total"] == 24


def test_a_failed_update_is_told(tmp_path, cache, encoder):
    (tmp_path / "empty").mkdir()
    with serving(Service(Index(tmp_path / "empty"))) as api:
        status = api.get("/api/status").json()
        assert status["state"] == "failed" and "no images to index" in status["message"]
        assert ids(api.get("/api/gallery")) == []


def test_caption_and_rerank(index):
    model = FakeMLLM()
    with serving(Service(index, assistant=Assistant(model, topk=6, method="grid"))) as api:
        assert ids(api.post("/api/search", json=QUERY)) and not model.requests
        written = api.post("/api/caption", json=QUERY).json()["caption"]
        assert (written["caption"], written["reference_caption"]) == ("a blue thing", "a red thing")
        first = ids(api.post("/api/search", json={**QUERY, "caption": written}))
        reply = api.post("/api/rerank", json={**QUERY, "caption": written})
        assert ids(reply)[0] == "blue/star.png" and ids(reply)[6:] == first[6:]
        assert [first[r["first_rank"] - 1] for r in reply.json()["results"]] == ids(reply)
        tiles = read_grid(picture(api.get(reply.json()["grid"])))
        assert [main_colour(tiles[n]) for n in range(1, 7)] == [name.split("/")[0] for name in first[:6]]
        assert ids(api.post("/api/rerank", json={**QUERY, "caption": written, "top": 1})) == ["blue/star.png"]

        model.answer = lambda parts: '{"caption": "half \\ud83d", "reasoning": "\\ud83d"}'
        assert api.post("/api/caption", json={"text": "odd"}).json()["caption"]["caption"] == "half ?"
        model.answer = lambda parts: Answer(error="it is down")
        assert api.post("/api/caption", json={"text": "red"}).json() == {
            "caption": None,
            "notes": ["Searching without a caption: it is down"],
        }
        kept = api.post("/api/rerank", json={"text": "red"})
        assert ids(kept) == ids(api.post("/api/search", json={"text": "red"}))
        assert (kept.json()["method"], kept.json()["notes"]) == (
            "none",
            ["Keeping the first pass: it is down"],
        )


def test_a_busy_mllm_holds_up_no_search(index):
    go_on = threading.Event()
    model = FakeMLLM(lambda parts: go_on.wait(30) and colour_answer(parts))
    with serving(Service(index, assistant=Assistant(model))) as api, ThreadPoolExecutor(20) as pool:

        def ask(number):
            return api.post("/api/caption", json={"text": f"blue {number}"})

        asked = [pool.submit(ask, 0)]
        until(lambda: model.requests)
        # One who gives up leaves the queue, and the model never hears of it.
        with pytest.raises(httpx.ReadTimeout):
            api.post("/api/caption", json={"text": "abandoned"}, timeout=0.2)
        threading.Event().wait(1)
        asked += [pool.submit(ask, number) for number in range(1, MLLM_WAITING + 3)]
        until(lambda: sum(future.done() for future in asked) >= 2)
        assert ids(api.post("/api/search", json=QUERY)) and picture(api.get("/api/image?id=red/star.png"))
        assert len(model.requests) == 1
        go_on.set()
        assert (
            sorted(future.result().status_code for future in asked) == [200] * (MLLM_WAITING + 1) + [503] * 2
        )
        assert len(model.requests) == MLLM_WAITING + 1


def test_a_batch_equals_its_searches(api, index, folder, tmp_path):
    rows = "".join(f"{n},{colour}/star.png;{colour}/circle.png,{n}\n" for n, colour in enumerate(COLOURS))
    (tmp_path / "shop.csv").write_text("sku,images,price\n" + rows)
    index.use_catalogue(tmp_path / "shop.csv")
    alone = [QUERY, {"product": 1, "exclude": ["2", "red/star.png"]}]
    wrong = [{"id": "x", "reference": "nothing"}, {"reference": str(folder / "red/star.png")}, {}]
    shared = {"top": 3, "where": "price < 4"}
    answers = api.post("/api/search/batch", json={"queries": [*wrong, *alone], **shared}).json()["answers"]
    assert all(one["error"] and not one["results"] for one in answers[:3]) and answers[0]["id"] == "x"
    for answer, query in zip(answers[3:], alone, strict=True):
        assert answer["results"] == api.post("/api/search", json=query | shared).json()["results"]
    assert {one["columns"]["sku"] for one in answers[4]["results"]} == {0, 3}
    refused(api.post("/api/search/batch", json={"queries": [QUERY] * 1001}), 422, "at most 1000 queries")
    refused(api.post("/api/search/batch", json={"queries": [QUERY] * 101, "top": 200}), 400, "20,000 results")


def test_the_command_takes_a_feed_and_points_to_one(cli, folder, encoder, monkeypatch):
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: None)
    (folder / "feed.csv").write_text("sku,image\n1,red/star.png\n")
    assert f"add --metadata {folder / 'feed.csv'}" in cli("serve", folder, "--port", 0).err
    assert "--metadata" not in cli("serve", folder, "--port", 0, "--metadata", folder / "feed.csv").err
    assert Index(folder).columns == ["sku", "image"]


def test_the_command(cli, folder, encoder, mllm, monkeypatch):
    started = []
    monkeypatch.delenv("SQUARE_TOKEN", raising=False)
    monkeypatch.setattr("square.web.server.make_app", lambda service, *_: started.append(service.status()))
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: None)
    for flags in ([], ["--mllm", "m"], ["--topk", 4, "--fusion", "sqaf"]):
        assert cli("serve", folder, "--port", 0, *flags).out.startswith("http://127.0.0.1:")
    seen = [(status.captions, status.topk, status.steering) for status in started]
    assert seen == [(False, None, True), (True, None, True), (False, 4, False)]
    cli("serve", folder, "--port", 0, "--no-update", fails="leave out --no-update")
    with listen("127.0.0.1", 0) as taken:
        cli("serve", folder, "--port", taken.getsockname()[1], fails="is in use; choose another with --port")
