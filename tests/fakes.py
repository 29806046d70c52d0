"""Stand-ins for models. They enter through the real protocols, and they look at the pixels."""

import base64
import io
import json
import re
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from square.data import unit
from square.encoders import Encoder, EncoderInfo
from square.mllms.base import MLLM, Answer
from square.pictures.drawing import COLOURS


def colour_shares(image):
    """How much of the picture has each of the named colours."""
    pixels = np.asarray(image.resize((24, 24), Image.Resampling.NEAREST), float).reshape(-1, 1, 3)
    return (np.abs(pixels - list(COLOURS.values())).max(axis=2) < 30).mean(axis=0)


def main_colour(image):
    return list(COLOURS)[colour_shares(image).argmax()]


def named_colour(text):
    return next(iter(re.findall("|".join(COLOURS), text)), None)


class ColourEncoder(Encoder):
    """Knows the six named colours, in pixels and in words, and tells other pictures apart by their layout."""

    batch_size = 4

    def __init__(self, name="colours", precision="fp32"):
        self.info = EncoderInfo(name, name, precision)
        self.images = 0

    def prepare(self, image):
        layout = np.asarray(image.resize((2, 2), Image.Resampling.BOX), float).ravel() / 255
        return np.concatenate([unit(colour_shares(image)), 0.1 * layout, [0.05]])

    def encode_images(self, prepared):
        self.images += len(prepared)
        return unit(np.stack(prepared))

    def fits(self, text):
        return len(text.split()) <= 20

    def encode_texts(self, texts):
        return unit([[text.lower().count(name) for name in COLOURS] + [0] * 12 + [0.05] for text in texts])


class OwnEncoder:
    """A user's encoder, with only what docs/python.md asks for."""

    name = "mine"

    def __init__(self):
        self.inner, self.texts = ColourEncoder(), 0

    def encode_images(self, images):
        return 3 * self.inner.encode_images([self.inner.prepare(image) for image in images])

    def encode_texts(self, texts):
        self.texts += len(texts)
        return self.inner.encode_texts(texts).tolist()


def read_grid(grid):
    """Each mark's tile, found from the pixels alone: dark frames, and the digits in their top bars."""
    grey = np.asarray(grid.convert("L"))
    labels, _ = ndimage.label(ndimage.binary_fill_holes(grey < 110))
    tiles = {}
    for rows, columns in ndimage.find_objects(labels):
        cell = grey[rows, columns]
        if min(cell.shape) < 30:
            continue
        # The bar ends where the frame's right half stops being dark.
        dark = cell[2:, cell.shape[1] // 2 : -3].max(axis=1) < 110
        bar = 2 + max(n for n in range(min(len(dark), 44)) if dark[n]) + 1
        tile = grid.crop((columns.start + 4, rows.start + bar + 1, columns.stop - 4, rows.stop - 4))
        mark = _read_number(cell[2 : bar - 2, 3:-3] > 128)
        assert mark not in tiles
        tiles[mark] = tile
    return tiles


def _glyph(ink):
    rows, columns = np.nonzero(ink)
    box = ink[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    shape = np.asarray(
        Image.fromarray(box.astype(np.uint8) * 255).resize((32, 20), Image.Resampling.BILINEAR)
    )
    return np.append(ndimage.gaussian_filter(shape / 255, 1).ravel(), 8 * box.shape[1] / box.shape[0])


@cache
def _numbers():
    glyphs = []
    for number in range(1, 37):
        image = Image.new("L", (200, 120))
        ImageDraw.Draw(image).text((10, 10), str(number), 255, ImageFont.load_default(76), stroke_width=1.2)
        glyphs.append(_glyph(np.asarray(image) > 128))
    return np.array(glyphs)


def _read_number(ink):
    return 1 + int(np.linalg.norm(_numbers() - _glyph(ink), axis=1).argmin())


def colour_answer(parts):
    """What a model that knows colours would say. In a grid, it puts the colour asked for first."""
    text = "".join(part for part in parts if isinstance(part, str))
    images = [part for part in parts if not isinstance(part, str)]
    wanted = named_colour(re.search(r"searcher's words: (.*)", text)[1])
    if "grid of" not in text:
        seen = f"a {main_colour(images[0])} thing" if images else ""
        return json.dumps({"caption": f"a {wanted or 'plain'} thing", "reference_caption": seen})
    tiles = read_grid(images[-1])

    def unlike(mark):
        # Of the right colour, the tile with the reference's outline.
        outlines = [np.asarray(i.convert("L").resize((16, 16))) < 225 for i in (tiles[mark], images[0])]
        return main_colour(tiles[mark]) != wanted, (outlines[0] != outlines[1]).sum(), mark

    ranking = sorted(tiles, key=unlike)
    return json.dumps({"ranking": ranking, "fits": [n for n in ranking if main_colour(tiles[n]) == wanted]})


def counting_answer(parts):
    """What a small model says of any grid. It is quick, and needs no particular pictures."""
    text = "".join(part for part in parts if isinstance(part, str))
    grid = re.search(r"grid of (\d+)", text)
    return str(list(range(int(grid[1]), 0, -1))) if grid else '{"caption": "a red thing"}'


class FakeMLLM(MLLM):
    local = True
    batch_size = 2

    def __init__(self, answer=colour_answer, name="fake"):
        self.identity = {"model": name}
        self.answer = answer
        self.requests = []

    def generate(self, requests):
        self.requests += requests
        answers = [self.answer(request.parts) for request in requests]
        return [a if isinstance(a, Answer) else Answer(a, input_tokens=7, output_tokens=3) for a in answers]

    def score(self, requests):
        self.requests += requests
        return [Answer(score=5.0 if self._shows(*request.parts) else -5.0) for request in requests]

    @staticmethod
    def _shows(picture, question):
        return main_colour(picture) == named_colour(question)


def parts_of(body):
    """A chat request's text and images."""
    return [
        part["text"]
        if part["type"] == "text"
        else Image.open(io.BytesIO(base64.b64decode(part["image_url"]["url"].partition(",")[2])))
        for part in body["messages"][0]["content"]
    ]


def completion(text, finish="stop", **message):
    return {
        "choices": [{"message": {"role": "assistant", "content": text, **message}, "finish_reason": finish}],
        "usage": {"prompt_tokens": 11, "completion_tokens": 5},
    }


def answer_batch(source, target, answer=colour_answer):
    """Writes the output of a batch file, as a provider would. Returns how many requests it held."""
    requests = [json.loads(line) for line in Path(source).read_text().splitlines()]
    answers = [
        {"custom_id": one["custom_id"], "response": {"body": completion(answer(parts_of(one["body"])))}}
        for one in requests
    ]
    Path(target).write_text("\n".join(map(json.dumps, answers)))
    return len(requests)


class ScriptedServer(ThreadingHTTPServer):
    """An OpenAI-compatible server on loopback. `script` maps a request's body to a status and a body."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script = lambda body: (200, completion(colour_answer(parts_of(body))))
        self.bodies = []
        self.keys = []
        self.headers = {"Retry-After-Ms": "1"}
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, request, address):
        pass  # A client that timed out has hung up.


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.bodies.append(body)
        self.server.keys.append(self.headers["Authorization"])
        status, reply = self.server.script(body)
        data = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        for name, value in self.server.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass
