"""What an `Embedder` makes of a user's own `compute` function and encoder."""

import pickle
from types import SimpleNamespace

import pytest
from fakes import ColourEncoder

from square._compat.stores import PASSING
from square.item import Item
from square.store.embedder import Embedder
from square.store.local import TransientFailure


@pytest.fixture
def items(shapes):
    return [Item("star", shapes / "images/red-star.png")]


@pytest.mark.parametrize(
    ("reason", "damaged"),
    [("no luck", {0}), (TransientFailure("no luck"), set()), ("no luck" + PASSING, set())],
)
def test_only_a_transient_failure_is_tried_again(cache, items, reason, damaged):
    def compute(encoder, uncached):
        yield {item.id: reason for item in uncached}

    result = Embedder(ColourEncoder(), cache).embed(items, compute=compute)
    assert (result.errors, result.damaged) == ({0: "no luck"}, damaged)
    assert type(result.errors[0]) is str


def test_an_encoder_of_the_released_protocol_gets_the_default_capabilities(cache, items):
    inner = ColourEncoder()
    members = ("info", "batch_size", "decode_side", "prepare", "encode_images", "fits", "encode_texts")
    released = SimpleNamespace(**{name: getattr(inner, name) for name in members})
    embedder = Embedder(released, cache)
    assert (embedder.whole_queries, embedder.calibration) == (False, None)
    assert embedder.images(items) @ embedder.without_text_cache().texts(["red"])[0] > 0.9
    assert pickle.loads(pickle.dumps(embedder.encoder)).info == inner.info
    released.calibration = (20.0, -15.0)
    assert embedder.calibration == (20.0, -15.0)
