"""The grammar of Ninja's files. Ninja has accepted each one first, so no error is looked for."""

import functools
import os
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

Lookup: TypeAlias = Callable[[str], str]

_ESCAPE = re.compile(r"\$(?:\{([\w.-]+)\}|([\w-]+)|(\n *|.))", re.ASCII)
_WORD = re.compile(r"(?:[^$ :|]+|\$(?:\n *|.))+|\|[|@]?|:")
_RULE = re.compile(r"^(?:\$\n *)*([\w.-]*)", re.ASCII)
_MARKS = (":", "|", "||", "|@")
_NEEDS_NO_QUOTES = re.compile(r"[\w+./-]*", re.ASCII).fullmatch


class Statement(NamedTuple):
    line: str
    bindings: list[tuple[str, str]]
    """The indented lines below it, not yet evaluated."""
    number: int
    """Of the line on which it starts."""


class BuildLine(NamedTuple):
    outputs: list[str]
    implicit_outputs: list[str]
    rule: str
    inputs: list[str]
    implicit_inputs: list[str]
    order_only: list[str]
    validations: list[str]


def read(path: str) -> str:
    """A file name is bytes, whatever their encoding."""
    with open(path, "rb") as file:
        return os.fsdecode(file.read()).replace("\r\n", "\n")


def statements(text: str) -> Iterator[Statement]:
    current, lines = None, enumerate(text.split("\n"), 1)
    for number, line in lines:
        if (bare := line.lstrip(" ")) and bare[0] != "#":
            parts = [bare]
            while (len(parts[-1]) - len(parts[-1].rstrip("$"))) % 2:
                parts.append(next(lines, (0, ""))[1])
            if line[0] == " " and current:
                current.bindings.append(binding("\n".join(parts)))
                continue
            if current:
                yield current
            current = Statement("\n".join(parts), [], number)
    if current:
        yield current


def binding(line: str) -> tuple[str, str]:
    name, _, value = line.partition("=")
    value = value.lstrip(" ")
    while value.startswith("$\n"):
        value = value[2:].lstrip(" ")
    return name.rstrip(" $\n"), value


@functools.lru_cache(4096)
def _parts(text: str) -> list[str]:
    """Plain text and the names of variables, by turns."""
    split, parts = _ESCAPE.split(text), [""]
    for at in range(0, len(split) - 1, 4):
        plain, braced, bare, escaped = split[at : at + 4]
        parts[-1] += plain
        if escaped is None:
            parts += [braced or bare, ""]
        elif escaped[0] != "\n":
            parts[-1] += "\n" if escaped == "^" else escaped
    parts[-1] += split[-1]
    return parts


def evaluate(text: str, lookup: Lookup) -> str:
    if "$" not in text:
        return text
    parts = _parts(text).copy()
    parts[1::2] = map(lookup, parts[1::2])
    return "".join(parts)


def canonical(path: str) -> str:
    """Ninja's one spelling of a path, which takes no notice of links."""
    return os.path.normpath(path).replace("//", "/")


def build_line(text: str, lookup: Lookup) -> BuildLine:
    """`text` is what follows `build`."""
    outputs: dict[str, list[str]] = {"": [], "|": []}
    inputs: dict[str, list[str]] = {":": [], "|": [], "||": [], "|@": []}
    side, paths, rule = outputs, outputs[""], ""
    for word in _WORD.findall(text):
        if word in _MARKS:
            side = inputs if word == ":" else side
            paths = side[word]
            continue
        if side is inputs and not rule:  # Unlike a path, a rule's name ends where its line does.
            rule, word = _RULE.split(word, 1)[1:]
        if path := evaluate(word, lookup):
            paths.append(canonical(path))
    return BuildLine(outputs[""], outputs["|"], rule, *inputs.values())


def paths_in(text: str, lookup: Lookup) -> list[str]:
    return [canonical(path) for word in _WORD.findall(text) if (path := evaluate(word, lookup))]


def for_the_shell(path: str) -> str:
    """Just as Ninja quotes it, which `shlex.quote` does not."""
    return path if _NEEDS_NO_QUOTES(path) else "'" + path.replace("'", "'\\''") + "'"
