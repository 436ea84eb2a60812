"""The `custom_target`, `executable`, `library` or `generator` of a step.

Meson states each target's meson.build, but no line.
"""

import functools
import os
import re
from collections.abc import Sequence
from typing import Any

from spawnfs.checking.verdict import Location
from spawnfs.frontends.generators.calls import Call, certain, is_telling, only, place_among
from spawnfs.frontends.generators.generator import Generator, text_of
from spawnfs.frontends.generators.meson_syntax import calls_in

_LIBRARIES = ("library", "both_libraries", "build_target")
_FUNCTIONS = {
    "executable": ("executable", "build_target"),
    "static library": ("static_library", *_LIBRARIES),
    "shared library": ("shared_library", *_LIBRARIES),
    "shared module": ("shared_module", "build_target"),
    "jar": ("jar", "build_target"),
    "custom": ("custom_target", "vcs_tag"),
    "run": ("run_target",),
}
"""By a target's type, what may declare it."""
# What a target's private directory holds, apart from the outputs of generators.
_COMPILED = (".o", ".obj", ".gch", ".pch", ".symbols", ".class")


class MesonPlaces:
    def __init__(self, generator: Generator) -> None:
        self._generator, self._targets = generator, dict[str, Any]()
        for target in generator.introspect("intro-targets", []):
            self._targets.update(dict.fromkeys(map(os.path.realpath, target["filename"]), target))
            if target["type"] == "run":
                for prefix in ("meson-", "meson-internal__"):
                    self._targets[f"{generator.build}/{prefix}{target['name']}"] = target
        self._calls = functools.cache(lambda path: list(calls_in(text_of(path))))

    def _target(self, output: str) -> Any:
        """The one that has this file, or has it in its private directory, such as `libz.a.p`."""
        owners = (output[: each.start()] for each in re.finditer(r"\.p/|$", output))
        return next(filter(None, map(self._targets.get, map(os.path.realpath, owners))), None)

    def exact(self, outputs: Sequence[str], command: str) -> Location | None:
        if not (target := self._target(outputs[0])):
            return None
        names = list(map(os.path.basename, outputs))
        if os.path.realpath(outputs[0]) in self._targets or outputs[0].endswith(_COMPILED):
            return self._of_target(target, names, command)
        return place_among(self._generators, names, command)

    @functools.cached_property
    def _generators(self) -> list[Call]:
        """One may be declared in any file, and used by targets in others."""
        files = self._generator.introspect("intro-buildsystem_files", [])
        calls = (
            Call(Location(path, each.line), each.outputs, each.words)
            for path in files
            if path.endswith("/meson.build")
            for each in self._calls(path)
            if each.function == "generator"
        )
        return list(filter(is_telling, calls))

    def near(self, outputs: Sequence[str]) -> Location | None:
        if not (target := self._target(outputs[0])):
            return None
        return self._of_target(target, [], "") or Location(target["defined_in"])

    def _of_target(self, target: Any, outputs: Sequence[str], command: str) -> Location | None:
        path, functions = target["defined_in"], _FUNCTIONS.get(target["type"], ())
        found = [(Location(path, c.line), c) for c in self._calls(path) if c.function in functions]
        by_name, name = [Call(at, each.names) for at, each in found], [target["name"]]
        if target["type"] != "custom":
            return place_among(by_name, name, "")
        # A module's function makes custom targets too, so a call that would fit any is no answer.
        by_output = filter(is_telling, (Call(at, each.outputs, each.words) for at, each in found))
        named = certain(by_name, name, "")
        return only(each.place for each in named) or place_among(by_output, outputs, command)
