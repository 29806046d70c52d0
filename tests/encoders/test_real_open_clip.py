"""The default encoder in open_clip's format, with its real weights."""

import numpy as np
import pytest

from square import defaults
from square.encoders import load_encoder
from square.encoders.openclip_files import find_model
from square.pictures.drawing import draw_garment

pytestmark = pytest.mark.weights

NAME = "hf-hub:timm/ViT-B-16-SigLIP2"
DRESS = draw_garment("dress", "red", "striped")
# The two libraries resize with different filters, so only the first is the same to both.
PICTURES = [DRESS.resize((224, 224)), DRESS.resize((300, 500))]
# open_clip also drops punctuation.
TEXTS = ["A red striped Dress", "ein blaues Hemd"]


def vectors(encoder):
    pictures = encoder.encode_images([encoder.prepare(picture) for picture in PICTURES])
    return np.concatenate([pictures, encoder.encode_texts(TEXTS)])


def test_both_libraries_agree_and_a_cached_model_needs_no_network(cache, tmp_path, monkeypatch):
    reference = load_encoder(defaults.ENCODER, "fp32", cache)
    wanted, calibration = vectors(reference), reference.calibration
    del reference
    downloaded = load_encoder(NAME, "fp32", cache)
    assert downloaded.fits("a " * 63) and not downloaded.fits("a " * 64)

    asked = []
    monkeypatch.setattr("socket.getaddrinfo", lambda *address, **_: asked.append(address))
    monkeypatch.setattr("socket.socket.connect", lambda *address: asked.append(address))
    encoder = load_encoder(NAME, "fp32", cache)
    same_size, resized, *texts = (vectors(encoder) * wanted).sum(axis=1)
    assert min(same_size, *texts) > 0.9999 and resized > 0.98
    assert encoder.calibration == pytest.approx(calibration, abs=1e-3)

    folder = tmp_path / "my model"
    folder.mkdir()
    for file in find_model(NAME).folder.iterdir():
        (folder / file.name).symlink_to(file.resolve())
    # A hub model is loaded as the folder that it is cached in, so a copy needs no second load.
    assert load_encoder(str(folder), "fp32", cache).info.key == encoder.info.key
    by_tag = load_encoder("ViT-B-16-SigLIP2:webli", "fp32", cache)
    np.testing.assert_allclose(vectors(by_tag), vectors(encoder), atol=1e-6)
    assert asked == []
