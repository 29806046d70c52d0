"""`square serve` as a process of its own on loopback: a warm search, and many clients at once."""

import os
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count, product
from pathlib import Path

import httpx
import psutil
from harness import SETS, Row, interleave, own_cache

from square import Index
from square.pictures import images
from square.pictures.drawing import COLOURS

CLIENTS, SEARCHES, ROUNDS, GALLERY = 8, 400, 30, 120
# The allocator takes memory in steps, so less than this is not growth.
SLACK = 16 << 20
THINGS = ("shirt", "dress", "jacket", "hat", "skirt", "coat", "jumper", "shoe", "blouse", "vest", "scarf")
DETAILS = ("stripes", "dots", "flowers", "pockets", "buttons", "a zip", "a logo", "a check pattern", "lace")


@contextmanager
def serving(index: Index) -> Iterator[tuple[httpx.Client, psutil.Process]]:
    command = [sys.executable, "-m", "square", "serve", index.folder, "--port", "0", "--cache", index.cache]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env={**os.environ, "SQUARE_TOKEN": ""}
    ) as server:
        try:
            with httpx.Client(
                base_url=server.stdout.readline().strip(), timeout=120, trust_env=False
            ) as client:
                while client.get("/api/status").json()["state"] == "indexing":
                    time.sleep(0.1)
                yield client, psutil.Process(server.pid)
        finally:
            server.send_signal(signal.SIGINT)


def rows(work: Path) -> Iterator[Row]:
    photos = sorted((SETS / "clothing" / "images").iterdir())
    (work / "served").mkdir(parents=True)
    for photo in photos[:GALLERY]:
        (work / "served" / photo.name).symlink_to(photo)
    index = Index(work / "served", cache=own_cache(work / "server-cache"))
    index.update()
    encoder = index.embedder.encoder
    # No text or upload comes twice, so that the vector cache hides no encoding.
    texts = [
        f"a {colour} {thing} with {detail}" for detail, thing, colour in product(DETAILS, THINGS, COLOURS)
    ]
    chatter = ["hello", "I", "like", "this", "but", "could", "it", "be"]
    long_texts = [" ".join([*chatter, *text.split()][-12:]) for text in texts]
    numbers = count()

    def encode(photo: Path | None) -> None:
        if photo:
            encoder.encode_images([encoder.prepare(images.load(photo, side=encoder.decode_side))])
        encoder.encode_texts([texts[next(numbers) % len(texts)]])

    with serving(index) as (client, server):

        def search(photo: Path | None = None, texts: list[str] = texts) -> None:
            number = next(numbers) % len(texts)
            if photo:
                fields, files = {"text": texts[number]}, {"file": photo.read_bytes()}
                reply = client.post("/api/search/upload", data=fields, files=files)
            else:
                reference = index.ids[number % len(index.ids)]
                reply = client.post("/api/search", json={"text": texts[number], "images": [reference]})
            if reply.status_code != 200 or len(reply.json()["results"]) != min(20, GALLERY - (not photo)):
                raise RuntimeError(f"a search failed: {reply.status_code} {reply.text[:300]}")

        unseen, again = iter(photos[GALLERY:]), iter(photos[GALLERY:])
        times = interleave(lambda: encode(next(again)), lambda: search(next(unseen)), rounds=ROUNDS)
        yield Row("Warm search over HTTP: an upload and a text", "encoding both", *times)
        times = interleave(lambda: encode(None), search, rounds=ROUNDS)
        yield Row(
            "Warm search over HTTP: an indexed picture and a text",
            "encoding the text",
            *times,
        )
        times = interleave(lambda: encode(None), lambda: search(texts=long_texts), rounds=ROUNDS)
        yield Row("The same with a text of 12 words", "encoding the text", *times)

        def load(clients: int, searches: int) -> tuple[float, list[int]]:
            """Seconds a search, and the server's memory after each. One search in eight is an upload."""

            def one(photo: Path | None) -> int:
                search(photo)
                return server.memory_info().rss

            plan = [next(unseen) if n % 8 == 0 else None for n in range(searches)]
            start = time.perf_counter()
            with ThreadPoolExecutor(clients) as pool:
                memory = list(pool.map(one, plan))
            return (time.perf_counter() - start) / searches, memory

        alone, _ = load(1, SEARCHES // 10)
        together, memory = load(CLIENTS, SEARCHES)
        # The first quarter starts the worker threads.
        quarter = SEARCHES // 4
        early, late = statistics.median(memory[quarter : 2 * quarter]), statistics.median(memory[-quarter:])
        verdict = "no growth" if late - early < SLACK else "GROWTH"
        note = (
            f"no error; {verdict}: {early / 2**20:.0f} MiB in the 2nd quarter, {late / 2**20:.0f} in the 4th"
        )
        yield Row(
            f"{CLIENTS} clients, {SEARCHES} searches, time a search",
            "one client",
            alone,
            together,
            note,
        )
