"""The cache's vectors, and the embedding that fills it."""

from pathlib import Path

from square import encoders
from square.encoders.own import EncoderLike, as_encoder
from square.store.embedder import Embedder
from square.store.given import GivenVectors


def open_embedder(encoder: EncoderLike, precision: str, cache: Path, folder: Path | None = None) -> Embedder:
    """`encoder` is a model's name, an object of the user's own, or an .npz file of vectors for `folder`."""
    if not isinstance(encoder, str | Path):
        return Embedder(as_encoder(encoder), cache)
    if str(encoder).lower().endswith(".npz"):
        return GivenVectors(Path(encoder).expanduser().resolve(), cache, folder)
    return Embedder(encoders.load_encoder(str(encoder), precision, cache), cache)
