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

from spawnfs.base.errors import SpawnfsError
from spawnfs.frontends.bazel.messages import Answer
from spawnfs.frontends.reapi.endpoint.workspace import Workspace
from spawnfs.vfs.freshness import Stamp, is_racy, stamp

_TAGS = ("block-network", "requires-network", "no-sandbox")
_SPELLED = re.compile(f"""['"](?:{"|".join(_TAGS)})['"]""".encode())
_LOADED = re.compile(rb"""([^/:'"\s]+\.bzl)['"]""")
_PARTLY_ANSWERED = 3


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
        self._by_label: dict[str, tuple[str, ...]] = {}

    def by_label(self, query: Callable[[list[str]], Answer]) -> dict[str, tuple[str, ...]]:
        """`query` runs `bazel query` with these arguments."""
        self._read_files()
        suspects = self._suspects()
        if suspects != self._asked_of or not all(each.is_settled for each in suspects.values()):
            root = self._workspace.root
            builds = [path for path in suspects if not path.endswith(".bzl")]
            packages = sorted({os.path.dirname(path)[len(root) + 1 :] for path in builds})
            self._by_label = _ask(packages, query) if packages else {}
            self._asked_of = suspects
        return self._by_label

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


def _ask(packages: list[str], query: Callable[[list[str]], Answer]) -> dict[str, tuple[str, ...]]:
    patterns = " ".join(f'"//{package}:all"' for package in packages)
    expression = f'attr(tags, "{"|".join(_TAGS)}", set({patterns}))'
    answer = query(["--keep_going", "--output=xml", "--noxml:line_numbers", "--", expression])
    # A package that does not load is the build's to report, if the build needs it.
    if answer.code not in (0, _PARTLY_ANSWERED):
        said = answer.err.decode(errors="replace").strip()[-2000:]
        raise SpawnfsError(f"`bazel query` could not list the targets' tags:\n{said}")
    found = {}
    for rule in ElementTree.fromstring(answer.out).iter("rule") if answer.out.strip() else ():
        tags = [each.get("value") for each in rule.findall("list[@name='tags']/string")]
        found[rule.get("name", "")] = tuple(tag for tag in _TAGS if tag in tags)
    return found
