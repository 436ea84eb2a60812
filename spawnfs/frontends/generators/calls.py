"""Tells which call in a build file declared a step, though only part of its arguments is known.

A *pattern* is an argument with `UNKNOWN` for each part that only configuring could work out.
"""

import functools
import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from spawnfs.checking.verdict import Location

UNKNOWN = "\0"
# Generators add quotes and shorten paths, so commands are compared by names: `a/b=c` has b and c.
_NAME = re.compile(r"[\w.+\0-]++(?!/)")


class Call(NamedTuple):
    place: Location
    names: Sequence[str]
    """Patterns for its outputs, or for its target's name."""
    words: Sequence[str] = ()
    """Patterns for the words of its command."""

    def spells_out(self, names: Collection[str]) -> bool:
        return any(name in self.names for name in names)

    def may_name(self, names: Collection[str]) -> bool:
        return any(matches(pattern, name) for pattern in self.names for name in names)

    def may_run(self, command: str) -> bool:
        """Whether the command has all that is known of this call's words."""
        present = set(_NAME.findall(command))
        return all(
            each in present or (UNKNOWN in each and any(matches(each, name) for name in present))
            for each in self.known_words()
        )

    def known_words(self) -> list[str]:
        return [each for each in _NAME.findall(" ".join(self.words)) if each.strip(UNKNOWN)]


@functools.lru_cache(4096)
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(".*".join(map(re.escape, re.split(f"{UNKNOWN}+", pattern))))


def matches(pattern: str, text: str) -> bool:
    return bool(_compiled(pattern).fullmatch(text)) if UNKNOWN in pattern else pattern == text


def only(places: Iterable[Location]) -> Location | None:
    """A wrong line is worse than none, so two places that fit are as good as none."""
    found = set(places)
    return found.pop() if len(found) == 1 else None


def certain(calls: Iterable[Call], names: Collection[str], command: str) -> list[Call]:
    """Those that spell out one of a step's names, and fit its command."""
    return [call for call in calls if call.spells_out(names) and call.may_run(command)]


def best(calls: Iterable[Call], names: Collection[str], command: str) -> list[Call]:
    """Those that fit a step with these names and this command better than the rest."""
    named = [call for call in calls if call.may_name(names)]
    possible = [call for call in named if call.may_run(command)]
    likely = [*(call for call in named if call.spells_out(names)), *filter(is_telling, possible)]
    return certain(possible, names, command) or likely or possible


def place_among(calls: Iterable[Call], names: Collection[str], command: str) -> Location | None:
    return only(call.place for call in best(calls, names, command))


def is_telling(call: Call) -> bool:
    """False for a call that would fit any step."""
    return bool(call.known_words()) or all(name.strip(f"{UNKNOWN}/") for name in call.names)
