"""Follows a directory's CMakeLists.txt, to list the calls that declare steps.

CMake records no line for a custom command, and configuring again has side effects. So this goes
through includes, functions and loops, and works out the variables that are simple to. All others
are `UNKNOWN`, and an `if` that depends on one goes both ways.
"""

import functools
import os
import re
from collections import ChainMap
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from spawnfs.checking.verdict import Location
from spawnfs.frontends.generators.calls import UNKNOWN, matches
from spawnfs.frontends.generators.cmake_syntax import Command, by_keyword, expand, parse
from spawnfs.frontends.generators.generator import text_of

Scope: TypeAlias = ChainMap[str, str]

_DECLARERS = ("add_custom_command", "add_custom_target", "add_executable", "add_library")
_DEFINES_A_FUNCTION = re.compile(r"end(function|macro)", re.IGNORECASE).search
_FALSE = re.compile(r"|0|off|no|false|n|ignore|(.*-)?notfound", re.IGNORECASE).fullmatch
# A scope keeps `set(x ... PARENT_SCOPE)` under the name `^x`, until its function returns.
_FOR_THE_CALLER = "^"
_MOST_COMMANDS, _MOST_DEPTH = 200_000, 100


class Declaration(NamedTuple):
    name: str
    """Of the command, such as `add_library`."""
    words: list[str]
    place: Location


class Language:
    """What all directories share. `files` are those that CMake read when it configured."""

    def __init__(
        self, files: Collection[str], cached: Callable[[str], str], is_own: Callable[[str], bool]
    ) -> None:
        self.files, self.cached, self.is_own = files, functools.cache(cached), is_own
        self.parsed = functools.cache(lambda path: parse(text_of(path)))
        self.functions: dict[str, tuple[str, Command]] = {}
        # Functions are global, so one may come from a directory that is never walked. Of those
        # in CMake's modules only a few matter, such as `bison_target`.
        for path in files:
            text = text_of(path)
            if _DEFINES_A_FUNCTION(text) and (is_own(path) or "add_custom_command" in text):
                self._define_all(path, self.parsed(path))

    def _define_all(self, path: str, commands: Iterable[Command]) -> None:
        for command in commands:
            self.define(path, command)
            self._define_all(path, command.body + command.otherwise)

    def define(self, path: str, command: Command) -> None:
        if command.name in ("function", "macro") and command.arguments:
            self.functions[command.arguments[0].text.lower()] = (path, command)


class _TooLongError(Exception):
    pass


class Walk:
    def __init__(self, language: Language, source: str, variables: dict[str, str]) -> None:
        self._language, self._source, self._count = language, source, 0
        self._stack: list[tuple[str, Command]] = []
        self.declarations: list[Declaration] = []
        self.subdirectories: dict[str, dict[str, str]] = {}
        """The variables that each starts with, by its source directory."""
        try:
            self._include(f"{source}/CMakeLists.txt", ChainMap(variables))
        except _TooLongError:  # In half a list, the wrong call might be the only one to fit.
            self.declarations = []

    def _lookup(self, scope: Scope, name: str) -> str:
        if (value := scope.get(name)) is not None:
            return value
        return self._language.cached(name) or UNKNOWN

    def _include(self, path: str, scope: Scope) -> None:
        own = {"CMAKE_CURRENT_LIST_FILE": path, "CMAKE_CURRENT_LIST_DIR": os.path.dirname(path)}
        self._run_with(own, path, self._language.parsed(path), scope)

    def _run_with(self, own: dict[str, str], path: str, body: list[Command], scope: Scope) -> None:
        """Runs `body` in `scope`, with some variables that last only that long."""
        inner = scope.new_child(dict(own))
        self._run(path, body, inner)
        scope.update((name, value) for name, value in inner.maps[0].items() if name not in own)

    def _run(self, path: str, body: Iterable[Command], scope: Scope) -> None:
        lookup = functools.partial(self._lookup, scope)
        for command in body:
            self._count += 1
            if self._count > _MOST_COMMANDS or len(self._stack) > _MOST_DEPTH:
                raise _TooLongError
            if all(command is not running for _, running in self._stack):  # It does not recurse.
                self._stack.append((path, command))
                self._do(path, command, expand(command.arguments, lookup) or [""], scope)
                self._stack.pop()

    def _do(self, path: str, command: Command, words: list[str], scope: Scope) -> None:
        match command.name, words:
            case name, _ if name in _DECLARERS:
                # For a call in one of CMake's modules, a person edits the call that led there.
                own = [Location(p, c.line) for p, c in self._stack if self._language.is_own(p)]
                self.declarations += (Declaration(name, words, place) for place in own[-1:])
            case "function" | "macro", _:
                self._language.define(path, command)
            case "if" | "elseif" | "else" | "while", _:
                self._branch(path, command, words, scope)
            case "foreach", [name, *items]:
                for item in self._items(items, scope):
                    self._run_with({name: item}, path, command.body, scope)
            case "include", [name, *_]:
                for file in self._included(name):
                    self._include(file, scope)
            case "add_subdirectory", [name, *_]:
                folder = os.path.normpath(os.path.join(self._source, name))
                self.subdirectories[folder] = {} if folder in self.subdirectories else dict(scope)
            case "cmake_parse_arguments", _:
                scope.update(self._parsed_arguments(words, scope))
            case name, _ if name in self._language.functions:
                self._call(*self._language.functions[name], words, scope)
            case _:
                self._assign(command.name, words, scope)

    def _assign(self, command: str, words: list[str], scope: Scope) -> None:
        match command, words:
            case "set", [name, *values, "PARENT_SCOPE"]:
                scope[_FOR_THE_CALLER + name] = ";".join(values)
            case "set", [name, *values] if "CACHE" not in values:
                scope[name] = ";".join(values)
            case "list", ["APPEND", name, *values]:
                scope[name] = ";".join(filter(None, [self._lookup(scope, name), *values]))
            case "project", [name, *_]:
                scope["PROJECT_NAME"] = name
                for side in ("SOURCE", "BINARY"):
                    scope[f"PROJECT_{side}_DIR"] = scope[f"CMAKE_CURRENT_{side}_DIR"]
            case _:  # Any other command may write to a variable that it names.
                scope.update((word, UNKNOWN) for word in words if word in scope)

    def _branch(self, path: str, command: Command, words: list[str], scope: Scope) -> None:
        holds = command.name == "else" or self._truth(words, scope)
        if holds is not None and command.name != "while":
            self._run(path, command.body if holds else command.otherwise, scope)
            return
        one, other = scope.new_child(), scope.new_child()
        self._run(path, command.body, one)
        self._run(path, command.otherwise, other)
        for name in one.maps[0].keys() | other.maps[0].keys():
            scope[name] = one[name] if one.get(name) == other.get(name) else UNKNOWN

    def _truth(self, words: Sequence[str], scope: Scope) -> bool | None:
        """Of `if(X)` and `if(NOT X)`."""
        is_negated = words[0] == "NOT"
        if len(words) != 1 + is_negated:
            return None
        word = words[-1]
        is_constant = _FALSE(word) or word.upper() in ("1", "ON", "YES", "TRUE", "Y")
        value = word if is_constant else self._lookup(scope, word)
        return None if UNKNOWN in value else bool(_FALSE(value)) == is_negated

    def _items(self, words: list[str], scope: Scope) -> Iterable[str]:
        if words[:1] == ["RANGE"] or "ZIP_LISTS" in words:
            return [UNKNOWN]
        if words[:1] != ["IN"]:
            return words
        groups = by_keyword(words[1:], ("LISTS", "ITEMS"))
        values = (self._lookup(scope, w) if key == "LISTS" else w for key, ws in groups for w in ws)
        return filter(None, ";".join(values).split(";"))

    def _included(self, name: str) -> list[str]:
        language = self._language
        if os.path.isfile(path := os.path.join(self._source, name)):
            return [os.path.normpath(path)] if language.is_own(path) else []
        ending = os.path.basename(name).removesuffix(".cmake")
        pattern = f"{UNKNOWN}/{ending}.cmake"
        return [each for each in language.files if matches(pattern, each) and language.is_own(each)]

    def _call(self, path: str, function: Command, words: list[str], scope: Scope) -> None:
        names = [each.text for each in function.arguments[1:]]
        own = {"ARGV": ";".join(words), "ARGN": ";".join(words[len(names) :])}
        own.update((f"ARGV{at}", word) for at, word in enumerate(words))
        own.update(dict.fromkeys(names, UNKNOWN), **dict(zip(names, words, strict=False)))
        if function.name == "macro":
            self._run_with(own, path, function.body, scope)
            return
        self._run(path, function.body, scope.new_child(own))
        scope.update((name[1:], v) for name, v in own.items() if name.startswith(_FOR_THE_CALLER))

    def _parsed_arguments(self, words: list[str], scope: Scope) -> dict[str, str]:
        if words[0] == "PARSE_ARGV":  # A function's named parameters come before ARGN.
            words = [*words[2:], self._lookup(scope, "ARGN")]
        prefix, lists, given = words[0], words[1:4], ";".join(words[4:]).split(";")
        flags, keywords = ";".join(lists[:1]).split(";"), ";".join(lists).split(";")
        found: dict[str, str] = {}
        for key, values in by_keyword(given, filter(None, keywords))[1:]:
            found[key] = "TRUE" if key in flags else ";".join([found.get(key, ""), *values])
        # A word that is not known may be a list, and hold any keyword.
        absent = dict.fromkeys(keywords, UNKNOWN if UNKNOWN in given else "")
        found = {**absent, **found, "UNPARSED_ARGUMENTS": UNKNOWN}
        return {f"{prefix}_{key}": value.lstrip(";") for key, value in found.items()}
