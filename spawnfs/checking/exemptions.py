"""The files that tools keep for themselves, and that no build file could or should declare."""

import functools
import os
import re
from collections.abc import Iterable, Mapping, Set

from spawnfs.base.paths import ancestors, by_directory, is_within, is_within_any, with_ancestors
from spawnfs.checking.graph import Step
from spawnfs.checking.project import Project
from spawnfs.execution.tracing.accesses import Accesses

_TOOLS_STATE = re.compile(r"/(\.git|\.hg|\.svn|__pycache__|node_modules)(/|$)")
_TOOL_DIR_MARKS = ("CACHEDIR.TAG", "pyvenv.cfg", "conda-meta")
# Depfiles and response files, split debug information, and coverage notes and counts.
SIDE_FILES = (".d", ".rsp", ".dwo", ".dwp", ".gcno", ".gcda", ".profraw")
_OBJECTS = (".o", ".obj", ".lo", ".bc", ".gch", ".pch", ".pcm", ".ddi", ".rlib")
HEADERS = (".h", ".hh", ".hpp", ".hxx", ".h++", ".inl", ".inc", ".ipp", ".tcc", ".def", ".moc")
_COMPILER = re.compile(r"[/-](cc|c\+\+|gcc|g\+\+|clang|clang\+\+|gfortran|nvcc|rustc)(-[\d.]+)?$")
_COMPILED_PYTHON = re.compile(r"/__pycache__/([^/.]+)\.[^/]*pyc$")
_CCACHE = "/ccache"
_TEMPORARY = ("/tmp/", "/var/tmp/", "/dev/shm/")


def is_temporary(path: str) -> bool:
    return path.startswith(_TEMPORARY)


def source_of(path: str) -> str:
    """`m.py` for its byte-code, as Python then only tests for the source. Else `path` itself."""
    return _COMPILED_PYTHON.sub(r"/\1.py", path) if path.endswith("pyc") else path


def is_a_revision(path: str) -> bool:
    """Whether it is a repository's HEAD, which a finding names for the commit that a step used."""
    return path.endswith("/HEAD") and "/.git/" in path


def is_git_or_ccache(path: str) -> bool:
    """These two matter even outside the project: they show which tools a step ran."""
    return "/.git/" in path or path.endswith(_CCACHE)


def find_tool_dirs(project: Project, runs: Iterable[Accesses]) -> set[str]:
    """The directories in use that a tool has marked as its own, such as cargo's `target` or a
    virtual environment. This is the one thing that judging needs from the disk."""
    paths = (
        set().union(*(each.read | each.written for each in runs)) - project.graph.generated.keys()
    )
    return {
        directory
        for directory in with_ancestors({path.rpartition("/")[0] for path in paths})
        if not _is_too_wide(project, directory)
        and any(os.path.lexists(f"{directory}/{mark}") for mark in _TOOL_DIR_MARKS)
    }


def _is_too_wide(project: Project, directory: str) -> bool:
    """A tool's own directory lies below one of the roots, and does not hold the build directory."""
    is_below_a_root = project.covers(directory.rpartition("/")[0])
    return not is_below_a_root or is_within(project.directory, directory)


class Exemptions:
    def __init__(self, project: Project, runs: Mapping[Step, Accesses], marked: Set[str]) -> None:
        self._project, self._runs = project, runs
        locks = {path for each in runs.values() for path in each.locked or ()}
        self._tool_dirs = {*marked, *filter(None, map(self._tool_dir_of, locks))}
        self.is_exempt = functools.cache(self._is_exempt)
        self._toolchain_of = functools.cache(self._find_toolchain)

    def _is_exempt(self, path: str) -> bool:
        """Whether no use of the file is a finding."""
        project = self._project
        root = next((each for each in project.roots if is_within(path, each)), "")
        return bool(
            _TOOLS_STATE.search(path, len(root))
            or project.is_bookkeeping(path)
            or path in project.ignored
        )

    def in_a_tool_dir(self, path: str) -> bool:
        """Whether it lies in a directory that a tool keeps, and itself brings up to date."""
        return bool(self._tool_dirs) and is_within_any(path, self._tool_dirs)

    def allows_any_write(self, path: str) -> bool:
        return self.is_exempt(path) or self.in_a_tool_dir(path)

    def shares_a_tool_dir(self, step: Step, path: str) -> bool:
        """Whether the step's tool manages the file, as when two runs of cargo use one `target`."""
        if not self.in_a_tool_dir(path) or self._project.graph.maker(path):
            return False
        accesses = self._runs[step]
        return any(map(self.in_a_tool_dir, accesses.written | (accesses.locked or set())))

    def _tool_dir_of(self, lock: str) -> str | None:
        """The directory that a lock file marks as a tool's: `target`, for cargo's lock in
        `target/debug`. It is the widest with no source, and no more outputs than the lock's own."""
        graph, store = self._project.graph, None
        if lock.endswith(SIDE_FILES) or lock in graph.dirs or graph.maker(lock):
            return None
        for directory in reversed(ancestors(lock)):
            files = self._graph_files.get(directory, ())
            has_others = len(files) > len(self._graph_files.get(store, ())) if store else False
            if _is_too_wide(self._project, directory) or has_others:
                break
            if not graph.sources.isdisjoint(files):
                break
            store = directory
        return store

    @functools.cached_property
    def _graph_files(self) -> dict[str, list[str]]:
        graph = self._project.graph
        return by_directory([*graph.generated, *graph.sources])

    def is_side_file(self, step: Step, path: str, read_by_others: Set[str]) -> bool:
        """Whether a file that the step left is of use only to the tool that made it."""
        accesses = self._runs[step]
        if path.endswith(SIDE_FILES) or path in (accesses.locked or ()):
            return True
        if not step.has_depfile or path in read_by_others:
            return False
        # What -save-temps or -ftime-trace put beside an object, or a depfile in another form.
        objects = (each for each in step.outputs if each.endswith(_OBJECTS))
        stems = tuple(f"{os.path.splitext(each)[0]}." for each in objects)
        return path.startswith(stems) or path in accesses.reread

    def without_tools(self, step: Step, read: Set[str]) -> set[str]:
        """`read`, without what the step's compiler reads for itself, such as `sdk/lib/specs`. A
        toolchain that is kept in the project is no more an input than one in /usr."""
        all_read = self._runs[step].read
        homes = {home for path in all_read for home in self._toolchain_of(path)}
        kept = {path for path in read if not (homes and is_within_any(path, homes))}
        if step.has_depfile and any(path.endswith(_CCACHE) for path in all_read):
            # ccache also reads the headers that earlier versions of the same compile included.
            kept = {p for p in kept if not p.endswith(HEADERS) or self._project.graph.maker(p)}
        return kept

    def _find_toolchain(self, path: str) -> list[str]:
        """Where the files of a compiler are, if `path` is one."""
        project = self._project
        stated = project.toolchain
        if project.graph.maker(path) or not (path in stated or _COMPILER.search(path)):
            return []
        beside = path.rpartition("/")[0]
        homes = [beside.removesuffix("/bin"), beside, *stated]
        return [path, *(each for each in homes if self._holds_only_tools(each))]

    def _holds_only_tools(self, directory: str) -> bool:
        return not _is_too_wide(self._project, directory) and directory not in self._worked_in

    @functools.cached_property
    def _worked_in(self) -> set[str]:
        """The directories that hold an output, or the source of a compile."""
        graph = self._project.graph
        compiled = (next(iter(step.inputs), "") for step in graph.commands if step.has_depfile)
        return with_ancestors({path.rpartition("/")[0] for path in (*graph.generated, *compiled)})
