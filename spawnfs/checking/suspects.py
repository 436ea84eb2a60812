"""The outputs that a step may depend on without having opened them.

The listener does not hear `stat`, nor which names a listing held. So a step that lists a directory,
or fails, may have wanted any output that nothing orders it after. Only a replay can tell.
"""

import contextlib
import filecmp
import functools
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Set

from spawnfs.base.paths import Locator, ancestors, by_directory, is_within
from spawnfs.checking.exemptions import Exemptions
from spawnfs.checking.graph import Step
from spawnfs.checking.makers import Makers
from spawnfs.checking.project import Project
from spawnfs.checking.records import StepRecord
from spawnfs.execution.tracing.accesses import Accesses
from spawnfs.staging.disk import status_of

_MODULE = re.compile(r"(.*)/(\w+/__init__\.py|\w+\.py|(?!lib)\w+(\.[\w-]+)?\.so)")
_WORD = re.compile(r"""(?:^-\w)?([^\s"'=;|&<>(),]+)""")
_AT_FDCWD, _BTIME, _BTIME_OFFSET = -100, 0x800, 80


class Suspects:
    def __init__(self, project: Project, runs: Mapping[Step, Accesses], exempt: Exemptions) -> None:
        self._project, self._graph, self._exempt = project, project.graph, exempt
        self._runs = runs
        self._makers = Makers(project, runs)
        self._summary = functools.cache(self._summarise)
        self._configured_ns = functools.cache(project.configured_ns)

    @functools.cached_property
    def _made(self) -> list[str]:
        exempt, leftovers = self._exempt, self._makers.leftovers
        made = [*self._graph.generated, *(p for p in leftovers if not exempt.in_a_tool_dir(p))]
        return [path for path in made if self._project.covers(path) and not exempt.is_exempt(path)]

    @functools.cached_property
    def _below(self) -> dict[str, list[str]]:
        """By directory, the files that steps make in or below it."""
        return by_directory(self._made)

    @functools.cached_property
    def _modules(self) -> dict[str, list[str]]:
        """By directory, the files that steps have made and that Python would import from it."""
        found: dict[str, list[str]] = {}
        for module in filter(None, map(_MODULE.fullmatch, self._made)):
            if os.path.lexists(module[0]):
                found.setdefault(module[1], []).append(module[0])
                if module[0].endswith("/__init__.py"):
                    found.setdefault(module[1].rpartition("/")[0], []).append(module[0])
        return found

    def unordered(self, step: Step, paths: Iterable[str]) -> Iterator[str]:
        makers, exempt = self._makers, self._exempt
        return (p for p in paths if makers.unordered(step, p) and not exempt.is_exempt(p))

    def unawaited(self, step: Step, accesses: Accesses) -> str | None:
        """An output that the step may have wanted when it listed a directory, and did not open."""
        if not (accesses.listed or accesses.searched) or self._project.is_opaque(step, accesses):
            return None
        return next((p for p in self._in_listings(step, accesses) if p not in accesses.read), None)

    def _in_listings(self, step: Step, accesses: Accesses) -> Iterator[str]:
        """The unordered outputs that the step's listings may have held, or would hold now."""
        if step.is_utility and not accesses.written:
            return  # It made nothing that could differ.
        for directory in accesses.listed:
            below = self.unordered(step, self._below.get(directory, ()))
            yield from filter(os.path.lexists, below)
        for directory in accesses.searched:
            yield from self.unordered(step, self._modules.get(directory, ()))

    def fingerprint(self, step: Step, accesses: Accesses) -> str:
        """A value that changes when the step's listings could hold other suspects."""
        summaries = sum(map(self._summary, accesses.listed | accesses.searched))
        return f"{len(self._graph.before(step))}/{summaries}"

    def _summarise(self, directory: str) -> int:
        built = filter(os.path.lexists, self._below.get(directory, ()))
        return sum(zlib.crc32(os.fsencode(path)) for path in built)

    def output_only_dirs(self, step: Step, paths: Iterable[str], own: Set[str]) -> Iterator[str]:
        """The directories among `paths` that may not yet exist when the step runs, such as `gen`
        for `gen/a.h`: the build made them, just for unordered outputs and for `own` files."""
        for path in self._graph.dirs.intersection(paths):
            theirs = (each for each in self._below.get(path, ()) if each not in own)
            if self._project.covers(path) and all(self._makers.unordered(step, p) for p in theirs):
                is_old = os.path.lexists(path) and (birth_ns(path) or 0) < self._configured_ns()
                if not is_old and self._makers.unordered_within(step, path):
                    yield path

    def not_yet_made(self, step: Step) -> set[str]:
        """What a clean build lacks when the step begins: its own files, and later steps'."""
        graph, exempt, found = self._graph, self._exempt, set[str]()
        for each in (step, *graph.after(step)):
            found.update(path for path in each.outputs if graph.generated.get(path) is each)
            accesses = self._runs.get(each, Accesses())
            for path in accesses.created - accesses.removed - graph.dirs:
                makers = (self._makers.of(held) for held in self._below.get(path, [path]))
                is_its_own = all(each in those or not those for those in makers)
                if is_its_own and not exempt.in_a_tool_dir(f"{path}/"):
                    found.add(path)
        return found

    def late(self, step: Step, record: StepRecord) -> list[str]:
        """The unordered outputs that were not built when the step began, or were rebuilt since."""
        graph = self._graph
        late = [p for p in self.unordered(step, self._made) if changed_since(p, record.began_ns)]
        if not step.has_depfile:
            return late
        # A compiler opens each header that it wants, which the listener hears. But it passes over
        # an include directory that does not exist.
        named = self.named(step)
        new = {d for d in named if (birth_ns(d) or record.began_ns) >= record.began_ns}

        def may_be_a_header(path: str) -> bool:
            maker = graph.maker(path)
            return not (maker and any(each.has_depfile for each in (maker, *maker.needs)))

        unheard = () if record.accesses.is_complete else filter(may_be_a_header, late)
        return list({*unheard, *(path for path in late if not new.isdisjoint(ancestors(path)))})

    def looks_like_a_copy(self, path: str, record: StepRecord) -> bool:
        """Whether a file in the build directory has the bytes of another that the step read."""
        if not is_within(path, self._project.directory) or self._graph.maker(path):
            return False
        with contextlib.suppress(OSError):
            if path not in record.not_copies and os.path.getsize(path):
                others = filter(os.path.isfile, record.accesses.read - {path})
                return any(filecmp.cmp(path, each, shallow=False) for each in others)
        return False

    def named(self, step: Step) -> set[str]:
        """The files and directories of the graph that are words of the step's command."""
        words = (_WORD.findall(each) for each in (step.command or "").split())
        paths = set(
            map(
                Locator(step.directory or self._project.directory),
                (w for each in words for w in each),
            )
        )
        return {path for path in paths if path in self._graph.dirs or self._graph.maker(path)}


def changed_since(path: str, moment_ns: int) -> bool:
    """Whether the file has changed since, or is yet to come."""
    now = status_of(path)
    return now is None or now.st_ctime_ns >= moment_ns


def birth_ns(path: str) -> int | None:
    """When it was made, if its filesystem says. Python has no call for this on Linux."""
    import ctypes
    import struct

    status = ctypes.create_string_buffer(256)
    if ctypes.CDLL(None).statx(_AT_FDCWD, os.fsencode(path), 0, _BTIME, status):
        return None
    seconds, nanoseconds = struct.unpack_from("qI", status, _BTIME_OFFSET)
    return seconds * 10**9 + nanoseconds if struct.unpack_from("I", status)[0] & _BTIME else None
