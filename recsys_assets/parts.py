"""Registers of the pipeline's named parts: candidate sources, features and towers."""

import importlib
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from recsys_assets.errors import RecsysError

Part = TypeVar("Part")


class Parts(Generic[Part]):
    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.by_name: dict[str, Part] = {}

    def register(self, name: str) -> Callable[[Part], Part]:
        def add(part: Part) -> Part:
            self.by_name[name] = part
            return part

        return add

    def named(self, name: str) -> Part:
        if name not in self.by_name:
            raise RecsysError(
                f'This code has no {self.kind} named "{name}". It has {", ".join(sorted(self.by_name))}. If it is one '
                "of your own, name its module in the setting plugins. If a stored model asks for it, `recsys run` "
                "trains one that doesn't."
            )
        return self.by_name[name]

    def names(self, without: Iterable[str]) -> list[str]:
        left_out = {name: self.named(name) for name in without}
        return sorted(self.by_name.keys() - left_out)


def import_plugins(modules: Iterable[str]) -> None:
    for module in modules:
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise RecsysError(
                f'Can\'t import the plugin "{module}": {error}. Install it, or add it to PYTHONPATH.'
            ) from error
