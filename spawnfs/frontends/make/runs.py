"""What each Make of a build has reported through execution/tracing/make_hook.c."""

import functools
import os
import shlex
from collections.abc import Callable, Iterator, Mapping

from msgspec import Struct

from spawnfs.base.paths import Locator
from spawnfs.checking.graph import grouped
from spawnfs.execution.tracing.spool import HeardCommand, Spool
from spawnfs.frontends.make.rules import Rule, read_rules, words

# A replay has no way to the jobserver.
_MAKES_OWN = ("MAKEFLAGS", "MFLAGS", "MAKELEVEL", "MAKE_TERMOUT", "MAKE_TERMERR")
_TOP = "top"


class MakeRun(Struct, eq=False, dict=True):
    """One process of Make."""

    directory: str
    version: str
    began_ns: int
    ended_ns: int
    arguments: list[str]
    goals: list[str]
    rules: list[Rule]
    opened: dict[str, int]
    """The makefiles that it asked for, in order, with the time of each that existed or else 0."""
    written: list[str]
    """With `$(file)`."""
    not_found: list[str]
    """The places where it sought a line's program in vain."""
    calls: dict[str, list["MakeRun"]] = {}
    """By a rule's first target, the Makes that its recipe started."""

    @functools.cached_property
    def path(self) -> Callable[[str], str]:
        return functools.cache(Locator(self.directory))

    @functools.cached_property
    def by_name(self) -> dict[str, Rule]:
        return {name: rule for rule in self.rules for name in rule.targets}

    @functools.cached_property
    def makefiles(self) -> list[str]:
        """The first that it read, and those with a recipe. That leaves out depfiles."""
        first = [path for path, time in self.opened.items() if time][:1]
        named = (self.path(rule.makefile) for rule in self.rules if rule.makefile)
        return list(dict.fromkeys([*first, *named]))

    @functools.cached_property
    def rule_of_its_makefile(self) -> Rule | None:
        """The explicit one by which it is made again. A match-anything pattern does not count."""
        named = (r for r in self.rules if r.is_target and r.recipe and r.prerequisites)
        return next((r for r in named if self.path(r.targets[0]) in self.makefiles), None)

    def with_calls(self) -> Iterator["MakeRun"]:
        yield self
        for makes in self.calls.values():
            for make in makes:
                yield from make.with_calls()


class Line(Struct, eq=False):
    """One command that a recipe started."""

    argv: list[str]
    exports: dict[str, str | None]
    """How its environment differs from the user's. None unsets."""
    is_expansion: bool
    """Whether it is a `$(shell)` in the recipe."""
    heard: list[HeardCommand] = []
    """If it was relayed, that of each program which it started, and its own."""
    has_failed: bool = False
    lost_a_make: bool = False


class Recipe(Struct, gc=False):
    """A recipe as it last ran."""

    text: str
    """Its lines, as Make would echo them."""
    script: str
    """The same for a shell, with its directory and environment."""
    seconds: float
    """From its start to the end of its Make, as no line's own end is timed."""


class Report:
    def __init__(self, spool: Spool, env: Mapping[str, str]) -> None:
        self.tops: list[MakeRun] = []
        """There are several if Make remade a makefile, and so started again."""
        self.lines: dict[Rule, list[Line]] = {}
        makes: dict[str, tuple[str, MakeRun]] = {}
        lines: dict[str, tuple[str, str, Line]] = {}
        exports: dict[str, dict[str, str | None]] = {}
        # By the id of each Make that has begun and given no rules, the line that called it.
        unreported: dict[str, str] = {}
        for kind, name, *items in spool.from_make():
            if kind in ("begin", "unfollowed"):
                unreported[name] = (items[0] if items else name).rstrip("+")
            elif kind == "make":
                makes[name] = unreported.pop(name, ""), _make_run(*items)
            else:
                label, target, count, *rest = items[:-1]
                if given := rest[int(count) :]:
                    exports[name] = _difference(env, given)
                line = Line(rest[: int(count)], exports.get(name, {}), kind == "shell")
                lines[label] = name, target, line
        for label in lines.keys() & unreported.values():
            lines[label][2].lost_a_make = True
        for heard in spool:
            if found := lines.get(heard.command.rstrip("+")):
                found[2].heard.append(heard)
                found[2].has_failed |= heard.has_failed and heard.command in lines

        owners = {
            label: (makes[name][1], rule)
            for label, (name, target, _) in lines.items()
            if name in makes and (rule := makes[name][1].by_name.get(target))
        }
        for rule, own in grouped((rule, lines[k][2]) for k, (_, rule) in owners.items()).items():
            if not all(line.is_expansion for line in own):
                self.lines[rule] = own
        for caller, make in sorted(makes.values(), key=lambda each: each[1].began_ns):
            if caller == _TOP:
                self.tops.append(make)
            elif caller in owners:
                above, rule = owners[caller]
                above.calls.setdefault(rule.targets[0], []).append(make)


def _make_run(
    began: str, ended: str, directory: str, version: str, goals: str, *rest: str
) -> MakeRun:
    rules, notes = read_rules(rest[-1]), grouped((each[0], each[1:]) for each in rest[:-1])
    spaced = [target for rule in rules for target in rule.targets if " " in target]
    make = MakeRun(
        directory, version, int(began), int(ended), notes.get("a", [])[1:],
        words(goals, spaced), rules, {}, [], [],
    )  # fmt: skip
    for time, _, path in (each.partition(" ") for each in notes.get("o", ())):
        make.opened[make.path(path)] = int(time)
    make.written += map(make.path, notes.get("w", ()))
    make.not_found += map(make.path, dict.fromkeys(notes.get("x", ())))
    return make


def _difference(env: Mapping[str, str], settings: list[str]) -> dict[str, str | None]:
    now = {name: value for name, _, value in (each.partition("=") for each in settings)}
    names = (name for name in sorted(env.keys() | now.keys()) if name not in _MAKES_OWN)
    return {name: now.get(name) for name in names if env.get(name) != now.get(name)}


def start_of(make: MakeRun, lines: list[Line]) -> int:
    return min((heard.began_ns for line in lines for heard in line.heard), default=make.began_ns)


def recipe_of(make: MakeRun, lines: list[Line], has_failed: bool) -> Recipe:
    text, script = [], [f"cd {shlex.quote(make.directory)} || exit"]
    for line in lines:
        argv = line.argv
        is_for_a_shell = len(argv) > 2 and argv[0].endswith("sh") and argv[-2].endswith("c")
        text += [argv[-1] if is_for_a_shell else shlex.join(argv)] * (not line.is_expansion)
        unset = [f"-u{name}" for name, value in line.exports.items() if value is None]
        given = [f"{name}={value}" for name, value in line.exports.items() if value is not None]
        start = ["env", *unset, *given] * bool(line.exports) or ["command"]
        # Make went on after a line that failed, so that one starts with `-`.
        may_fail = line.is_expansion or (line.has_failed and not (has_failed and line is lines[-1]))
        script.append(f"{shlex.join([*start, *argv])} || {':' if may_fail else 'exit'}")
    return Recipe("\n".join(text), "\n".join(script), (make.ended_ns - start_of(make, lines)) / 1e9)


def is_unchanged(make: MakeRun) -> bool:
    """Whether its makefiles are as it read them."""
    try:
        return all(os.stat(path).st_mtime_ns == make.opened.get(path) for path in make.makefiles)
    except OSError:
        return False
