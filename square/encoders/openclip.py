"""Any open_clip model. `openclip_files.py` says how one is named."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray
from PIL.Image import Image

from square.encoders.base import EncoderInfo, Unsupported
from square.encoders.openclip_files import CONFIG, find_model, find_tokenizer
from square.encoders.torch_base import TorchEncoder
from square.errors import SquareError, first_line
from square.system.devices import best_device
from square.system.digests import file_digests
from square.system.files import fingerprint, read_json


def load(name: str, precision: str, cache: Path) -> "OpenClipEncoder | None":
    folder = Path(name).expanduser()
    # A folder in both formats is left to transformers, unless it is named as local-dir:FOLDER.
    if (folder / CONFIG).is_file() and not (folder / "config.json").is_file():
        name = f"local-dir:{folder}"
    elif ":" not in name or folder.is_dir():
        return None
    if precision == "int8":
        raise Unsupported(name, "it is an open_clip model")
    return OpenClipEncoder(name, precision, cache)


class _Loaded(NamedTuple):
    model: Any
    transform: Any


class OpenClipEncoder(TorchEncoder):
    def __init__(self, name: str, precision: str, cache: Path) -> None:
        self._files = files = find_model(name)
        architecture = read_json(files.folder / CONFIG) if files.folder else files.arch
        identity = [architecture, str(file_digests([files.weights], cache)[0])]
        if files.preprocessing and not files.is_published:
            identity.append(files.preprocessing)
        super().__init__(EncoderInfo(files.name, fingerprint(identity), precision))

    @property
    def _model_name(self) -> str:
        return self._files.arch or f"local-dir:{self._files.folder}"

    @cached_property
    def _loaded(self) -> _Loaded:
        import open_clip

        try:
            # Given a tag, open_clip would ask the hub again, so it is given the file.
            model, transform = open_clip.create_model_from_pretrained(
                self._model_name,
                None if self._files.folder else str(self._files.weights),
                precision=self.info.precision,
                device=best_device(),
                **{f"image_{name}": value for name, value in self._files.preprocessing.items()},
            )
        except Exception as error:  # A wrong file fails in torch, safetensors or pickle.
            raise SquareError(f"cannot load model {self.info.name}: {first_line(error)}") from None
        return _Loaded(model.eval(), transform)

    @cached_property
    def _tokenizer(self) -> Any:
        try:
            return self._load_tokenizer()
        except Exception as error:  # It fails in open_clip, transformers or the hub's client.
            raise SquareError(f"cannot load the tokenizer of {self.info.name}: {first_line(error)}") from None

    def _load_tokenizer(self) -> Any:
        import open_clip
        from open_clip.tokenizer import DEFAULT_CONTEXT_LENGTH, HFTokenizer

        folder = self._files.folder
        config = (
            read_json(folder / CONFIG)["model_cfg"]
            if folder
            else open_clip.get_model_config(self._model_name)
        )
        text = config.get("text_cfg") or config.get("multimodal_cfg") or {}
        if not text.get("hf_tokenizer_name"):
            return open_clip.get_tokenizer(self._model_name)
        # open_clip would look only in a folder, whole or not, and for an architecture always ask the hub.
        options = text.get("tokenizer_kwargs", {}) | {
            "trust_remote_code": False,
            "split_special_tokens": True,
        }
        return HFTokenizer(
            find_tokenizer(text["hf_tokenizer_name"], folder),
            context_length=text.get("context_length", DEFAULT_CONTEXT_LENGTH),
            tokenizer_mode=text.get("tokenizer_mode"),
            **options,
        )

    @cached_property
    def calibration(self) -> tuple[float, float] | None:
        """Only the models with SigLIP's loss have a bias."""
        model = self._loaded.model
        if getattr(model, "logit_bias", None) is None:
            return None
        return model.logit_scale.exp().item(), model.logit_bias.item()

    @cached_property
    def decode_side(self) -> int | None:
        size = self._loaded.model.visual.image_size
        return self._decode_side(size if isinstance(size, int) else max(size))

    def prepare(self, image: Image) -> NDArray[Any]:
        return self._loaded.transform(image).numpy()

    def _image_features(self, pixels: Any) -> Any:
        return self._loaded.model.encode_image(pixels)

    def _tokenize(self, texts: Sequence[str], length: int | None = None) -> Any:
        with self._tokenizing:
            return self._tokenizer(list(texts), context_length=length)

    def fits(self, text: str) -> bool:
        # The tokenizers differ, but all truncate: the text fits if more room changes none of its tokens.
        length = self._tokenizer.context_length
        return bool((self._tokenize([text], length) == self._tokenize([text], length + 1)[:, :length]).all())

    def _text_features(self, texts: Sequence[str]) -> Any:
        return self._loaded.model.encode_text(self._tokenize(texts).to(best_device()))
