"""Any open_clip model, named `ARCH:TAG`, `ARCH:FILE`, `ARCH:FILE@TAG` or `hf-hub:OWNER/NAME`."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray
from PIL.Image import Image

from square.encoders.base import EncoderInfo, Unsupported
from square.encoders.torch_base import TorchEncoder
from square.errors import SquareError, first_line
from square.system.devices import best_device
from square.system.digests import file_digests
from square.system.files import fingerprint, read_json
from square.system.hub import hub_file

CONFIG = "open_clip_config.json"


def load(name: str, precision: str, cache: Path) -> "OpenClipEncoder | None":
    if ":" not in name or Path(name).is_dir():
        return None
    if precision == "int8":
        raise Unsupported(name, "it is an open_clip model")
    return OpenClipEncoder(name, precision, cache)


class _Loaded(NamedTuple):
    model: Any
    transform: Any


class OpenClipEncoder(TorchEncoder):
    def __init__(self, name: str, precision: str, cache: Path) -> None:
        self.arch, _, self.pretrained = name.partition(":")
        # For weights in a file: how its pictures are prepared, where that is not open_clip's default.
        self._preprocessing: dict[str, Any] = {}
        if self.arch == "hf-hub":
            weights = _hub_weights(self.pretrained)
            self.arch, self.pretrained = f"local-dir:{weights.parent}", ""
            identity = [read_json(weights.with_name(CONFIG))]
        else:
            file, _, tag = self.pretrained.rpartition("@")
            if Path(file).is_file():
                self.pretrained = file
            else:
                tag = ""  # Any @ is part of the file's name.
            weights = self._weights()
            if Path(self.pretrained).is_file():
                name = f"{self.arch}:{weights.resolve()}" + (f"@{tag}" if tag else "")
                self._preprocessing = _preprocessing(self.arch, weights, tag)
            identity = [self.arch]
        identity.append(str(file_digests([weights], cache)[0]))
        if self._preprocessing:
            identity.append(self._preprocessing)
        super().__init__(EncoderInfo(name, fingerprint(identity), precision))

    def _weights(self) -> Path:
        import open_clip

        if self.arch not in open_clip.list_models():
            raise SquareError(f"unknown open_clip architecture {self.arch}; see open_clip.list_models()")
        if Path(self.pretrained).is_file():
            return Path(self.pretrained)
        config = open_clip.get_pretrained_cfg(self.arch, self.pretrained)
        if not config:
            tags = ", ".join(open_clip.list_pretrained_tags_by_model(self.arch)) or "none are published"
            raise SquareError(f"{self.arch} needs weights after the colon: a file or a tag ({tags})")
        quick_gelu = config.get("quick_gelu", False)
        if quick_gelu != open_clip.get_model_config(self.arch).get("quick_gelu", False):
            arch = f"{self.arch}-quickgelu" if quick_gelu else self.arch.replace("-quickgelu", "")
            raise SquareError(f"these weights need another activation; use {arch}:{self.pretrained}")
        try:
            return Path(open_clip.download_pretrained(config))
        except Exception as error:  # Hub and URL downloads fail in different ways.
            raise SquareError(
                f"cannot get model {self.arch}:{self.pretrained}: {first_line(error)}"
            ) from None

    @cached_property
    def _loaded(self) -> _Loaded:
        import open_clip

        try:
            model, _, transform = open_clip.create_model_and_transforms(
                self.arch,
                self.pretrained or None,
                precision=self.info.precision,
                device=best_device(),
                **{f"image_{name}": value for name, value in self._preprocessing.items()},
            )
        except Exception as error:  # A wrong file fails in torch, safetensors or pickle.
            raise SquareError(f"cannot load model {self.info.name}: {first_line(error)}") from None
        return _Loaded(model.eval(), transform)

    @cached_property
    def _tokenizer(self) -> Any:
        import open_clip

        return open_clip.get_tokenizer(self.arch)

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


def _hub_weights(repo: str) -> Path:
    """The safetensors file, unless only the pickled one is downloaded or published."""
    folder = hub_file(repo, CONFIG, "main").parent
    safe, pickled = "open_clip_model.safetensors", "open_clip_pytorch_model.bin"
    if (folder / safe).exists() or not (folder / pickled).exists():
        with suppress(SquareError):
            return hub_file(repo, safe, folder.name)
    return hub_file(repo, pickled, folder.name)


def _preprocessing(arch: str, weights: Path, tag: str) -> dict[str, Any]:
    """How to prepare pictures for a file of weights: from its tag, its config file, or its architecture."""
    import open_clip

    tags = open_clip.list_pretrained_tags_by_model(arch)
    if tag and tag not in tags:
        raise SquareError(f"{arch} has no tag {tag}; choose from {', '.join(tags) or 'none'}")
    if tag:
        configs = [open_clip.get_pretrained_cfg(arch, tag)]
    elif weights.with_name(CONFIG).is_file():
        configs = [read_json(weights.with_name(CONFIG)).get("preprocess_cfg", {})]
    else:
        configs = [open_clip.get_pretrained_cfg(arch, published) for published in tags] or [{}]
    first, *others = map(_without_defaults, configs)
    if any(other != first for other in others):
        raise SquareError(
            f"{arch}'s checkpoints prepare pictures differently, and {weights.name} does not say how; "
            f"put its {CONFIG} beside it, or add @TAG, one of {', '.join(tags)}"
        )
    return first


def _without_defaults(config: dict[str, Any]) -> dict[str, Any]:
    from open_clip.transform import PreprocessCfg

    values = {name: config.get(name) for name in ("mean", "std", "interpolation", "resize_mode")}
    values = {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}
    defaults = vars(PreprocessCfg)
    return {name: value for name, value in values.items() if value not in (None, defaults[name])}
