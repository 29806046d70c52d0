"""Puts the names of earlier releases back, each with a DeprecationWarning. `tables/` lists them."""

import sys
import warnings
from collections.abc import Callable
from functools import reduce, wraps
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import MethodType, ModuleType
from typing import Any

from square._compat.tables import ADAPTED, MOVED, RETIRED

_OLD_NAMES = MOVED.keys() | RETIRED.keys()
# The modules that have lost a name, or hold something that is adapted.
_CHANGED_MODULES = {name.partition(":")[0] for name in _OLD_NAMES | ADAPTED.keys() if ":" in name}
_CHANGED_MODULES |= {name.rpartition(".")[0] for name in _OLD_NAMES if ":" not in name}


def install() -> None:
    sys.meta_path.insert(0, _Finder())
    _restore_names(sys.modules["square"], "")


def _dotted(name: str) -> str:
    return "square." + name.replace(":", ".")


def _short_name(module: ModuleType) -> str:
    return module.__name__.removeprefix("square").lstrip(".")


def _resolve(name: str) -> Any:
    module, _, attributes = name.partition(":")
    return reduce(getattr, filter(None, attributes.split(".")), import_module(f"square.{module}"))


def _warn(old: str) -> None:
    successor = _dotted(MOVED[old]) if old in MOVED else RETIRED[old][1]
    # The warning belongs to the first caller outside this file.
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_code.co_filename == __file__:
        level, frame = level + 1, frame.f_back
    warnings.warn(f"{_dotted(old)} is deprecated; use {successor}", DeprecationWarning, stacklevel=level)


def _successor(old: str) -> Any:
    _warn(old)
    return _resolve(MOVED[old] if old in MOVED else RETIRED[old][0])


def _restore_names(module: ModuleType, here: str) -> None:
    """Gives a module and its classes the old names that are listed under `here`."""
    own_getattr = vars(module).get("__getattr__")

    def find(name: str) -> Any:
        if f"{here}:{name}" in _OLD_NAMES:
            return _successor(f"{here}:{name}")
        if f"{here}.{name}".lstrip(".") in _OLD_NAMES:
            return import_module(f"{module.__name__}.{name}")
        if own_getattr:
            return own_getattr(name)
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    vars(module)["__getattr__"] = find
    for name in _OLD_NAMES | ADAPTED.keys():
        home, _, path = name.partition(":")
        if home != here or not path:
            continue
        class_name, _, attribute = path.rpartition(".")
        owner = getattr(module, class_name) if class_name else module
        if name in ADAPTED:
            current = getattr(owner, attribute)
            adapted = _adapted(current, ADAPTED[name])
            setattr(owner, attribute, staticmethod(adapted) if isinstance(current, MethodType) else adapted)
        elif class_name:
            setattr(owner, attribute, _RenamedMember(name) if name in MOVED else _RetiredMember(name))


def _adapted(function: Callable[..., Any], adapter: str) -> Callable[..., Any]:
    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        return _resolve(adapter)(function, *arguments, **keywords)

    return call


class _RetiredMember:
    """A method or property that a class has lost. Its code is a function or property in this package."""

    def __init__(self, name: str) -> None:
        self.name, self.attribute = name, name.rpartition(".")[2]

    def __get__(self, instance: object, owner: type) -> Any:
        if self.attribute in getattr(instance, "__dict__", ()):
            return vars(instance)[self.attribute]
        return _successor(self.name).__get__(instance, owner)

    def __set__(self, instance: object, value: object) -> None:
        code = _successor(self.name)
        if isinstance(code, property) and code.fset:
            code.fset(instance, value)
        else:
            vars(instance)[self.attribute] = value


class _RenamedMember:
    """The old name of a method, property or attribute."""

    def __init__(self, name: str) -> None:
        self.name, self.new_name = name, MOVED[name].rpartition(".")[2]

    def __get__(self, instance: object, owner: type) -> Any:
        _warn(self.name)
        return getattr(owner, self.new_name, self) if instance is None else getattr(instance, self.new_name)

    def __set__(self, instance: object, value: object) -> None:
        _warn(self.name)
        setattr(instance, self.new_name, value)


class _OldModuleLoader:
    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        """The old path gives the successor itself, so that setting a name in it takes effect."""
        successor = _successor(_short_name(module))
        _restore_names(successor, _short_name(module))
        sys.modules[module.__name__] = successor


class _RestoringLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _restore_names(module, _short_name(module))


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, short_name = name.partition(".")
        if package != "square":
            return None
        if short_name in _OLD_NAMES:
            return ModuleSpec(name, _OldModuleLoader())  # type: ignore[arg-type]
        if short_name in _CHANGED_MODULES and (spec := PathFinder.find_spec(name, path)) and spec.origin:
            spec.loader = _RestoringLoader(name, spec.origin)
            return spec
        return None
