"""Which directories are the project's."""

import collections
import functools
import os
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from spawnfs.base.paths import ancestors, is_within, is_within_any, outermost
from spawnfs.execution.tracing.listening import SYSTEM

if TYPE_CHECKING:
    from spawnfs.checking.graph import BuildGraph

_NEVER_A_PROJECT = (
    "/dev/shm", "/home", "/media", "/mnt", "/srv", "/tmp", "/usr/local", "/var/tmp",
)  # fmt: skip
_REPOSITORY_MARKS = (".git", ".hg")
# With no generator, a command such as `cat ../a` shows that the project includes the parent.
_LEAVES_THE_BUILD = "../"
_UPWARDS = re.compile(r"(?<![/.])\.\./[\w./+-]+")


@functools.cache
def _too_wide() -> set[str]:
    named = [*_NEVER_A_PROJECT, *SYSTEM, os.path.expanduser("~")]
    real = [os.path.realpath(each) for each in named]
    return {"", "/", *real, *(above for each in real for above in ancestors(each))}


def widest_project_dir(path: str) -> str:
    """The widest around `path` that could be one project, or '': /tmp/p, for /tmp/p/src."""
    return next((each for each in (*ancestors(path), path) if each not in _too_wide()), "")


def _is_the_systems(path: str) -> bool:
    return any(is_within(path, each) for each in SYSTEM) and not is_within(path, "/dev/shm")


def find_roots(
    graph: "BuildGraph", build: str, stated: str | None, given: Sequence[str],
    worked_in: Iterable[str] = (),
) -> list[str]:  # fmt: skip
    """`stated` is the generator's source directory, and `given` are the user's. `worked_in` has
    the directories of sub-makes and of their makefiles."""
    found = [*_source_dirs(graph, build, stated), *_common_parents(worked_in, build)]
    sources = given or list(map(_repository, found))
    return outermost([build, *sources, *_output_dirs(graph, build)])


def _repository(directory: str) -> str:
    """A project may be one of several in a repository, and use files of the others."""
    around = (each for each in ancestors(directory) if each not in _too_wide())
    marked = (d for d in around if any(os.path.lexists(f"{d}/{m}") for m in _REPOSITORY_MARKS))
    return next(marked, directory)


def _common_parents(directories: Iterable[str], own: str) -> list[str]:
    """One for each group that could be a project: /tmp/p, for /tmp/p/src and /tmp/p/lib."""
    groups = {widest_project_dir(own): [own]}
    for each in directories:
        if widest_project_dir(each) in groups or not _is_the_systems(each):
            groups.setdefault(widest_project_dir(each), []).append(each)
    return [os.path.commonpath(group) for name, group in groups.items() if name]


def _source_dirs(graph: "BuildGraph", build: str, stated: str | None) -> list[str]:
    if stated:  # It may be a subdirectory of the real one, as LLVM's and zstd's are.
        paths = {next(iter(step.inputs), build) for step in graph.commands if step.has_depfile}
        found = {os.path.dirname(path) for path in paths if not is_within(path, build)}
        return [stated, *_common_parents(found, stated)]
    found = {path.rpartition("/")[0] for path in graph.sources}
    for step in (each for each in graph.commands if _LEAVES_THE_BUILD in (each.command or "")):
        if not step.directory:
            found.add(os.path.dirname(build))
            break
        # A recipe is often a script that changes directory, so the path must lead somewhere.
        named = (f"{step.directory}/{each}" for each in _UPWARDS.findall(step.command or ""))
        for path in map(os.path.normpath, filter(os.path.exists, named)):
            found.add(path if os.path.isdir(path) else os.path.dirname(path))
    return _common_parents(found, build)


def _output_dirs(graph: "BuildGraph", build: str) -> list[str]:
    found = {path.rpartition("/")[0] for path in graph.generated}
    outside = {_nearest_that_exists(each) for each in found if not is_within(each, build)}
    return [each for each in outside - _too_wide() if not _is_the_systems(each)]


def _nearest_that_exists(directory: str) -> str:
    return next((p for p in (directory, *reversed(ancestors(directory))) if os.path.isdir(p)), "")


def top_of_sources(roots: Sequence[str], start: str, sources: Iterable[str]) -> str:
    """The repository that the sources are in, or else the root that holds most of them."""
    held = collections.Counter(root for p in sources for root in roots if is_within(p, root))
    return _repository(max(held, key=held.__getitem__, default=start))


def holds_sources(
    graph: "BuildGraph", build: str, roots: Sequence[str], stated: str | None
) -> bool:
    """With no generator to say, the build is in the source unless all sources lie outside."""
    if stated:
        return stated == build
    tops = set(roots)
    inside = [is_within(path, build) for path in graph.sources if is_within_any(path, tops)]
    return any(inside) or not inside
