"""The `add_custom_command`, `add_custom_target`, `add_library` or `add_executable` of a step."""

import functools
import os
import re
from collections.abc import Collection, Iterable, Sequence

from spawnfs.base.paths import Locator, ancestors, is_within
from spawnfs.checking.verdict import Location
from spawnfs.frontends.generators.calls import UNKNOWN, Call, best, certain, only, place_among
from spawnfs.frontends.generators.cmake_syntax import by_keyword
from spawnfs.frontends.generators.cmake_walk import Declaration, Language, Walk
from spawnfs.frontends.generators.generator import Generator, text_of

_KEYWORDS = (
    "APPEND", "ARGS", "BYPRODUCTS", "CODEGEN", "COMMAND", "COMMAND_EXPAND_LISTS", "COMMENT",
    "DEPENDS", "DEPENDS_EXPLICIT_ONLY", "DEPFILE", "IMPLICIT_DEPENDS", "JOB_POOL",
    "JOB_SERVER_AWARE", "MAIN_DEPENDENCY", "OUTPUT", "POST_BUILD", "PRE_BUILD", "PRE_LINK",
    "SOURCES", "TARGET", "USES_TERMINAL", "VERBATIM", "WORKING_DIRECTORY",
)  # fmt: skip
_TARGET_DIR = re.compile(r"(.*)/CMakeFiles/([^/]+)\.dir(?:/|$)")
_UTILITY = re.compile(r"/CMakeFiles/([^/]+?)(?:-(?:Debug|Release|RelWithDebInfo|MinSizeRel))?$")
_OBJECT = re.compile(r"/CMakeFiles/([^/]+)\.dir/.*\.(?:o|obj|gch|pch)$")
_MAKES_LINK = re.compile(r"cmake_link_script \S*CMakeFiles/([^/]+)\.dir/link\.txt")
_MAKES_INPUTS = re.compile(r"set\(CMAKE_MAKEFILE_DEPENDS\n(.*?)\n  \)", re.DOTALL)
_ON_UNIX = dict.fromkeys(("APPLE", "CYGWIN", "MINGW", "MSVC", "WIN32"), "")
_INSTALLED = ("/usr", "/opt", "/nix")


class CMakePlaces:
    """A *directory* is a binary directory, as CMake spells it."""

    def __init__(self, generator: Generator, read: Collection[str]) -> None:
        self._cached, self._source = generator.cached, generator.cached("CMAKE_HOME_DIRECTORY")
        self._top = generator.cached("CMAKE_CACHEFILE_DIR")
        self._modules = generator.cached("CMAKE_ROOT")
        listed = text_of(f"{self._top}/CMakeFiles/TargetDirectories.txt").splitlines()
        targets = list(filter(None, map(_TARGET_DIR.match, listed)))
        self._directory_of = {each[2]: each[1] for each in targets}
        self._sources = {d: self._source_of(d) for d in {self._top, *(t[1] for t in targets)}}
        self._by_source = {source: each for each, source in sorted(self._sources.items())}
        self._read, self._locate = read, Locator("/")
        self._walk = functools.cache(self._walked)
        self._custom_commands = functools.cache(self._find_custom_commands)

    def _source_of(self, directory: str) -> str:
        first = text_of(f"{directory}/cmake_install.cmake").partition("\n")[0]
        mirrored = os.path.join(self._source, os.path.relpath(directory, self._top))
        return os.path.normpath(first.partition(" directory: ")[2] or mirrored)

    @functools.cached_property
    def _language(self) -> Language:
        listed = _MAKES_INPUTS.findall(text_of(f"{self._top}/CMakeFiles/Makefile.cmake"))
        read = (*self._read, *re.findall(r'"(.*)"', "".join(listed)))
        paths = {os.path.join(self._top, each) for each in read}
        scripts = sorted(each for each in paths if each.endswith((".cmake", "/CMakeLists.txt")))
        return Language(scripts, self._cached, functools.cache(self._is_own))

    def _is_own(self, path: str) -> bool:
        """False for the modules of CMake and of installed packages."""
        if is_within(path, self._modules) or is_within(path, f"{self._top}/CMakeFiles"):
            return False
        return is_within(path, self._source) or not any(is_within(path, d) for d in _INSTALLED)

    def _walked(self, directory: str) -> Walk:
        source = self._sources[directory]
        above = (self._by_source.get(each) for each in reversed(ancestors(source)))
        inherited = (self._walk(each).subdirectories.get(source) for each in above if each)
        variables = {
            **(_ON_UNIX if self._cached("CMAKE_EXECUTABLE_FORMAT") == "ELF" else {}),
            **next(filter(None, inherited), {}),
            "CMAKE_SOURCE_DIR": self._source, "CMAKE_CURRENT_SOURCE_DIR": source,
            "CMAKE_BINARY_DIR": self._top, "CMAKE_CURRENT_BINARY_DIR": directory,
        }  # fmt: skip
        return Walk(self._language, source, variables)

    def exact(
        self, outputs: Sequence[str], command: str, target: str, path: str
    ) -> Location | None:
        if name := self._target_built(outputs, command, target):
            return self._attached(name, command, path) or self._target(name, command)
        return only(call.place for call in self._fitting(outputs, command, target))

    def near(self, outputs: Sequence[str], command: str, target: str) -> Location | None:
        if name := self._target_built(outputs, command, target) or _name_of(target):
            if place := self._target(name, command):
                return place
            directories = [self._directory_of[name]] if name in self._directory_of else []
        else:
            fitting = self._fitting(outputs, command, target)
            directories = [
                each
                for each in self._sources
                if any(c in fitting for c in self._custom_commands(each))
            ]
        return only(Location(f"{self._sources[each]}/CMakeLists.txt") for each in directories)

    def _fitting(self, outputs: Sequence[str], command: str, target: str) -> list[Call]:
        """The custom commands that fit best. A first guess often spares walking each directory."""
        names = list(map(self._locate, outputs))
        if directory := self._directory_of.get(_name_of(target)):
            return best(self._custom_commands(directory), names, command)
        directory = next(
            (d for d in reversed(ancestors(outputs[0])) if d in self._sources), self._top
        )
        everywhere = (call for each in self._sources for call in self._custom_commands(each))
        first_guess = certain(self._custom_commands(directory), names, command)
        return first_guess or best(everywhere, names, command)

    def _target_built(self, outputs: Sequence[str], command: str, target: str) -> str:
        """The target's name, if the step is its compile, its link, or a custom target's command."""
        found = (
            *map(_OBJECT.search, outputs), *map(_UTILITY.search, outputs),
            _MAKES_LINK.search(command),
        )  # fmt: skip
        names = [each[1] for each in found if each]
        # A Makefile holds a target's custom commands too, and Ninja's rules for a target do not.
        if "Ninja" in self._cached("CMAKE_GENERATOR"):
            names.append(_name_of(target))
        return next((name for name in names if name in self._directory_of), "")

    def _declared(self, name: str) -> list[Declaration]:
        """All that the target's directory declares."""
        directory = self._directory_of.get(name)
        return self._walk(directory).declarations if directory else []

    def _target(self, name: str, command: str) -> Location | None:
        calls = (
            Call(each.place, each.words[:1], self._words(each))
            for each in self._declared(name)
            if each.name != "add_custom_command" and {"ALIAS", "IMPORTED"}.isdisjoint(each.words)
        )
        return place_among(calls, [name], command)

    def _attached(self, name: str, command: str, path: str) -> Location | None:
        """The `add_custom_command(TARGET ...)`, if no other part of the command names the file."""
        names_it = re.compile(rf"(?<![\w.+-]){re.escape(os.path.basename(path))}(?![\w.+-])").search
        parts = list(filter(names_it, re.split(r"&&|\n", command))) if path else []
        calls = [
            Call(each.place, each.words[1:2], words)
            for each in self._declared(name)
            if each.name == "add_custom_command" and each.words[0] == "TARGET"
            for words in self._commands(each)
        ]
        calls = [each for each in calls if each.may_name([name]) and each.known_words()]
        places = [only(each.place for each in calls if each.may_run(part)) for part in parts]
        return places[0] if len(set(places)) == 1 else None

    def _find_custom_commands(self, directory: str) -> list[Call]:
        calls = []
        for each in self._walk(directory).declarations:
            if each.name == "add_custom_command" and {"TARGET", "APPEND"}.isdisjoint(each.words):
                outputs = _after("OUTPUT", each.words) or [UNKNOWN]
                words = self._words(each)
                names = [_output(self._locate, directory, output) for output in outputs]
                calls.append(Call(each.place, names, words))
        return calls

    def _words(self, declaration: Declaration) -> list[str]:
        return [word for command in self._commands(declaration) for word in command]

    def _commands(self, declaration: Declaration) -> Iterable[list[str]]:
        for key, words in by_keyword(declaration.words, _KEYWORDS):
            if key in ("COMMAND", "ARGS") and words:
                # CMake runs a target's file in place of its name.
                yield words[1:] if words[0] in self._directory_of or "::" in words[0] else words


def _name_of(target: str) -> str:
    found = _TARGET_DIR.match(target)
    return found[2] if found else ""


def _after(keyword: str, words: Sequence[str]) -> list[str]:
    groups = by_keyword(words, _KEYWORDS)
    return [each for key, group in groups if key == keyword for w in group for each in w.split(";")]


def _output(locate: Locator, directory: str, pattern: str) -> str:
    """An unknown part may be absolute, or lead through a link, so then only the name counts."""
    if UNKNOWN in pattern:
        return f"{UNKNOWN}/{os.path.basename(pattern)}"
    return locate(os.path.normpath(os.path.join(directory, pattern)))
