"""Keeps every module path and name of an earlier release importable."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# An earlier module, and its successor. Or a name in an earlier module, and where it is now.
MOVED = {
    "asking": "mllms.query_prompt",
    "cache": "system.cache",
    "catalogue.joined": "catalogue.lookup",
    "catalogue.joined:best_of_each": "gallery.scope:best_of_each",
    "catalogue.joining": "catalogue.matching",
    "catalogue.reading": "catalogue.released",
    "catalogue.table:write_table": "catalogue.released:write_table",
    "catalogue.values": "catalogue.released",
    "cli.benchmarks:compare": "cli.papers:compare",
    "demo": "cli.demo",
    "devices": "system.devices",
    "digests": "system.digests",
    "drawing": "pictures.drawing",
    "ebr.grid:*": "pictures.tiling",
    "ebr.rerankers": "ebr.stage",
    "ebr.rerankers:Reranker": "ebr.stage:Reranking",
    "ebr.rerankers:grid_request": "ebr.grid:grid_request",
    "files": "system.files",
    "gallery.cluster": "store.cluster",
    "gallery.embedder": "store.embedder",
    "gallery.encoding": "store.local",
    "gallery.folder": "folder.updating",
    "gallery.lance": "gallery.approximate",
    "gallery.manifest": "folder.manifest",
    "gallery.metadata": "catalogue.metadata",
    "gallery.scan": "folder.scan",
    "gallery.settings": "folder.settings",
    "gallery.store": "store.vectors",
    "hub": "system.hub",
    "images": "pictures.images",
    "progress": "system.progress",
    "prompts": "mllms.prompts",
    "runs.asking": "runs.plans",
    "runs.asking:answer_status": "runs.record:answer_status",
    "runs.folder": "runs.record",
    "scoring": "gallery.scoring",
    "sheet": "cli.sheet",
    "sqaf.describe": "sqaf.small_model",
    "sqaf.described": "sqaf.retired",
    "web.cases": "evaluation.report.cases",
    "web.embedder": "store.embedder",
    "web.embedder:ServingEmbedder": "store.embedder:ForgetfulEmbedder",
    "web.pictures": "web.library",
    "web.report": "evaluation.report.page",
    "web.shelf": "store.shelf",
}


def moved_from(module: str) -> Callable[[str], Any]:
    """A `__getattr__` for a module, which finds the names and submodules that have left it."""
    here = module.removeprefix("square").lstrip(".")

    def find(name: str) -> Any:
        if not name.startswith("__"):
            if target := MOVED.get(f"{here}:{name}"):
                home, _, new_name = target.partition(":")
                return getattr(import_module(f"square.{home}"), new_name)
            if f"{here}.{name}".lstrip(".") in MOVED:
                return import_module(f"{module}.{name}")
            if rest := MOVED.get(f"{here}:*"):
                return getattr(import_module(f"square.{rest}"), name)
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    return find


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        moved = name.startswith("square.") and name.removeprefix("square.") in MOVED
        return ModuleSpec(name, self) if moved else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        """The old path gives the successor itself, so that setting a name in it takes effect."""
        here = module.__name__.removeprefix("square.")
        successor = import_module(f"square.{MOVED[here]}")
        for name in (key.partition(":")[2] for key in MOVED if key.startswith(f"{here}:")):
            setattr(successor, name, moved_from(module.__name__)(name))
        sys.modules[module.__name__] = successor


def install() -> None:
    sys.meta_path.append(_Finder())
