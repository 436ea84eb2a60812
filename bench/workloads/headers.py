"""Real compiles that each declare their own headers, file by file, as `gcc -M` lists them.

The sources are libpng's and libfuse's, which `scripts/system-packages test` fetches. One is left
out if it does not compile here, has under 100 headers, or has the same ones as an earlier source.
"""

import fnmatch
import os
import random
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from spawnfs import Batch, Spawn
from spawnfs.base.errors import UnavailableError
from spawnfs.bench import interrupts
from spawnfs.bench.lab.case import Case
from spawnfs.bench.programs import SOURCE_ARCHIVES, run_program
from spawnfs.bench.workloads.compilers import Gcc
from spawnfs.bench.workloads.fixtures import Fixtures, numbered

_SPAWNS = 36
_FEWEST_HEADERS = 100
# As a distribution builds them. Without these, few of the sources read a hundred headers.
_FLAGS = ("-D_GNU_SOURCE", "-D_FORTIFY_SOURCE=2")


class _Project(NamedTuple):
    package: str
    """Debian's name for its sources."""
    sources: Mapping[str, list[str]]
    """Patterns, each with the flags that its files need."""
    configuration: Mapping[str, str]
    """Headers that the project's own build would generate."""


_LIBFUSE = ["-D_FILE_OFFSET_BITS=64", '-DFUSERMOUNT_DIR="/usr/bin"', '-DPACKAGE_VERSION="3"']
_PROJECTS = (
    _Project(
        "libpng1.6",
        {"png*.c": [], "contrib/tools/*.c": []},
        {"pnglibconf.h": '#include "scripts/pnglibconf.h.prebuilt"\n'},
    ),
    _Project(
        "fuse3",
        {
            "lib/*.c": [*_LIBFUSE, "-DFUSE_USE_VERSION=312"],
            "example/*.c": _LIBFUSE,
            "test/*.c": _LIBFUSE,
        },
        dict.fromkeys(["config.h", "fuse_config.h", "libfuse_config.h"], ""),
    ),
)


def headers(fixtures: Fixtures) -> Iterator[Case]:
    gcc, wanted = Gcc(fixtures), fixtures.spawns(_SPAWNS)
    sources = [source for project in _PROJECTS for source in _unpack(project, fixtures)]
    # A build with several targets mixes their compiles, so a slot's inputs change at each spawn.
    random.Random(0).shuffle(sources)
    # Many of a library's sources include just the same headers. Only the first of those is taken.
    by_headers: dict[frozenset[str], Spawn] = {}
    for source, flags in sources:
        argv = [gcc.path, *gcc.flags, *_FLAGS, *flags, source]
        if len(read := _headers_of(argv, fixtures.execroot) - {source}) >= _FEWEST_HEADERS:
            spawn = Spawn([*argv, "-c", "-o"], mnemonic="CCompile", inputs=[source, *sorted(read)])
            by_headers.setdefault(read, numbered(spawn, source, ".o"))
        if len(by_headers) == wanted:
            break
    if not by_headers:
        raise UnavailableError(
            f"gcc compiles no source of libpng or libfuse with {_FEWEST_HEADERS} headers",
            "apt install libc6-dev zlib1g-dev",
        )
    batch = Batch(list(by_headers.values()))
    fewest, most = min(map(len, by_headers)), max(map(len, by_headers))
    title = f"{len(by_headers)} gcc compiles, each declaring its own {fewest} to {most} headers"
    yield Case("headers", title, fixtures.execroot, lambda _: batch, None, jobs=2, inputs=most)


def _unpack(project: _Project, fixtures: Fixtures) -> Iterator[tuple[str, list[str]]]:
    """Puts the project's C files in the execroot, and yields each source with its flags."""
    archives, root = sorted(SOURCE_ARCHIVES.glob(f"{project.package}_*")), project.package
    if not archives:
        packages = " ".join(each.package for each in _PROJECTS)
        raise UnavailableError(
            f"the sources of {project.package} are not in {SOURCE_ARCHIVES}",
            f"run `scripts/real-projects {SOURCE_ARCHIVES} {packages}`",
        )
    for name, text in project.configuration.items():
        fixtures.write(f"{root}/{name}", text)
    search = [f"-I{root}", f"-I{root}/include", f"-I{root}/lib"]
    with tarfile.open(archives[-1]) as archive:
        for member in archive:
            interrupts.current().check()
            name = member.name.partition("/")[2]
            if member.isfile() and name.endswith((".c", ".h", ".h.prebuilt")) and ".." not in name:
                file = archive.extractfile(member)
                assert file is not None
                path = fixtures.write(f"{root}/{name}", file.read().decode(errors="replace"))
                for pattern, flags in project.sources.items():
                    if fnmatch.fnmatch(name, pattern):
                        yield path, [*search, *flags]


def _headers_of(argv: list[str], execroot: Path) -> frozenset[str]:
    """Empty for a source that does not compile here, such as one that is meant for BSD.

    gcc's own few headers have absolute paths. Like gcc itself, they are no inputs.
    """
    done = run_program(*argv, "-fsyntax-only", "-MD", "-MF-", cwd=execroot, check=False)
    words = [] if done.returncode else done.stdout.partition(":")[2].split()
    return frozenset(os.path.normpath(word) for word in words if word[0] not in "\\/")
