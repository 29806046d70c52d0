"""Finds a model's files and its exact revision, without loading it and, once cached, without a network."""

import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from square.errors import SquareError, first_line
from square.system.digests import file_digests
from square.system.files import fingerprint, read_json


@dataclass(frozen=True)
class Checkpoint:
    # A hub id, or a local folder's absolute path.
    name: str
    # The hub's commit, or a hash of the folder's files.
    revision: str
    local: bool

    @property
    def config(self) -> dict[str, Any]:
        return dict(read_json(self.file("config.json")))

    def file(self, name: str) -> Path:
        return Path(self.name, name) if self.local else hub_file(self.name, name, self.revision)

    def load(self, loader: Any, **options: Any) -> Any:
        """Calls a transformers class's `from_pretrained` on this very revision."""
        from transformers.utils import logging

        logging.set_verbosity_error()
        if not sys.stderr.isatty():
            logging.disable_progress_bar()
        try:
            # Given a hub id, even at a pinned commit, transformers asks the hub, and waits if it is away.
            if not self.local and (folder := self._downloaded(loader)):
                with suppress(OSError, ValueError):
                    return loader.from_pretrained(folder, **options)
            if self.local:
                return loader.from_pretrained(self.name, **options)
            _prepare_download()
            return loader.from_pretrained(self.name, revision=self.revision, **options)
        except ImportError as error:
            # transformers names the package that a quantised or unusual checkpoint needs.
            reason = " ".join(str(error).split())[:300]
            raise SquareError(f"cannot load model {self.name}, for want of a package: {reason}") from None
        except (OSError, ValueError) as error:
            raise SquareError(f"cannot load model {self.name}: {first_line(error)}{_advice(error)}") from None
        except Exception as error:
            # The hub's HTTP client has errors of its own, which are no OSErrors.
            if not type(error).__module__.startswith(("httpx", "httpcore", "huggingface_hub")):
                raise
            raise SquareError(
                f"cannot download model {self.name}: {first_line(error)}{_advice(error)}"
            ) from None

    def _downloaded(self, loader: Any) -> Path | None:
        """The model's folder in the hub's cache, or None if its tokenizer may not be downloaded yet."""
        folder = self.file("config.json").parent
        if loader.__name__ not in ("AutoTokenizer", "AutoProcessor"):
            return folder
        # transformers builds a tokenizer from whatever files it finds, with no error if one is missing.
        # The hub's cache records under .no_exist the files that a model does not have.
        absent = folder.parents[1] / ".no_exist" / folder.name
        return folder if any((place / "tokenizer.json").exists() for place in (folder, absent)) else None


def locate(name: str, cache: Path) -> Checkpoint:
    """`name` is a local folder or a hub id, which may end in `@REVISION`."""
    folder = Path(name).expanduser()
    if (folder / "config.json").is_file():
        files = sorted(path for path in folder.iterdir() if path.is_file() and path.name[0] != ".")
        revision = fingerprint([str(digest) for digest in file_digests(files, cache)])
        return Checkpoint(str(folder.resolve()), revision, local=True)
    if name.startswith((".", "/", "~")):
        raise SquareError(f"unknown model {name}: no such folder with a config.json")
    repo, _, revision = name.partition("@")
    return Checkpoint(repo, hub_file(repo, "config.json", revision or "main").parent.name, local=False)


def pinned(name: str, revision: str | None) -> str:
    """The name that loads this very revision again. Folders and open_clip models have only one."""
    return name if not revision or ":" in name or Path(name).is_absolute() else f"{name}@{revision}"


def cached_hub_file(repo: str, name: str, revision: str) -> Path | None:
    from huggingface_hub.constants import HF_HUB_CACHE

    # The hub cache's documented layout. Importing the client to ask takes a fifth of a whole search.
    home = Path(HF_HUB_CACHE, f"models--{repo.replace('/', '--')}")
    branch = home / "refs" / revision
    commit = branch.read_text().strip() if branch.is_file() else revision
    cached = home / "snapshots" / commit / name
    return cached if cached.is_file() else None


def hub_file(repo: str, name: str, revision: str) -> Path:
    if cached := cached_hub_file(repo, name, revision):
        return cached
    from huggingface_hub import hf_hub_download

    _prepare_download()
    try:
        return Path(hf_hub_download(repo, name, revision=revision))
    except Exception as error:  # The client's errors share no base class.
        raise SquareError(
            f"cannot get model {repo}: it is no local folder, and the hub gave no {name} "
            f"({first_line(error)}){_advice(error) or '; check the name and the network'}"
        ) from None


def _prepare_download() -> None:
    from huggingface_hub import constants

    from square.system import proxies

    if not constants.HF_HUB_OFFLINE:
        proxies.check_proxy_settings()
        proxies.exempt_if_local(constants.ENDPOINT)


def _advice(error: Exception) -> str:
    from huggingface_hub import constants

    from square.system.proxies import proxy_setting

    said = f"{type(error).__name__} {error}".lower()
    if "gated" in said:
        return "; it is gated, so accept its terms on its hub page, then run `hf auth login`"
    if re.search("connect|proxy", said) and (setting := proxy_setting(constants.ENDPOINT)):
        return f"; check the proxy in {setting}"
    return ""
