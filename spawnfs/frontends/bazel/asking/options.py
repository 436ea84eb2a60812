"""The options in force, as Bazel lists them once it has read rc files, configs and old names."""

from collections.abc import Iterable

from spawnfs.checking.graph import grouped

ON, OFF = "true", "false"


class BazelOptions:
    """Each word is `--name=VALUE`, `--name` or `--noname`, and the weakest comes first."""

    def __init__(self, words: Iterable[str]) -> None:
        self.words = list(words)
        self._values = grouped(map(_setting, self.words))
        self.names = self._values.keys()

    def values(self, name: str) -> list[str]:
        return self._values.get(name, [])

    def value(self, name: str, default: str = "") -> str:
        return (default, *self.values(name))[-1]


def _setting(word: str) -> tuple[str, str]:
    name, equals, value = word.removeprefix("--").partition("=")
    if equals:
        return name, value
    return (name[2:], OFF) if name.startswith("no") else (name, ON)
