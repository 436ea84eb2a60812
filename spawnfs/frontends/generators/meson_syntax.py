"""The calls in a meson.build, with the names and outputs that are simple to work out."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from spawnfs.frontends.generators.calls import UNKNOWN

_TOKEN = re.compile(r"#[^\n]*|\\\n|f?'''.*?'''|f?'(?:[^'\\\n]|\\.)*'|\w+|[+=!<>]=|\S|\n", re.DOTALL)
_PLACEHOLDER = re.compile(r"@\w+@|\\.")
_MOST_VALUES = 10_000
_Expression: TypeAlias = Sequence["str | _Group"]
_Variables: TypeAlias = Mapping[str, list[str]]
"""For each, the patterns of all that it may be or hold."""


class FunctionCall(NamedTuple):
    function: str
    line: int
    names: list[str]
    """What its first argument may be, if that has no keyword."""
    outputs: list[str]
    words: list[str]
    """Those that it surely gives to the program that it runs."""


@dataclass
class _Group:
    """What stands in one pair of brackets, split at the commas."""

    opener: str = ""
    line: int = 1
    items: list[list["str | _Group"]] = field(default_factory=lambda: [[]])

    def keyword(self, name: str) -> _Expression:
        return next((i[2:] for i in self.items if i[:2] == [name, ":"]), [])


def _patterns(expression: _Expression, variables: _Variables) -> list[str]:
    """Of a variable, a list, a string, `'a' + b` or `'@0@.c'.format(b)`."""
    match expression:
        case []:
            return []
        case [_Group(opener="[") as group]:
            return [pattern for item in group.items for pattern in _patterns(item, variables)]
        case [str(text)] | [str(text), ".", "format", _Group()] if text.endswith("'"):
            return [_PLACEHOLDER.sub(UNKNOWN, text.removeprefix("f").strip("'"))]
        case [str(name)] if name in variables:
            return variables[name]
        case _ if "+" in expression and "?" not in expression:
            at = expression.index("+")
            left, right = (_patterns(e, variables) for e in (expression[:at], expression[at + 1 :]))
            if any(isinstance(each, _Group) and each.opener == "[" for each in expression):
                return left + right
            has_a_string = any(isinstance(each, str) and each[-1] == "'" for each in expression)
            if has_a_string and len(left) * len(right) < _MOST_VALUES:
                return [start + end for start in left for end in right]
    return [UNKNOWN]


def _statements(text: str) -> Iterator[_Expression]:
    groups, line = [_Group()], 1
    for word in _TOKEN.findall(f"{text}\n"):
        line += word.count("\n")
        if word in ("(", "[", "{"):
            groups.append(_Group(word, line))
            groups[-2].items[-1].append(groups[-1])
        elif word in (")", "]", "}") and groups[1:]:
            groups.pop()
        elif word == "," and groups[1:]:
            groups[-1].items.append([])
        elif word == "\n" and not groups[1:]:
            yield groups[0].items[0]
            groups = [_Group()]
        elif word[0] not in "#\\\n":
            groups[-1].items[-1].append(word)


def _calls(expression: _Expression, variables: _Variables) -> Iterator[FunctionCall]:
    for at, group in enumerate(expression):
        if isinstance(group, str):
            continue
        for item in group.items:
            yield from _calls(item, variables)
        match expression[max(0, at - 2) : at]:
            case [*before, str(function)] if group.opener == "(" and before != ["."]:
                first = [] if group.items[0][1:2] == [":"] else group.items[0]
                outputs = _patterns(group.keyword("output"), variables) or [UNKNOWN]
                words = _patterns(group.keyword("command"), {})[1:]
                words += _patterns(group.keyword("arguments"), {})
                yield FunctionCall(
                    function, group.line, _patterns(first, variables), outputs, words
                )


def calls_in(text: str) -> Iterator[FunctionCall]:
    variables: dict[str, list[str]] = {}
    depth = 0
    for statement in _statements(text):
        yield from _calls(statement, variables)
        match statement:
            case ["if" | "endif" as word, *_]:
                depth += 1 if word == "if" else -1
            case ["foreach", str(name), ":", *value]:
                variables[name] = _patterns(value, variables)
            case ["foreach", str(key), ",", str(name), *_]:
                variables[key] = variables[name] = [UNKNOWN]
            case [str(name), "=", *value]:
                kept = variables.get(name, []) if depth else []  # The `if` may not hold.
                variables[name] = kept + _patterns(value, variables)
            case [str(name), "+=", *value]:
                # Only the value's type tells a longer list from a longer string.
                old, new = variables.get(name, [UNKNOWN]), _patterns(value, variables)
                longer = [start + UNKNOWN for start in old] if len(old) == len(new) == 1 else []
                variables[name] = list(dict.fromkeys([*old, *new, *longer]))
