"""Which of a build's actions run in our sandbox, and why each of the others does not.

`--modify_execution_info` could send us an `exclusive` test too, but it discards Bazel's analysis.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from spawnfs.checking.project import Globs
from spawnfs.frontends.bazel.asking.graph import TEST, BazelAction
from spawnfs.frontends.bazel.asking.options import ON
from spawnfs.frontends.bazel.asking.survey import Survey
from spawnfs.frontends.bazel.running import resources
from spawnfs.frontends.bazel.running.flags import Strategies, ahead_of_ours


class Why(NamedTuple):
    """An action goes unchecked."""

    gist: str
    """It follows a number, as in "3 in a worker"."""
    reason: str


UNWATCHED = Why("unwatched", "--unwatched names it")
UNLISTED = Why("unlisted", "Bazel had not listed it beforehand, so what it requires is not known")
NO_SANDBOX = Why("tagged no-sandbox", "it is tagged no-sandbox, so it saw every file")
WORKER = Why("in a worker", "it ran in a worker; --strategy=MNEMONIC=sandboxed has it checked")
_LOCAL = Why("tagged local", "it is tagged local, so it ran outside any sandbox")
_NO_REMOTE = Why("tagged no-remote", "it is tagged no-remote, so Bazel kept it from us")
_EXCLUSIVE = Why(
    "tagged exclusive or no-remote-exec",
    "it is tagged exclusive or no-remote-exec, so Bazel kept it from us",
)
_STRATEGY = Why("with another strategy", "its strategy names no sandbox")
_FAKEROOT = Why("as a fake root", "it requires a fake root, so it ran in Bazel's sandbox")
_STREAMED = Why("streamed", "only Bazel's sandbox can stream a test's output, so it ran there")
_BY_TAG = {
    "local": _LOCAL,
    "no-sandbox": NO_SANDBOX,
    "no-remote": _NO_REMOTE,
    "no-remote-exec": _EXCLUSIVE,
}
_NAMED = ("Genrule", TEST)
"""Bazel describes these by their labels, as in "Testing //a:b"."""
_ODD = re.compile(r"[,=\\]|[^ -~]")
_JOBS_IN_TRANSIT = 2
_WORKERS = ("supports-workers", "supports-multiplex-workers")


class LabelGlobs:
    """A label matches if it ends in a match. Bazel's `//a/...` and `//a:all` work too."""

    def __init__(self, patterns: Iterable[str]) -> None:
        whole = (re.sub(r"(?<=/)\.\.\.$|(?<=:)all$", "*", each) for each in patterns)
        self._globs = Globs(each.lstrip(":@").replace(":", "/") for each in whole)

    def __contains__(self, label: str) -> bool:
        path = label.lstrip("@").replace(":", "/")
        return (path if path.startswith("/") else f"/{path}") in self._globs


class Sorting:
    def __init__(self, survey: Survey, unwatched: Iterable[str]) -> None:
        self._given = given = survey.options
        self._unwatched, targets = LabelGlobs(unwatched), survey.told.targets
        # The server may still know of other tests, but nothing waits for a test.
        self._actions = [
            a for a in survey.graph.actions if a.mnemonic != TEST or a.label in targets
        ]
        self._has_coverage = given.value("collect_code_coverage") == ON
        self._strategies, self.totals = Strategies(given), resources.totals(given)
        self._shared = dict[str, str]()
        """The resources that Bazel must hand out, each with a target that holds it there."""
        holders = {each: held for each in self._actions if (held := self._scarce(each))}
        lists = (each for _, each in self._strategies.by_pattern)
        self._has_patterns = any(ahead_of_ours(each) != [] for each in lists)
        """Bazel matches those against descriptions that we do not have."""
        self._exclusive = survey.told.exclusive
        # For what we decline, Bazel knows only a sandbox. So it is not to send these at all.
        free = {each for each in self._actions if "no-sandbox" in each.requirements}
        named = {each for each in free if each.mnemonic in _NAMED and not _ODD.search(each.label)}
        self._named = {(each.mnemonic, each.label) for each in named}
        self._withheld = {each.mnemonic for each in free - named if each in holders}
        while new := {
            name: each.label
            for each, names in holders.items()
            if self._may_run_beside_ours(each)
            for name in names.difference(self._shared)
        }:
            self._shared |= new

    def flags(self) -> list[str]:
        actions = [each for each in self._actions if not each.is_internal]
        # Bazel makes a template's actions, and a coverage report's, only as it builds.
        has_unlisted = self._has_coverage or any(a.mnemonic.endswith("Template") for a in actions)
        declines = has_unlisted or any(map(self.why_declined, actions))
        fallback = self._strategies.fallback_flags(is_needed=declines)
        flags = [*self._strategies.flags(self._withheld, self._named), *fallback]
        if not (declines or any(map(self._may_run_beside_ours, actions))):
            # We keep to the user's number. With more, Bazel sends one action while another runs.
            flags.append(f"--jobs={self.totals[resources.JOBS] + _JOBS_IN_TRANSIT:.0f}")
        return flags

    def _may_run_beside_ours(self, action: BazelAction) -> bool:
        if action.mnemonic == TEST and action.label in self._exclusive:
            return False
        return self._has_patterns or self.why_not_ours(action) is not None

    def _scarce(self, action: BazelAction) -> set[str]:
        """Those that the user has asked Bazel to ration. It could not see what ours hold."""
        if action.is_internal:
            return set()
        limited = {resources.TESTS} & self.totals.keys() if action.mnemonic == TEST else set()
        return limited.union(resources.asked_by(action, self._given))

    def is_unwatched(self, action: BazelAction) -> bool:
        return action.label in self._unwatched

    def why_not_ours(self, action: BazelAction) -> Why | None:
        return self.why_kept(action) or self.why_declined(action)

    def why_kept(self, action: BazelAction) -> Why | None:
        """Why Bazel does not send it."""
        ahead = ahead_of_ours(self._strategies.of(action.mnemonic))
        if "1" in map(action.requirements.get, _WORKERS) and "worker" in (
            self._strategies.of(action.mnemonic) if ahead is None else ahead
        ):
            return WORKER
        if tag := next(filter(action.requirements.__contains__, _BY_TAG), None):
            return _BY_TAG[tag]
        if action.mnemonic in self._withheld:
            return self._sharing(action) or _sharing("a resource", "another of its kind")
        return _STRATEGY if ahead is None else None

    def why_declined(self, action: BazelAction) -> Why | None:
        """Why we hand it back to Bazel's own sandbox."""
        if "no-sandbox" in action.requirements:
            return None
        if self.is_unwatched(action):
            return UNWATCHED
        if "requires-fakeroot" in action.requirements:
            return _FAKEROOT
        if action.mnemonic == TEST and self._given.value("test_output") == "streamed":
            return _STREAMED
        if lacking := self._scarce(action).difference(self.totals):
            return Why("with an unknown resource", f"no --local_resources gives {min(lacking)}")
        return self._sharing(action)

    def _sharing(self, action: BazelAction) -> Why | None:
        shared = self._shared and self._scarce(action).intersection(self._shared)
        return _sharing(min(shared), self._shared[min(shared)]) if shared else None


def _sharing(resource: str, other: str) -> Why:
    return Why(
        "sharing a resource",
        f"it shares {resource} with {other}, which Bazel may run itself, so Bazel kept them apart",
    )
