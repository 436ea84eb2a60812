"""The file that holds the findings which a team knows of.

Names are JSON strings. Their quotes tell a line that was cut short from one with no newline.
"""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from msgspec import Struct

from spawnfs.base.errors import InputError, quote, suggestion, within
from spawnfs.checking.reports.kinds import KINDS
from spawnfs.checking.verdict import Kind

_FORMAT, _VERSION = "spawnfs-baseline", 1
_HEADER = re.compile(rf"{_FORMAT}\s+([0-9]{{1,9}})")
_NAME = re.compile(r'"(?:[^"\\]|\\.)+"')
_LINE = re.compile(rf"(\S+)((?:\s+{_NAME.pattern})+)")
_NO_UTF8 = re.compile("[\udc80-\udcff]")
_CONFLICT = ("<<<<<<<", "|||||||", "=======", ">>>>>>>")


class KnownFinding(NamedTuple):
    kind: Kind
    output: str
    path: str
    other: str = ""
    """The other step of a race, if that is not `path`."""


class Baseline(Struct):
    entries: dict[KnownFinding, list[str]] = {}
    """Each with the comments above it."""
    built_in: str = ""
    """As `PortableNames.built_in`."""
    comments: list[str] = []
    """Those that belong to no entry."""


def _quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=not name.isprintable())


def dump(baseline: Baseline) -> str:
    lines = [*baseline.comments, f"{_FORMAT} {_VERSION}"]
    if baseline.built_in:
        lines.append(f"build-dir {_quoted(baseline.built_in)}")
    for entry, comments in sorted(baseline.entries.items()):
        lines += [*comments, " ".join([entry.kind, *map(_quoted, filter(None, entry[1:]))])]
    return "\n".join(lines) + "\n"


def load(path: str) -> Baseline:
    try:
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            return _parse(path, file)
    except OSError as error:
        raise InputError(f"cannot read the baseline {path}: {error.strerror}") from None


def _parse(path: str, lines: Iterable[str]) -> Baseline:
    baseline, has_header = Baseline(), False
    comments: list[str] = []
    for place, line in _sound_lines(path, lines):
        if line.startswith("#"):
            (comments if has_header else baseline.comments).append(line)
            continue
        with within(place):
            if not has_header:
                _check_header(line)
                has_header = True
            elif isinstance(parsed := _parse_line(line), KnownFinding):
                baseline.entries.setdefault(parsed, []).extend(comments)
                comments.clear()
            else:
                baseline.built_in = parsed
    if not has_header:
        raise InputError(f"{path}:1: the baseline is empty; --write_baseline makes one")
    baseline.comments += comments
    return baseline


def _sound_lines(path: str, lines: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Those that are not blank, each after its `file:line`."""
    for number, line in enumerate(map(str.strip, lines), 1):
        place = f"{path}:{number}"
        if _NO_UTF8.search(line):
            raise InputError(f"{place}: a baseline is UTF-8 text, and this line is not")
        if line.startswith(_CONFLICT):
            raise InputError(f"{place}: the baseline has a merge conflict; keep both sides' lines")
        if line:
            yield place, line


def _check_header(line: str) -> None:
    if not (header := _HEADER.fullmatch(line)):
        hint = "; a JSON report is none" * line.startswith("{")
        raise InputError(f"a baseline starts with `{_FORMAT} {_VERSION}`, and this does not{hint}")
    if int(header[1]) != _VERSION:
        raise InputError(
            f"the baseline has version {header[1]}, and this spawnfs reads only {_VERSION}"
        )


def _parse_line(line: str) -> KnownFinding | str:
    """An entry, or the name after `build-dir`."""
    words: list[Any] = []
    if parts := _LINE.fullmatch(line):
        with contextlib.suppress(ValueError):
            words = [parts[1], *map(json.loads, _NAME.findall(parts[2]))]
    if len(words) == 2 and words[0] == "build-dir":
        return str(words[1])
    if len(words) not in (3, 4):
        raise InputError(f'a baseline\'s line is KIND "OUTPUT" "FILE", and this is {quote(line)}')
    if words[0] not in KINDS:
        raise InputError(f"unknown kind {quote(words[0])}; {suggestion(words[0], list(KINDS))}")
    return KnownFinding(*words)
