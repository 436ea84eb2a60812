"""Findings in Bazel's terms: the target, its line in a BUILD file, and the attribute to edit."""

import collections
import os
import re
from collections.abc import Collection, Iterator, Mapping

from spawnfs.base.paths import ancestors
from spawnfs.checking.graph import grouped, reachable
from spawnfs.checking.verdict import Finding, Location
from spawnfs.frontends.bazel.asking import pb
from spawnfs.frontends.bazel.asking.events import tidy_label
from spawnfs.frontends.bazel.asking.graph import TEST, BazelAction
from spawnfs.frontends.bazel.asking.survey import Survey
from spawnfs.frontends.bazel.running.observed import ActionRecord
from spawnfs.frontends.bazel.running.places import origins, place_of, short_path_of
from spawnfs.frontends.execlog.spelling import mended

_LABEL, _LABELS = 3, 6
_NO_INPUTS = re.compile(
    r"[_$:].*|.*(compatible_with|_licenses|_configs)|restricted_to|toolchains|package_metadata"
    "|aspect_hints|visibility"
)
_HEADER = re.compile(r".*\.(h|hh|hpp|hxx|h\+\+|inc|inl|ipp|tcc|def)", re.IGNORECASE | re.DOTALL)
_BUILD_FILES = ("BUILD", "BUILD.bazel")
_USUAL = ("srcs", "inputs", "data", "deps")
Records = Mapping[BazelAction, ActionRecord]


def findings(survey: Survey, records: Records, *, finds_unused: bool) -> list[Finding]:
    """`records` has the actions that were checked. Bazel is asked only if there is a finding."""
    faulty = {action: each for action, each in records.items() if each.read or each.lacked}
    unused = _untouched(survey, records) if finds_unused else {}
    if not (faulty or unused):
        return []
    labels = {action.label for action in faulty}
    labels.update(_owner(survey, a, path) for a, each in faulty.items() for path in each.lacked)
    missing = {path for each in faulty.values() for path in (*each.read, *each.lacked.values())}
    labels.update(
        filter(None, (_neighbours(survey, p) for p in filter(_HEADER.fullmatch, missing)))
    )
    rules = _Rules(survey, labels, unused.keys())
    found = [f for action, each in faulty.items() for f in rules.undeclared(action, each)]
    return found + [f for label, files in unused.items() for f in rules.unused(label, files)]


def _owner(survey: Survey, action: BazelAction, view_path: str) -> str:
    """A file that a tool misses among its runfiles is for that tool to declare."""
    program = place_of(view_path, survey.execroot).program
    return survey.graph.makers.get(program, action).label


def _neighbours(survey: Survey, path: str) -> str:
    """The pattern for the rules of the package that a file of the execroot is in, or ''."""
    short = place_of(path, survey.execroot).short
    repository = short.split("/")[1] if short.startswith("external/") else ""
    for directory in (*reversed(ancestors(short)), ""):
        if any(os.path.isfile(f"{survey.on_disk(directory)}/{name}") for name in _BUILD_FILES):
            package = "/".join(directory.split("/")[2:]) if repository else directory
            return tidy_label(f"{repository}//{package}:all")
    return ""


def _untouched(survey: Survey, records: Records) -> dict[str, dict[str, tuple[BazelAction, str]]]:
    """By target and short path, each input that none of its actions touched, with one of those.

    Bazel prunes an action's inputs itself if it discovers them. A tool's runfiles go with the tool.
    """
    by_label = grouped((action.label, action) for action in records)
    found = {}
    for label, actions in by_label.items():
        if any(records[each].has_failed for each in actions):
            continue
        touched = (path for each in actions for path in records[each].touched or ())
        used = {place_of(path, survey.execroot).short for path in touched}
        files = {
            place.short: (action, path)
            for action in actions
            if not action.message.discovers_inputs
            for path in sorted(records[action].untouched)
            if (place := place_of(path, survey.execroot)).short not in used
            if not place.program or action.mnemonic == TEST
        }
        if files:
            found[label] = files
    return found


def _set_of(labels: Collection[str]) -> str:
    quoted = (f"'{each}'" if '"' in each else f'"{each}"' for each in sorted(labels))
    return f"set({' '.join(quoted)})"


class _Rules:
    def __init__(self, survey: Survey, labels: Collection[str], deep: Collection[str]) -> None:
        """It also learns of all that the targets in `deep` name, at any remove."""
        self._survey = survey
        answer = survey.query(_set_of(labels) + f" + deps({_set_of(deep)})" * bool(deep))
        self._rules = {tidy_label(each.rule.name): each.rule for each in answer.target}
        self._libraries = {
            short_path_of(tidy_label(header)): label
            for label, rule in sorted(self._rules.items(), reverse=True)
            for attribute in rule.attribute
            if attribute.name in ("hdrs", "textual_hdrs")
            for header in attribute.string_list_value
        }
        """By the short path of a header, a library that offers it."""
        self._brought: dict[str, set[str]] = {}
        self._outputs = collections.defaultdict[str, set[str]](set)
        for path, action in survey.graph.makers.items() if deep else ():
            self._outputs[action.label].add(place_of(path, survey.execroot).short)

    def _location(self, label: str) -> Location:
        found = re.fullmatch(r"(.*):(\d+):\d+", self._rules.get(label, pb.Rule()).location, re.S)
        return Location(mended(found[1]), int(found[2])) if found else Location()

    def _attributes(self, label: str) -> list[pb.Attribute]:
        return [
            each
            for each in self._rules.get(label, pb.Rule()).attribute
            if each.type in (_LABEL, _LABELS)
            and not (each.nodep or _NO_INPUTS.fullmatch(each.name))
        ]

    def undeclared(self, action: BazelAction, record: ActionRecord) -> Iterator[Finding]:
        survey, output = self._survey, self._survey.named(self._survey.graph.output(action))
        own = self._location(action.label)
        for view_path, origin in record.lacked.items():
            label = _owner(survey, action, view_path)
            is_data = bool(place_of(view_path, survey.execroot).program)
            advice = self._declare(label, origin, is_data=is_data)
            path = survey.named(origin)
            yield Finding("undeclared-input", output, path, "", advice, own, self._location(label))
        for path in record.read.difference(record.lacked.values()):
            advice = self._declare(action.label, path, is_data=action.mnemonic == TEST)
            advice += ", and stop using the workspace's absolute path"
            yield Finding("undeclared-input", output, survey.named(path), "", advice, own, own)

    def _declare(self, label: str, origin: str, *, is_data: bool) -> str:
        lists = [each for each in self._attributes(label) if each.type == _LABELS]
        names = [each.name for each in sorted(lists, key=lambda a: not a.explicitly_specified)]
        is_header = bool(_HEADER.fullmatch(origin)) and "deps" in names and not is_data
        library = self._libraries.get(place_of(origin, self._survey.execroot).short, label)
        if is_header and library != label:
            return f"add {library}, which has {{it}}, to `deps` of {label}"
        liked = (*["data"] * is_data, *["hdrs"] * is_header, *_USUAL, *names)
        attribute = next((f"`{each}`" for each in liked if each in names), "the inputs")
        maker = self._survey.graph.makers.get(origin)
        return f"add {maker.label if maker else '{it}'} to {attribute} of {label}"

    def unused(self, label: str, files: Mapping[str, tuple[BazelAction, str]]) -> Iterator[Finding]:
        """A file that no attribute of the user's brings is a toolchain's, or the rule's own."""
        survey, at, left = self._survey, self._location(label), set(files)
        for attribute in filter(lambda each: each.explicitly_specified, self._attributes(label)):
            where = f"`{attribute.name}` of {label}"
            named = filter(None, (attribute.string_value, *attribute.string_list_value))
            for dependency in map(tidy_label, named):
                idle = left & self._brings(dependency)
                left -= idle
                advice = f"remove {{it}} from {where}"
                if dependency in self._rules:
                    advice = f"drop {dependency} from {where}, or use a target without {{it}}"
                for action, view_path in map(files.__getitem__, idle):
                    paths = [*map(survey.named, origins(view_path, survey.execroot))]
                    path = next(filter(os.path.lexists, paths), paths[0])
                    output = survey.named(survey.graph.output(action))
                    yield Finding("unused-input", output, path, "", advice, at, at)

    def _inputs_of(self, label: str) -> Iterator[str]:
        return map(tidy_label, self._rules.get(label, pb.Rule()).rule_input)

    def _brings(self, dependency: str) -> set[str]:
        """The short paths of all files that are it, or lie below it."""
        if dependency not in self._brought:
            seen = reachable([dependency], self._inputs_of)
            files = {short_path_of(each) for each in seen if each not in self._rules}
            self._brought[dependency] = files.union(*(self._outputs[each] for each in seen))
        return self._brought[dependency]
