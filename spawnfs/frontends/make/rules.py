"""Reading the rules that Make prints for `-p`. They are as Make resolved them: each pattern rule is
applied, and each name is the one that VPATH led to."""

import itertools
import re
from collections.abc import Collection

from msgspec import Struct

WAIT = ".WAIT"
"""Among prerequisites: those after it start only once those before it are done."""

# Each file's entry has this line, which no recipe can: those start with a tab.
_LANDMARK = "\n#  Implicit rule search has "
_FLAGS = ("#  Precious", "#  Phony", "#  Command line", "#  A default", "#  Builtin")
_HEAD = re.compile(r"(.*?)(::?)( .*|)")
_RECIPE = re.compile(
    r"^#  recipe to execute \((?:from '(.*)', line (\d+)|built-in)\):\n((?:.+\n?)*)", re.MULTILINE
)
_ALSO = re.compile(r"^#  Also makes: (.*)", re.MULTILINE)
_MEMBER = re.compile(r"(.+)\(.+\)")


class Rule(Struct, eq=False, omit_defaults=True, gc=False):
    """All that one Make knows of a file, or of the files that one run of a recipe makes."""

    targets: list[str]
    prerequisites: list[str] = []
    order_only: list[str] = []
    recipe: str | None = None
    """With its variables unexpanded."""
    makefile: str = ""
    """Where the recipe stands. Empty for one of Make's own."""
    line: int = 0
    is_target: bool = False
    """False for a source, and for a file that only a pattern rule or VPATH names."""
    is_phony: bool = False
    is_intermediate: bool = False
    is_unconditional: bool = False
    """A double-colon rule with no prerequisites runs in every build."""
    was_considered: bool = False
    has_succeeded: bool = False


def words(text: str, spaced: Collection[str]) -> list[str]:
    """Make prints a space in a name as it is. `spaced` has such names, the longest first."""
    for name in spaced:
        if name in text:
            text = f" {text} ".replace(f" {name} ", f" {name.replace(' ', chr(0))} ")
    return [word.replace("\0", " ") for word in text.split(" ") if word] if spaced else text.split()


def read_rules(text: str) -> list[Rule]:
    pieces = text.split(_LANDMARK)
    entries = [
        (*head, after) for before, after in itertools.pairwise(pieces) if (head := _head(before))
    ]
    spaced = sorted((name for name, *_ in entries if " " in name), key=len, reverse=True)
    by_name: dict[str, Rule] = {}
    for name, colons, listed, flags, facts in entries:
        normal, _, order_only = listed.partition(" | ")
        rule = Rule(
            [name], words(normal, spaced), words(order_only, spaced),
            is_target="# Not a target:" not in flags, is_phony="#  Phony" in flags,
            is_intermediate="#  File is an intermediate" in facts,
            was_considered="#  File has been updated" in facts,
            has_succeeded="#  Successfully updated" in facts,
        )  # fmt: skip
        if "#  Builtin" in flags and not rule.was_considered:
            continue
        if found := _RECIPE.search(facts):
            rule.makefile, rule.line, rule.recipe = found[1] or "", int(found[2] or 0), found[3]
            rule.is_unconditional = colons == "::" and not rule.prerequisites
            if "#  Also makes" in facts and (also := _ALSO.search(facts)):
                rule.targets = sorted({name, *words(also[1], spaced)})
            elif member := _MEMBER.fullmatch(name):  # `$@` is the archive.
                rule.targets = [member[1], name]
        _add(rule, by_name, [WAIT] * (colons == "::"))
    return list(dict.fromkeys(by_name.values()))


def _head(text: str) -> tuple[str, str, str, str] | None:
    """The name, colons, prerequisites and flags of the entry that `text` leads up to."""
    *above, line = text.rsplit("\n", len(_FLAGS) + 2)
    flags = ""
    while above and line.startswith(_FLAGS):
        flags, line = flags + line, above.pop()
    found = _HEAD.fullmatch(line)
    return (found[1], found[2], found[3], flags + "".join(above[-1:])) if found else None


def _add(rule: Rule, by_name: dict[str, Rule], between: list[str]) -> None:
    """Rules with a target in common become one, as a recipe's line tells only its target."""
    for earlier in dict.fromkeys(by_name[name] for name in rule.targets if name in by_name):
        first = earlier if earlier.recipe is not None else rule
        rule = Rule(
            list(dict.fromkeys([*first.targets, *earlier.targets, *rule.targets])),
            [*earlier.prerequisites, *between, *rule.prerequisites],
            earlier.order_only + rule.order_only, first.recipe, first.makefile, first.line,
            earlier.is_target or rule.is_target, earlier.is_phony or rule.is_phony,
            earlier.is_intermediate or rule.is_intermediate,
            earlier.is_unconditional or rule.is_unconditional,
            earlier.was_considered or rule.was_considered,
            all(each.has_succeeded for each in (earlier, rule) if each.was_considered),
        )  # fmt: skip
        rule.has_succeeded &= rule.was_considered
    by_name.update(dict.fromkeys(rule.targets, rule))
