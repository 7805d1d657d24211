"""Registers of the pipeline's named parts: candidate sources, features and towers."""

import importlib
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

from recsys_assets.errors import RecsysError

Part = TypeVar("Part")
T = TypeVar("T")


class Parts(Generic[Part]):
    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.by_name: dict[str, Part] = {}
        self.modules: dict[str, str] = {}
        """Where each part is defined."""

    def add(self, name: str, part: Part, module: str) -> None:
        if not name.isidentifier():
            raise RecsysError(f'{module} names a {self.kind} "{name}". Use letters, digits and underscores only.')
        if self.modules.setdefault(name, module) != module:
            raise RecsysError(f'Both {self.modules[name]} and {module} define a {self.kind} "{name}". Rename yours.')
        self.by_name[name] = part

    def register(self, name: str) -> Callable[[Part], Part]:
        def add_class(part: Part) -> Part:
            self.add(name, part, part.__module__)
            return part

        return add_class

    def named(self, name: str) -> Part:
        if name not in self.by_name:
            raise RecsysError(
                f'This code has no {self.kind} named "{name}". It has {", ".join(sorted(self.by_name))}. If it is one '
                "of your own, name its module in the setting plugins."
            )
        return self.by_name[name]

    def names(self, without: Iterable[str], plugins: Iterable[str]) -> list[str]:
        """The built-in parts and those of these plugins' packages. The process may have imported another home's too."""
        left_out = {name: self.named(name) for name in without}
        packages = {_package(module) for module in (__name__, *plugins)}
        return sorted(name for name in self.by_name.keys() - left_out if _package(self.modules[name]) in packages)


def import_plugins(modules: Iterable[str]) -> None:
    for module in modules:
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise RecsysError(
                f'Can\'t import the plugin "{module}": {error}. Install it, or add it to PYTHONPATH.'
            ) from error


def with_plugins(modules: Iterable[str], function: Callable[..., T], *arguments: Any) -> T:
    """For a call that may run in another process."""
    import_plugins(modules)
    return function(*arguments)


def _package(module: str) -> str:
    return module.partition(".")[0]
