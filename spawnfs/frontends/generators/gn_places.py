"""The line of a target in BUILD.gn, for a target whose name is spelt out there."""

import os
import re
from collections.abc import Iterator

from spawnfs.checking.graph import grouped
from spawnfs.checking.verdict import Location
from spawnfs.frontends.generators.calls import only
from spawnfs.frontends.generators.generator import text_of

_TARGET = re.compile(r'\s*(?!(?:config|template|tool|toolchain)\b)\w+\("([^"$]+)"\)\s*\{')
_LABELLED = re.compile(r"__(.*?)___.*__rule|.*?obj/(.*)\.ninja")


def _flat(label: str) -> str:
    return re.sub(r"\W", "_", label).lstrip("_")


def _targets(build: str) -> Iterator[tuple[str, Location]]:
    listed = re.split(r"(?<!\\)\s", text_of(f"{build}/build.ninja.d"))
    read = [os.path.normpath(os.path.join(build, each.replace("\\ ", " "))) for each in listed]
    top = next((os.path.dirname(path) for path in read if path.endswith("/.gn")), build)
    for path in (each for each in read if each.endswith("/BUILD.gn")):
        folder = os.path.dirname(os.path.relpath(path, top))
        for number, line in enumerate(text_of(path).split("\n"), 1):
            if target := _TARGET.match(line):
                yield _flat(f"{folder}/{target[1]}"), Location(path, number)


class GnPlaces:
    def __init__(self, build: str) -> None:
        self._places = grouped(_targets(build))

    def exact(self, target: str) -> Location | None:
        """GN names an action's rule after its label, as in `__dir_name___toolchain__rule`, and
        gives each other target that compiles a file, `obj/dir/name.ninja`."""
        label = _LABELLED.fullmatch(target)
        return only(self._places.get(_flat(label[1] or label[2] or ""), ())) if label else None
