"""Benchmark folders for tests: the real annotations where they exist, with small drawn images behind them."""

import io
import json
import os
import random
import shutil
from functools import cache

from PIL import Image

from square.datasets import Source, load_dataset
from square.datasets.circo import INFO
from square.datasets.damage import needed

COLOURS = ("red", "blue", "green")


def put(path, value, lines=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = "".join(json.dumps(record) + "\n" for record in value) if lines else json.dumps(value)
    path.write_text(text, encoding="utf-8")
    return path


def get(path):
    return json.loads(path.read_text(encoding="utf-8"))


@cache
def _picture(number):
    pixels = random.Random(number).randbytes(4 * 6 * 3)
    buffer = io.BytesIO()
    Image.frombytes("RGB", (4, 6), pixels).resize((16, 24)).save(buffer, "PNG")
    return buffer.getvalue()


def draw(paths, pictures=64):
    """Past the first `pictures`, files are hard links, which keeps a gallery of thousands quick."""
    paths = sorted(set(paths))
    for folder in {path.parent for path in paths}:
        folder.mkdir(parents=True, exist_ok=True)
    for number, path in enumerate(paths):
        if number < pictures:
            path.write_bytes(_picture(number))
        else:
            os.link(paths[number % pictures], path)


def draw_all(source, cache):
    draw(item.path for item in needed(load_dataset(source, cache).parts))


def own(root, queries, images=("a.png", "b.png", "c.png")):
    draw(root / "images" / name for name in images)
    put(root / "queries.jsonl", queries, lines=True)
    return Source(str(root))


def copied(shared, name, root):
    skip = shutil.ignore_patterns("submission_examples", "LICENSE")
    shutil.copytree(shared / "benchmarks" / name, root, ignore=skip, copy_function=shutil.copyfile)
    for folder, _, _ in os.walk(root):
        os.chmod(folder, 0o755)
    return root


def circo(shared, root, counts=None):
    """COCO's listing is not at hand, so the gallery is the images that the annotations name."""
    copied(shared, "circo", root)
    ids = set()
    for split, count in (counts or {"val": None, "test": None}).items():
        records = get(root / f"annotations/{split}.json")[:count]
        put(root / f"annotations/{split}.json", records)
        ids |= {key for r in records for key in (r["reference_img_id"], *r.get("gt_img_ids", ()))}
    put(root / INFO, {"images": [{"id": number, "file_name": f"{number:012}.jpg"} for number in sorted(ids)]})
    return root


def lcirr(shared, root, captions="data/L_cirr_val.json"):
    """CIRR's pairs with only the fields of L-CIRR's card, under other ids and with long texts."""
    copied(shared, "cirr", root)
    pairs = [
        {
            "pairid": number,
            "reference": pair["reference"],
            "target_hard": pair["target_hard"],
            "caption": "Keep the light and the background as they are. " * 11 + pair["caption"],
            "img_set": {"members": pair["img_set"]["members"]},
        }
        for number, pair in enumerate(get(root / "cirr/captions/cap.rc2.val.json"))
    ]
    put(root / captions, pairs)
    return root


def genecis_attributes(root, count=4):
    def entry(number):
        return {
            "image_id": str(number) if number % 2 else number,
            "instance_bbox": [3.5, 4, 6 + number % 3, 8],
        }

    for task in ("focus_attribute", "change_attribute"):
        records = [
            {
                "condition": "colour",
                "reference": entry(query),
                "target": entry(query + 1),
                "gallery": [entry(query + slot) for slot in range(2, 11)],
            }
            for query in range(count)
        ]
        put(root / f"genecis/{task}.json", records)
    return root


def pab(shared, root, count=None):
    records = get(shared / "benchmarks/golden/pab_synthetic.json")["annotations"]
    put(root / "annotation/test/attr.json", records[:count], lines=True)
    return root


def aicity(shared, root, gallery=40):
    base = copied(shared, "pab", root) / "name-masked_test-set"
    ids = (base / "query_index.txt").read_text().split()
    texts = [
        {"query_index": key, "caption": f"a person in {COLOURS[n % 3]}", "change": ""}
        for n, key in enumerate(ids)
    ]
    put(base / "query_text.json", texts[::-1], lines=True)
    draw(base / f"gallery/{number:015}.jpg" for number in range(gallery))
    return root
