"""The targets whose tags ask something of their sandbox.

Bazel tells a server which target an action is for, but not its tags. Only `bazel query` knows
those, and loading every package for it would cost more than many builds do. So it is asked only
about the packages whose build files spell out such a tag, and only when one of those has changed.
"""

import os
import re
from collections.abc import Callable
from typing import NamedTuple
from xml.etree import ElementTree

from spawnfs.frontends.bazel.messages import Answer
from spawnfs.frontends.reapi.endpoint.workspace import Workspace
from spawnfs.vfs.freshness import Stamp, is_racy, stamp

_TAGS = ("block-network", "requires-network", "no-sandbox")
_SPELLED = re.compile(f"""['"](?:{"|".join(_TAGS)})['"]""".encode())
_LOADED = re.compile(rb"""([^/:'"\s]+\.bzl)['"]""")


class TaggedTargets(NamedTuple):
    by_label: dict[str, tuple[str, ...]]
    caveat: str = ""
    """For the user, if some may be missing."""


class _BuildFile(NamedTuple):
    stamp: Stamp
    is_settled: bool
    has_tags: bool
    loads: frozenset[str]
    """Without their directories."""


def _is_build_file(name: str) -> bool:
    return name.endswith(".bzl") or name in ("BUILD", "BUILD.bazel")


class Tags:
    """Of one workspace, for one build at a time."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._files: dict[str, _BuildFile] = {}
        self._asked_of: dict[str, _BuildFile] = {}
        self._found = TaggedTargets({})

    def find(self, query: Callable[[list[str]], Answer]) -> TaggedTargets:
        """`query` runs `bazel query` with these arguments."""
        self._read_files()
        suspects = self._suspects()
        is_known = suspects == self._asked_of and all(each.is_settled for each in suspects.values())
        if not is_known or self._found.caveat:
            root = self._workspace.root
            builds = [path for path in suspects if not path.endswith(".bzl")]
            packages = sorted({os.path.dirname(path)[len(root) + 1 :] for path in builds})
            self._found = _ask(packages, query) if packages else TaggedTargets({})
            self._asked_of = suspects
        return self._found

    def _read_files(self) -> None:
        files = {}
        for directory, names in self._workspace.listings.walk([self._workspace.root]):
            for path in [f"{directory}/{name}" for name in names if _is_build_file(name)]:
                if os.path.isfile(path) and os.access(path, os.R_OK):
                    now, known = stamp(os.stat(path)), self._files.get(path)
                    is_same = known is not None and known.is_settled and known.stamp == now
                    files[path] = known if known and is_same else _read(path, now)
        self._files = files

    def _suspects(self) -> dict[str, _BuildFile]:
        """The files that spell out a tag, and those that load one of them, at any remove."""
        found = new = {path: each for path, each in self._files.items() if each.has_tags}
        while new:
            names = set(map(os.path.basename, new))
            new = {
                p: each for p, each in self._files.items() if p not in found and each.loads & names
            }
            found = found | new
        return found


def _read(path: str, now: Stamp) -> _BuildFile:
    is_settled = not is_racy(now)
    with open(path, "rb") as file:
        text = file.read()
    loads = frozenset(map(os.fsdecode, _LOADED.findall(text)))
    return _BuildFile(now, is_settled, bool(_SPELLED.search(text)), loads)


def _ask(packages: list[str], query: Callable[[list[str]], Answer]) -> TaggedTargets:
    patterns = " ".join(f'"//{package}:all"' for package in packages)
    expression = f'attr(tags, "{"|".join(_TAGS)}", set({patterns}))'
    answer = query(["--keep_going", "--output=xml", "--color=no", "--", expression])
    by_label = {}
    try:
        for rule in ElementTree.fromstring(answer.out).iter("rule"):
            tags = [each.get("value") for each in rule.findall("list[@name='tags']/string")]
            by_label[rule.get("name", "")] = tuple(tag for tag in _TAGS if tag in tags)
        cause = f"exit code {answer.code}" if answer.code else ""
    except ElementTree.ParseError as error:
        cause = f"its answer is not XML ({error})"
    if not cause:
        return TaggedTargets(by_label)
    # The build may not need the package that failed, so this does not stop it.
    errors = re.findall("^ERROR: (.*)", answer.err.decode(errors="replace"), re.MULTILINE)
    return TaggedTargets(
        by_label,
        f"the tags {', '.join(_TAGS)} may go unheeded, since `bazel query` failed: "
        + (*errors, cause)[0],
    )
