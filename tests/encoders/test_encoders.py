import numpy as np
import pytest
from fakes import ColourEncoder
from hypothesis import given
from hypothesis import strategies as st

import square
from square.encoders import SHORT_NAMES, load_encoder
from square.encoders.chunks import chunks
from square.errors import SquareError
from square.pictures.drawing import draw_shape
from square.store.embedder import Embedder
from square.system.devices import best_device

PICTURES = [draw_shape("star", "red"), draw_shape("circle", "blue").resize((90, 200))]
TEXTS = ["a Red star", "a much longer text of a circle"]


@pytest.fixture(
    scope="module", params=["tiny_blip", "tiny_clip", "tiny_naflex", "tiny_metaclip_2", "tiny_open_clip"]
)
def name(request, tmp_path_factory):
    import tiny_encoders

    return getattr(tiny_encoders, request.param)(tmp_path_factory.mktemp("model"))


def own_similarities(name):
    """Image by text, as the model's own library computes them."""
    import open_clip
    import torch
    import transformers

    with torch.no_grad():
        if name.startswith("Tiny:"):
            model, _, transform = open_clip.create_model_and_transforms("Tiny", name.removeprefix("Tiny:"))
            pixels = torch.stack([transform(picture) for picture in PICTURES])
            images, texts, *_ = model.eval()(pixels, open_clip.get_tokenizer("Tiny")(TEXTS))
            return images @ texts.T
        kind = transformers.AutoConfig.from_pretrained(name).model_type
        padding = {"padding": True}
        if kind == "siglip2":  # As its model card says to.
            padding = {"padding": "max_length", "max_length": 40, "return_attention_mask": False}
        inputs = {
            **transformers.AutoImageProcessor.from_pretrained(name)(PICTURES, return_tensors="pt"),
            **transformers.AutoTokenizer.from_pretrained(name)(
                TEXTS, **padding, return_token_type_ids=False, return_tensors="pt"
            ),
        }
        if kind == "blip":
            model = transformers.BlipForImageTextRetrieval.from_pretrained(name)
            return model(**inputs, use_itm_head=False).itm_score
        output = transformers.AutoModel.from_pretrained(name)(**inputs)
        return output.image_embeds @ output.text_embeds.T


def test_similarities_equal_the_librarys_own(name, cache):
    encoder = load_encoder(name, "exact", cache)
    images = encoder.encode_images([encoder.prepare(picture) for picture in PICTURES])
    tolerance = 1e-5 if best_device() == "cpu" else 1e-2
    np.testing.assert_allclose(images @ encoder.encode_texts(TEXTS).T, own_similarities(name), atol=tolerance)
    np.testing.assert_allclose(
        encoder.encode_texts(TEXTS[:1])[0], encoder.encode_texts(TEXTS)[0], atol=tolerance
    )


def test_fits_is_exact(name, cache):
    encoder = load_encoder(name, "exact", cache)
    words = 33 if getattr(encoder, "kind", "") == "blip" else 38
    assert encoder.fits("a " * words) and not encoder.fits("a " * (words + 1))


def test_a_folder_is_searched_through_it(name, cache, shapes):
    index = square.Index(shapes / "images", encoder=name)
    index.update()
    PICTURES[0].save(shapes / "copy.bmp")
    assert index.search(shapes / "copy.bmp", fusion="sum")[0].id == "red-star.png"


def test_short_names_are_published_laion_weights():
    import open_clip

    assert all(open_clip.get_pretrained_cfg(*name.split(":")) for name in SHORT_NAMES.values())


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("ViT-B-32:", "needs weights after the colon"),
        ("ViT-B-32:openai", "use ViT-B-32-quickgelu:openai"),
        ("ViT-Z:laion", "unknown open_clip architecture"),
        ("./nowhere", "no such folder"),
        ("not a model!", "cannot get model not a model!"),
    ],
)
def test_a_wrong_name_is_an_error_and_never_random_weights(cache, name, cause):
    with pytest.raises(SquareError, match=cause):
        load_encoder(name, "exact", cache)


@given(st.text("ab .,!\n。", max_size=200), st.integers(1, 30))
def test_chunks_fit_and_lose_nothing(text, room):
    pieces = chunks(text, lambda piece: len(piece.strip()) <= room)
    assert all(len(piece) <= room for piece in pieces)
    assert "".join("".join(pieces).split()) == "".join(text.split())


def test_a_long_text_is_cut_at_sentences_and_the_telling_one_counts_most(cache):
    filler, encoder = "This sentence has exactly seven words here. ", ColourEncoder()
    assert [len(piece.split()) for piece in chunks(filler * 3, encoder.fits)] == [7, 7, 7]
    assert [len(piece.split()) for piece in chunks(filler * 40, encoder.fits)] == [14] * 20
    embedder = Embedder(encoder, cache)
    images = encoder.encode_images([encoder.prepare(picture) for picture in PICTURES])
    long, blue = embedder.texts([filler * 5 + "It is blue.", "blue"], images)
    assert long @ blue > 0.99 and embedder.chunked_texts == 1
