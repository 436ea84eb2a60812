"""Classes by name, each imported when it is first asked for. A run uses few of them."""

import importlib
from collections.abc import Iterator, Mapping
from typing import TypeVar, cast

_T = TypeVar("_T")


class Registry(Mapping[str, _T]):
    def __init__(self, package: str | None, places: Mapping[str, str]) -> None:
        """Each of `places` is `module.Class`, within `package`."""
        self._package = package
        self._places = places

    def __getitem__(self, name: str) -> _T:
        module, _, kind = self._places[name].partition(".")
        return cast("_T", getattr(importlib.import_module(f"{self._package}.{module}"), kind))

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)
