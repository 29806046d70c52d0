"""Finds an open_clip model's files by its name. Whatever is cached is found without a network."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from square.errors import SquareError, first_line
from square.system.files import read_json
from square.system.hub import cached_hub_file, hub_file

CONFIG = "open_clip_config.json"
SAFE_WEIGHTS, PICKLED_WEIGHTS = "open_clip_model.safetensors", "open_clip_pytorch_model.bin"
TOKENIZER = "tokenizer.json"


@dataclass(frozen=True)
class ModelFiles:
    # A name that finds them again from any working folder.
    name: str
    weights: Path
    # The model is one of open_clip's architectures, or else is described by the config in a folder.
    arch: str | None = None
    folder: Path | None = None
    # How an architecture's pictures are prepared, where that is not open_clip's default.
    preprocessing: dict[str, Any] = field(default_factory=dict)
    # Whether a tag names the weights, so that they always go with this preprocessing.
    is_published: bool = False


def find_model(name: str) -> ModelFiles:
    """`name` is `hf-hub:OWNER/NAME`, `local-dir:FOLDER`, `ARCH:TAG`, `ARCH:FILE` or `ARCH:FILE@TAG`."""
    kind, _, source = name.partition(":")
    if kind == "hf-hub":
        repo, _, revision = source.partition("@")
        folder = hub_file(repo, CONFIG, revision or "main").parent
        return ModelFiles(name, _hub_weights(repo, folder.name), folder=folder)
    if kind == "local-dir":
        folder = Path(source).expanduser().resolve()
        return ModelFiles(f"local-dir:{folder}", _folder_weights(folder), folder=folder)
    return _by_architecture(kind, source)


def find_tokenizer(name: str, folder: Path | None) -> str:
    """The tokenizer in the model's folder, or else the one that the model's config names.

    From a folder that lacks its files, transformers builds an empty tokenizer, and gives no error.
    """
    if folder and (folder / TOKENIZER).is_file():
        return str(folder)
    if Path(name).is_dir():
        return name
    try:
        return str((cached_hub_file(name, TOKENIZER, "main") or _download_tokenizer(name)).parent)
    except SquareError:
        # It may have another kind of vocabulary, which transformers finds, or says why it cannot.
        return name


def _download_tokenizer(repo: str) -> Path:
    commit = hub_file(repo, "tokenizer_config.json", "main").parent.name
    for optional in ("special_tokens_map.json", "config.json"):
        with suppress(SquareError):
            hub_file(repo, optional, commit)
    # This one comes last, so that a folder that has it is whole.
    return hub_file(repo, TOKENIZER, commit)


def _hub_weights(repo: str, revision: str) -> Path:
    """The safetensors file, unless only the pickled one is downloaded or published."""
    for name in (SAFE_WEIGHTS, PICKLED_WEIGHTS):
        if cached := cached_hub_file(repo, name, revision):
            return cached
    with suppress(SquareError):
        return hub_file(repo, SAFE_WEIGHTS, revision)
    return hub_file(repo, PICKLED_WEIGHTS, revision)


def _folder_weights(folder: Path) -> Path:
    """The file that open_clip loads from this folder."""
    if not (folder / CONFIG).is_file():
        raise SquareError(f"unknown model {folder}: no such folder with an {CONFIG}")
    for name in (SAFE_WEIGHTS, "open_clip_pytorch_model.safetensors", PICKLED_WEIGHTS):
        if (folder / name).is_file():
            return folder / name
    others = [path for path in folder.iterdir() if path.suffix in (".safetensors", ".bin", ".pth")]
    if len(others) != 1:
        problem = "several files of weights" if others else "no weights"
        raise SquareError(f"{folder} holds {problem}; name the model's {SAFE_WEIGHTS} or {PICKLED_WEIGHTS}")
    return others[0]


def _by_architecture(arch: str, source: str) -> ModelFiles:
    import open_clip

    if arch not in open_clip.list_models():
        raise SquareError(
            f"unknown open_clip architecture {arch}; see open_clip.list_models(), "
            "or name an encoder of your own as FILE.py:NAME"
        )
    # An @ may also be part of the file's name.
    before_tag, _, tag_after_file = source.rpartition("@")
    for file, tag in ((before_tag, tag_after_file), (source, "")):
        weights = Path(file).expanduser()
        if weights.is_file():
            name = f"{arch}:{weights.resolve()}" + (f"@{tag}" if tag else "")
            return ModelFiles(name, weights, arch, preprocessing=_preprocessing(arch, weights, tag))
    weights = _published_weights(arch, source)
    preprocessing = _without_defaults(open_clip.get_pretrained_cfg(arch, source))
    return ModelFiles(f"{arch}:{source}", weights, arch, preprocessing=preprocessing, is_published=True)


def _published_weights(arch: str, tag: str) -> Path:
    import open_clip

    config = open_clip.get_pretrained_cfg(arch, tag)
    if not config:
        tags = ", ".join(open_clip.list_pretrained_tags_by_model(arch)) or "none are published"
        raise SquareError(f"{arch} needs weights after the colon: a file or a tag ({tags})")
    quick_gelu = config.get("quick_gelu", False)
    if quick_gelu != open_clip.get_model_config(arch).get("quick_gelu", False):
        other = f"{arch}-quickgelu" if quick_gelu else arch.replace("-quickgelu", "")
        raise SquareError(f"these weights need another activation; use {other}:{tag}")
    # With nothing after its last slash, the repository has the usual file.
    if config.get("hf_hub", "").endswith("/"):
        return _hub_weights(config["hf_hub"].rstrip("/"), "main")
    try:
        return Path(open_clip.download_pretrained(config))
    except Exception as error:  # Hub and URL downloads fail in different ways.
        raise SquareError(f"cannot get model {arch}:{tag}: {first_line(error)}") from None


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
