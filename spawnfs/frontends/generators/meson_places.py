"""The `custom_target`, `executable`, `library` or `generator` of a step.

Meson states each target's meson.build, but no line.
"""

import functools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from spawnfs.checking.verdict import Location
from spawnfs.frontends.generators.calls import UNKNOWN, Call, is_telling, place_among
from spawnfs.frontends.generators.generator import Generator, text_of

_TOKEN = re.compile(r"#[^\n]*|f?'''.*?'''|f?'(?:[^'\\\n]|\\.)*'|\w+|[^\s\\]", re.DOTALL)
_PLACEHOLDER = re.compile(r"@\w+@|\\.")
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


@dataclass
class _Group:
    """What stands in one pair of brackets."""

    function: str = ""
    line: int = 1
    opener: str = ""
    items: list[list["str | _Group"]] = field(default_factory=lambda: [[]])

    def keyword(self, name: str) -> list[str]:
        return next((_patterns(item[2:]) for item in self.items if item[:2] == [name, ":"]), [])

    def name(self) -> list[str]:
        return [] if self.items[0][1:2] == [":"] else _patterns(self.items[0])


def _patterns(expression: Sequence[str | _Group]) -> list[str]:
    """Of a list, a string, `'a' + b` or `'@0@.c'.format(b)`."""
    match expression:
        case []:
            return []
        case [_Group(opener="[") as group]:
            return [pattern for item in group.items for pattern in _patterns(item)]
        case [str(text)] | [str(text), ".", "format", _Group()] if text.endswith("'"):
            return [_PLACEHOLDER.sub(UNKNOWN, text.removeprefix("f").strip("'"))]
        case _ if "+" in expression and "?" not in expression:
            at = expression.index("+")
            sides = _patterns(expression[:at]), _patterns(expression[at + 1 :])
            is_a_list = any(isinstance(e, _Group) and e.opener == "[" for e in expression)
            return [*sides[0], *sides[1]] if is_a_list else ["".join([*sides[0], *sides[1]])]
    return [UNKNOWN]


def _calls_in(path: str) -> Iterator[_Group]:
    text, groups, line, counted = text_of(path), [_Group()], 1, 0
    for token in _TOKEN.finditer(text):
        word, item = token[0], groups[-1].items[-1]
        if word in ("(", "[", "{"):
            line, counted = line + text.count("\n", counted, token.start()), token.start()
            is_a_call = word == "(" and item and item[-2:-1] != ["."]
            groups.append(_Group(str(item[-1]) if is_a_call else "", line, word))
            item.append(groups[-1])
        elif word in (")", "]", "}") and groups[1:]:
            yield groups.pop()
        elif word == ",":
            groups[-1].items.append([])
        elif word[0] != "#":
            item.append(word)


class MesonPlaces:
    def __init__(self, generator: Generator) -> None:
        self._generator, self._targets = generator, dict[str, Any]()
        for target in generator.introspect("intro-targets", []):
            self._targets.update(dict.fromkeys(map(os.path.realpath, target["filename"]), target))
            if target["type"] == "run":
                for prefix in ("meson-", "meson-internal__"):
                    self._targets[f"{generator.build}/{prefix}{target['name']}"] = target
        self._calls = functools.cache(lambda path: list(_calls_in(path)))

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
        files = self._generator.introspect("intro-buildsystem_files", [])
        calls = (
            Call(Location(path, each.line), each.keyword("output"), each.keyword("arguments"))
            for path in files
            if path.endswith("/meson.build")
            for each in self._calls(path)
            if each.function == "generator"
        )
        return place_among(filter(is_telling, calls), names, command)

    def near(self, outputs: Sequence[str]) -> Location | None:
        if not (target := self._target(outputs[0])):
            return None
        return self._of_target(target, [], "") or Location(target["defined_in"])

    def _of_target(self, target: Any, outputs: Sequence[str], command: str) -> Location | None:
        path, functions = target["defined_in"], _FUNCTIONS.get(target["type"], ())
        found = [(Location(path, c.line), c) for c in self._calls(path) if c.function in functions]
        if target["type"] != "custom":
            return place_among((Call(at, c.name()) for at, c in found), [target["name"]], "")
        # A module's function makes custom targets too, so a call that would fit any is no answer.
        calls = [
            Call(at, each.keyword("output") or [UNKNOWN], each.keyword("command")[1:])
            for at, each in found
        ]
        by_name = [Call(at, each.name()) for at, each in found if each.name()]
        named = [each for each in by_name if target["name"] in each.names]
        return place_among(named, [target["name"]], "") or place_among(
            filter(is_telling, calls), outputs, command
        )
