"""The grammar of CMake's language. CMake has accepted each file, so no error is looked for."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from spawnfs.frontends.generators.calls import UNKNOWN

_TOKEN = re.compile(
    r"""\#\[(=*)\[.*?\]\1\] | \#[^\n]*
    | \[(=*)\[\n?(?P<bracket>.*?)\]\2\]
    | "(?P<quoted>(?:[^"\\]|\\.)*+)"
    | (?P<mark>[()])
    | (?P<bare>(?:\$\(\w*\)|[^\s()\#"\\]|\\.|"(?:[^"\\\n]|\\.)*+")++)""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_BLOCKS = ("if", "foreach", "while", "function", "macro")
_ENDS = tuple(f"end{name}" for name in _BLOCKS)
# The innermost `${name}`, `$ENV{name}`, `$<expression>` or Make's `$(name)`.
_REFERENCE = re.compile(r"(?<!\\)\$(?:\{([^${}]*)\}|\w+\{[^${}]*\}|<[^$>]*>|\(\w*\))")
_ESCAPE = re.compile(r"\\(?:[nrt]|\n|(.))")


class Argument(NamedTuple):
    kind: str
    """One of `bracket`, `quoted`, `bare` and `mark`, which is a parenthesis."""
    text: str


@dataclass
class Command:
    name: str
    """In lower case."""
    line: int
    arguments: list[Argument] = field(default_factory=list)
    body: list["Command"] = field(default_factory=list)
    otherwise: list["Command"] = field(default_factory=list)
    """The `elseif` or `else` that follows an `if` or `elseif`."""


def _commands(text: str) -> Iterator[Command]:
    current, depth, line, counted = Command("", 1), 0, 1, 0
    for token in _TOKEN.finditer(text):
        if not (kind := token.lastgroup):
            continue
        if kind == "mark":
            depth += 1 if token[0] == "(" else -1
            if depth == 0:
                yield current
            if depth == (token[0] == "("):
                continue
        if depth:
            current.arguments.append(Argument(kind, token[kind]))
        else:
            line, counted = line + text.count("\n", counted, token.start()), token.start()
            current = Command(token[0].lower(), line)


def parse(text: str) -> list[Command]:
    blocks = [Command("", 1)]
    for command in _commands(text):
        if command.name in ("elseif", "else") and blocks[1:]:
            blocks[-1].otherwise.append(command)
            blocks[-1] = command
        elif command.name in _ENDS and blocks[1:]:
            blocks.pop()
        else:
            blocks[-1].body.append(command)
            if command.name in _BLOCKS:
                blocks.append(command)
    return blocks[0].body


def expand(arguments: Iterable[Argument], lookup: Callable[[str], str]) -> list[str]:
    """The words that a command gets, as patterns."""

    def value(reference: re.Match[str]) -> str:
        return lookup(reference[1]).replace("$", UNKNOWN) if reference[1] else UNKNOWN

    words: list[str] = []
    for kind, text in arguments:
        if kind != "bracket":
            count = text.count("$")
            while count:
                text, count = _REFERENCE.subn(value, text)
            text = _ESCAPE.sub(_unescaped, text)
        words += filter(None, text.split(";")) if kind == "bare" else [text]
    return words


def _unescaped(escape: re.Match[str]) -> str:
    return escape[1] or ("" if escape[0] == "\\\n" else " ")


def by_keyword(words: Iterable[str], keywords: Iterable[str]) -> list[tuple[str, list[str]]]:
    """Each keyword with the words after it. Those before the first come under ''."""
    known, groups = set(keywords), [("", list[str]())]
    for word in words:
        if word in known:
            groups.append((word, []))
        else:
            groups[-1][1].append(word)
    return groups
