"""Imports a stage of the user's own, named as FILE.py:NAME or MODULE:NAME.

Only a command's flags and an experiment's file come here. Runs, indexes and the server may not import this
module (see pyproject.toml), so no name in a record, a folder's settings or a request can run any code.
"""

import inspect
import sys
import traceback
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from square.errors import SquareError
from square.system.files import fingerprint

# The top-level names of the modules that were loaded here. A traceback starts at the first of their frames.
_user_modules: set[str] = set()


def is_code(name: str) -> bool:
    return ":" in name or name.endswith(".py")


def load_stage(name: str | None, base: Path = Path()) -> Any:
    """The function or object that a stage's name stands for. A built-in name stays as it is."""
    if not name or not is_code(name):
        return name
    stage = _load(name, base)
    if not hasattr(stage, "name"):
        # So a.py:fuse and b.py:fuse are two methods, in tables and in the cache.
        with suppress(AttributeError, TypeError):
            object.__setattr__(stage, "name", Path(name).name)
    return stage


def load_encoder(name: str | None, base: Path = Path()) -> Any:
    """Like `load_stage`. open_clip's ARCH:TAG has a colon too, so a module counts only if it is there."""
    if not name or not is_code(name):
        return name
    source = name.rpartition(":")[0] or name
    return _load(name, base) if source.endswith(".py") or _is_module(source, base) else name


def user_traceback(error: BaseException) -> str:
    """The traceback from the user's first frame on, or nothing if it has no frame of theirs."""
    entry = error.__traceback__
    while entry and not _is_users(entry.tb_frame):
        entry = entry.tb_next
    # Code that does not compile has no frame, but the error itself shows the line.
    if entry or (_user_modules and isinstance(error, SyntaxError)):
        return "".join(traceback.format_exception(type(error), error, entry))
    return ""


def _load(name: str, base: Path) -> Any:
    if name.endswith(".py"):
        raise SquareError(f"say which function or class of {name} to use, as {name}:NAME")
    source, _, attribute = name.rpartition(":")
    module = _run_file(base / Path(source).expanduser()) if source.endswith(".py") else _import(source, base)
    if not hasattr(module, attribute):
        defined = [key for key, value in vars(module).items() if _home(value) == module.__name__]
        raise SquareError(f"{source} has no {attribute!r}; it defines {', '.join(defined) or 'no function'}")
    found = getattr(module, attribute)
    _user_modules.add(_top_level(_home(found)))
    return _instance(found, name) if inspect.isclass(found) else found


def _is_users(frame: FrameType) -> bool:
    return _top_level(frame.f_globals.get("__name__", "")) in _user_modules - {"square"}


def _run_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise SquareError(f"there is no file {path}")
    return _run_source(path.resolve(), path.read_bytes())


@cache
def _run_source(path: Path, source: bytes) -> ModuleType:
    """Runs once, so that the stages of one file can share a model."""
    _make_importable(path.parent)
    # Under its own name, a file such as random.py would take a library's place.
    module = ModuleType(f"own_{fingerprint(str(path))[:8]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    _user_modules.add(module.__name__)
    exec(compile(source, path, "exec"), vars(module))
    return module


def _import(name: str, base: Path) -> ModuleType:
    _user_modules.add(_top_level(name))
    if not _is_module(name, base):
        raise SquareError(f"there is no Python module {name!r}; a file is named as FILE.py:NAME")
    return import_module(name)


def _is_module(name: str, base: Path) -> bool:
    if not all(part.isidentifier() for part in name.split(".")):
        return False
    _make_importable(base.resolve())
    try:
        spec = find_spec(name)
    except ModuleNotFoundError as error:
        if not name.startswith(error.name or ""):
            raise  # The package is there, and one of its own imports failed.
        return False
    # Python takes any folder for a package, but such a one has no origin.
    return spec is not None and spec.origin is not None


def _make_importable(folder: Path) -> None:
    """It goes last, so that no file in it hides a library."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _instance(kind: type, name: str) -> Any:
    try:
        inspect.signature(kind).bind()
    except TypeError:
        raise SquareError(f"the class {name} needs arguments; make one in that file, and name it") from None
    return kind()


def _home(value: object) -> str:
    return str(getattr(value, "__module__", ""))


def _top_level(module: str) -> str:
    return module.partition(".")[0]
