"""Which directories are the project's, and which of its files are no concern of the user's."""

import contextlib
import fnmatch
import functools
import os
import re
from collections.abc import Iterable, Sequence

import msgspec

from spawnfs.base.errors import InputError
from spawnfs.base.paths import ancestors, find_program, is_within, outermost
from spawnfs.frontends.ninja import syntax
from spawnfs.frontends.ninja.graph import Graph
from spawnfs.frontends.ninja.manifest import Edge
from spawnfs.frontends.ninja.request import Request
from spawnfs.staging.layout import Place

_SYSTEM = (
    "/bin/", "/dev/", "/etc/", "/gnu/", "/lib/", "/lib64/", "/nix/", "/opt/", "/proc/", "/run/",
    "/sbin/", "/snap/", "/sys/", "/usr/",
)  # fmt: skip
_HOLD_MANY_THINGS = (
    "/dev/shm",
    "/home",
    "/media",
    "/mnt",
    "/srv",
    "/tmp",
    "/usr/local",
    "/var/tmp",
)
# What generators and tools keep for themselves, and no build file could declare.
_BOOKKEEPING = re.compile(
    r"/(\.git|\.hg|\.svn|__pycache__|node_modules|meson-private|meson-info|meson-logs)(/|$)"
    r"|/(CMakeCache\.txt|\.ninja_\w+)$"
    r"|/CMakeFiles/.*(\.cmake|Info\.json|Modules\.json|\.modmap|-[0-9a-f]{7}\.sh|\.mod|\.smod)$"
    r"|/CMakeFiles/[^/]+_autogen\.dir/"
)
_COMPILERS = ("cc", "c++", "gcc", "g++", "clang", "clang++")
_INSTALLATION_MARKS = ("pyvenv.cfg", "conda-meta")


class Project:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.graph = graph = Graph(request.directory, request.manifest)
        build = graph.directory
        self.generator, stated = _generator(build)
        self.roots = outermost(
            [build, *(request.source_dirs or _source_dirs(graph, stated)), *_output_dirs(graph)]
        )
        """The directories that a view covers."""
        if "/" in self.roots:
            raise InputError("a view cannot cover all of /; build in a directory below it")
        self.top = os.path.commonpath(self.roots).rstrip("/")
        self.places = [Place(self.view_path(root), root) for root in self.roots]
        self._prefixes = tuple(f"{root}/" for root in self.roots)
        self._is_in_source = stated == build if self.generator != "ninja" else self._has_sources()
        self._is_installed = functools.cache(self._holds_installation)

    def _has_sources(self) -> bool:
        """Whether the directory of a manifest that no known generator wrote may hold sources."""
        inside = [is_within(p, self.graph.directory) for p in self.graph.sources if self.covers(p)]
        return any(inside) or not inside

    @functools.cached_property
    def uses_a_compiler_cache(self) -> bool:
        """ccache may be behind a link named `gcc`."""
        search = self.request.env.get("PATH")
        compilers = filter(None, (find_program(name, search) for name in _COMPILERS))
        return "ccache" in self.text or any("ccache" in os.path.realpath(c) for c in compilers)

    @functools.cached_property
    def text(self) -> str:
        """All in which the build names a path or a program."""
        manifests = map(syntax.read, self.graph.manifest.files)
        return "\n".join([*manifests, *self.request.env.values(), *self.roots])

    def covers(self, path: str) -> bool:
        return path.startswith(self._prefixes)

    def view_path(self, path: str) -> str:
        return path[len(self.top) + 1 :]

    def runs_outside(self, edge: Edge) -> bool:
        """Configuring does. So do `install` and `test`, whose outputs are names for no file."""
        outputs = self.graph.outputs(edge)
        if self.graph.configures(edge) or not all(map(self.covers, outputs)):
            return True
        names = map(os.path.basename, outputs)
        return edge.get("pool") == "console" and not any(n in edge.get("command") for n in names)

    def may_be_a_source(self, path: str) -> bool:
        """False where all files are the build's own."""
        return self._is_in_source or not is_within(path, self.graph.directory)

    def is_no_concern(self, path: str) -> bool:
        """Whether a read or write of `path` is never a finding."""
        root = next((each for each in self.roots if is_within(path, each)), "")
        return bool(
            _BOOKKEEPING.search(path, len(root))
            or path in self.graph.manifest.files
            or self._is_installed(os.path.dirname(path))
            or self._is_ignored(path)
        )

    def is_exempt(self, edge: Edge) -> bool:
        """A step of CMake's ExternalProject is a whole other build, which cannot be declared."""
        output = self.graph.path(edge.outputs[0])
        is_step = self.generator == "cmake" and re.search(r"-stamp/", output)
        return bool(is_step) or self._is_ignored(output)

    def _is_ignored(self, path: str) -> bool:
        patterns = (each if each[:1] == "/" else f"*/{each}" for each in self.request.ignored)
        return any(fnmatch.fnmatchcase(path, pattern) for pattern in patterns)

    def _holds_installation(self, directory: str) -> bool:
        """Tools that were installed in the source tree, such as Meson in a virtual environment."""
        return self.covers(directory) and (
            any(os.path.exists(f"{directory}/{mark}") for mark in _INSTALLATION_MARKS)
            or self._is_installed(os.path.dirname(directory))
        )


def _generator(build: str) -> tuple[str, str | None]:
    """What wrote the build directory, and the source directory that it states."""
    with contextlib.suppress(OSError):
        cache = syntax.read(f"{build}/CMakeCache.txt")
        if found := re.search(r"^CMAKE_HOME_DIRECTORY:INTERNAL=(.+)", cache, re.MULTILINE):
            return "cmake", os.path.realpath(found[1])
    with contextlib.suppress(OSError, ValueError, KeyError, msgspec.DecodeError):
        info = msgspec.json.decode(syntax.read(f"{build}/meson-info/meson-info.json"))
        return "meson", os.path.realpath(info["directories"]["source"])
    return "gn" if os.path.exists(f"{build}/args.gn") else "ninja", None


@functools.cache
def _too_wide() -> set[str]:
    named = [*_HOLD_MANY_THINGS, *(each[:-1] for each in _SYSTEM), os.path.expanduser("~")]
    real = [os.path.realpath(each) for each in named]
    return {"", "/", *real, *(above for each in real for above in ancestors(each))}


def _gathered(directories: Iterable[str], own: Sequence[str]) -> list[str]:
    """The directory that neighbours have in common, for each group that could be one project."""

    def territory(path: str) -> str:
        return next((each for each in (*ancestors(path), path) if each not in _too_wide()), "")

    groups: dict[str, list[str]] = {territory(each): [] for each in own}
    for each in directories:
        if territory(each) in groups or not f"{each}/".startswith(_SYSTEM):
            groups.setdefault(territory(each), []).append(each)
    return [os.path.commonpath(group) for name, group in groups.items() if name and group]


def _source_dirs(graph: Graph, stated: str | None) -> list[str]:
    build = graph.directory
    if stated:  # It may be a subdirectory of the real one, as LLVM's and zstd's are.
        compiles = (edge for edge in graph.commands if "depfile" in edge.rule)
        paths = {graph.path(spelling) for edge in compiles for spelling in edge.line.inputs}
        found = {os.path.dirname(path) for path in paths if not is_within(path, build)}
        return [stated, *_gathered([stated, *found], [stated])]
    found = {os.path.dirname(path) for path in graph.sources}
    if any("../" in syntax.read(path) for path in graph.manifest.files):
        found.add(os.path.dirname(build))
    return _gathered([build, *found], [build])


def _output_dirs(graph: Graph) -> list[str]:
    found = {os.path.dirname(path) for path in graph.generated}
    outside = {_nearest_that_exists(each) for each in found if not is_within(each, graph.directory)}
    return [each for each in outside - _too_wide() if not each.startswith(_SYSTEM)]


def _nearest_that_exists(directory: str) -> str:
    return next((p for p in (directory, *reversed(ancestors(directory))) if os.path.isdir(p)), "")
