"""Names, places and counts, as a person reads them."""

from collections.abc import Iterable, Mapping, Sequence

from spawnfs.base.errors import printable
from spawnfs.checking.verdict import Location


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}" if count else f"no {noun}s"


def some(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + f", and {len(names) - most:,} more" * (len(names) > most)


class Namer:
    """Shortens the paths that lie in one directory."""

    def __init__(self, directory: str, targets: Mapping[str, str]) -> None:
        self._prefix = f"{directory}/" if directory else ""
        self._targets = targets

    def step(self, output: str) -> str:
        return self.path(self._targets.get(output, output))

    def steps(self, outputs: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(map(self.step, outputs)))

    def path(self, path: str) -> str:
        return printable(path.removeprefix(self._prefix))

    def paths(self, paths: Iterable[str]) -> list[str]:
        return list(map(self.path, paths))

    def place(self, location: Location) -> str:
        """Empty if the location is unknown."""
        return location.file and f"{self.path(location.file)}:{location.line}"

    def prose(self, text: str) -> str:
        return printable(text.replace(self._prefix, ""))
