"""Workloads that compile zlib's example programs, with the system's headers as an input set.

The examples come with zlib1g-dev. On an image that leaves out /usr/share/doc,
scripts/system-packages unpacks them into the virtual environment. A host with well under 8,000
headers gets generated ones too. Below scale 0.01, gcc does not optimise.
"""

import functools
import gzip
import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from spawnfs import Batch, Spawn
from spawnfs.base.errors import UnavailableError
from spawnfs.bench.lab.case import BatchRequest, Case
from spawnfs.bench.programs import program, run_program
from spawnfs.bench.workloads.fixtures import Fixtures, numbered, repeated
from spawnfs.execution.spawns.spawn import Inputs

# Minimal images leave out /usr/share/doc. scripts/system-packages then fills the second place.
EXAMPLES = (Path("/usr/share/doc/zlib1g-dev/examples"), Path(sys.prefix, "share/zlib-examples"))
_TOOLS = ("enough", "fitblk", "gun", "gzappend", "gzjoin", "minigzip", "zpipe")
_LIBRARIES = ("gzlog", "zran")
_HEADERS = 8_000
# Below this scale a run only shows that things work, so compiles may as well be quick.
_TRIAL_SCALE = 0.01
_MAIN = """\
#include <string.h>
#define TOOLS {tools}
#define TOOL(name) int name##_main(int, char **);
TOOLS
#undef TOOL
#define TOOL(name) if (argc > 1 && !strcmp(argv[1], #name)) return name##_main(argc - 1, argv + 1);
int main(int argc, char **argv) {{ TOOLS return 2; }}
"""
# Each spawn has a TMPDIR of its own, which goes with it.
_CCACHE = 'CCACHE_DIR="${0:-$TMPDIR}" CCACHE_TEMPDIR="$TMPDIR" CCACHE_NOINODECACHE=1 exec "$@"'
_ROUND_TRIP = """\
set -e
out/ztools minigzip <src/gun.c >out/gun.c.gz
out/ztools gun <out/gun.c.gz >out/gun.c
cmp src/gun.c out/gun.c
out/ztools enough 30 6 9 >out/enough.txt
"""


def _example(name: str) -> str:
    for directory in EXAMPLES:
        if (directory / name).exists():
            return (directory / name).read_text()
        if (directory / f"{name}.gz").exists():
            return gzip.decompress((directory / f"{name}.gz").read_bytes()).decode()
    raise UnavailableError(
        f"zlib's example {name} is not in {EXAMPLES[0]} or {EXAMPLES[1]}",
        "install zlib1g-dev with its documentation, or run scripts/system-packages",
    )


class Gcc:
    """gcc, made to find system headers in the view and nowhere else."""

    def __init__(self, fixtures: Fixtures) -> None:
        self.path = program("gcc", "gcc")
        self._execroot = fixtures.execroot
        fixtures.link("usr", "/usr")
        search = [
            self.ask("-print-file-name=include"),
            f"usr/include/{self.ask('-print-multiarch')}",
            "usr/include",
        ]
        level = "-O0" if fixtures.scale < _TRIAL_SCALE else "-O2"
        self.flags = [level, "-w", "-nostdinc", *(f"-isystem{place}" for place in search)]

    def ask(self, *arguments: str) -> str:
        done = run_program(self.path, *arguments, cwd=self._execroot, check=False)
        if done.returncode:
            raise UnavailableError(
                f"gcc failed: {done.stderr.strip()[:300]}", "apt install libc6-dev zlib1g-dev"
            )
        return done.stdout.strip()


class _Toolchain:
    """zlib's examples, and the one set of headers that all their compiles declare."""

    def __init__(self, fixtures: Fixtures) -> None:
        self._gcc = Gcc(fixtures)
        self._fixtures = fixtures
        for name in (*_TOOLS, *_LIBRARIES):
            fixtures.write(f"src/{name}.c", _example(f"{name}.c"))
        self.own_headers = [fixtures.write(f"src/{n}.h", _example(f"{n}.h")) for n in _LIBRARIES]
        fixtures.write("src/main.c", _MAIN.format(tools=" ".join(f"TOOL({n})" for n in _TOOLS)))
        self.headers, self.count = self._declare()

    def _declare(self) -> tuple[Inputs, int]:
        """All system headers (only those needed, below full scale), topped up to a known count."""
        if self._fixtures.scale < 1:
            sources = [f"src/{name}.c" for name in (*_TOOLS, *_LIBRARIES, "main")]
            words = self._gcc.ask("-M", *self._gcc.flags, *sources).split()
            paths = sorted({os.path.normpath(w) for w in words if w.startswith("usr/")})
            count = len(paths)
        else:
            # Newer Debian makes the kernel's headers links into /usr/lib/linux.
            paths = [p for p in ("usr/include", "usr/lib/linux") if os.path.isdir(f"/{p}")]
            count = sum(len(files) for path in paths for _, _, files in os.walk(f"/{path}"))
        wanted = self._fixtures.scaled(_HEADERS)
        if count < wanted * 0.9:
            self._fixtures.files("padding", wanted - count)
            paths, count = [*paths, "padding"], wanted
        return paths, count

    def compiler(self, name: str) -> Spawn:
        """A spawn that compiles one example. The caller adds the last argument, after `-o`."""
        source = f"src/{name}.c"
        rename = [f"-Dmain={name}_main"] if name in _TOOLS else []
        return Spawn(
            [self._gcc.path, *self._gcc.flags, *rename, "-c", source, "-o"],
            mnemonic="CCompile", inputs=[source, *self.own_headers], input_sets=["shared"],
        )  # fmt: skip

    def build(self) -> Batch:
        """Compiles every example, archives them, links one program of them all, and runs it."""
        names = (*_TOOLS, *_LIBRARIES, "main")
        spawns = [numbered(self.compiler(name), f"{name}.o") for name in names]
        *objects, main = (spawn.outputs[0] for spawn in spawns)
        archive, tool = "out/libztools.a", "out/ztools"
        spawns += [
            Spawn(["ar", "rcsD", archive, *objects], id="archive", inputs=objects,
                  outputs=[archive]),
            Spawn([self._gcc.path, main, archive, "-lz", "-o", tool], id="link",
                  inputs=[main, archive], outputs=[tool]),
            Spawn(["sh", "-c", _ROUND_TRIP], id="run", inputs=[tool, "src/gun.c"],
                  outputs=["out/gun.c.gz", "out/gun.c", "out/enough.txt"]),
        ]  # fmt: skip
        return Batch(spawns, {"shared": self.headers})


def compile_one(fixtures: Fixtures) -> Iterator[Case]:
    tools = _Toolchain(fixtures)
    spawn = tools.compiler("minigzip")
    yield Case(
        "compile", f"one gcc compile, {tools.count:,} headers declared", fixtures.execroot,
        lambda request: repeated(spawn, request, tools.headers, ".o"), fixtures.spawns(10),
        inputs=tools.count,
    )  # fmt: skip


def build(fixtures: Fixtures) -> Iterator[Case]:
    tools = _Toolchain(fixtures)
    title = f"zlib's examples compiled, linked and run, {tools.count:,} headers declared"
    yield Case(
        "build", title, fixtures.execroot, lambda _: tools.build(), None, jobs=2, inputs=tools.count
    )


def cache(fixtures: Fixtures) -> Iterator[Case]:
    ccache = program("ccache", "ccache")
    tools = _Toolchain(fixtures)
    compiler = tools.compiler("minigzip")

    def batch(request: BatchRequest, *, kept: bool) -> Batch:
        argv = ["sh", "-c", _CCACHE, request.cache if kept else "", ccache, *compiler.argv]
        return repeated(replace(compiler, argv=argv), request, tools.headers, ".o")

    for name, title, kept in (
        ("cache/lost", "ccache, its cache lost with each sandbox", False),
        ("cache/kept", "ccache, its cache kept in a writable path", True),
    ):
        yield Case(
            name, title, fixtures.execroot, functools.partial(batch, kept=kept), fixtures.spawns(4),
            inputs=tools.count, keeps_cache=kept,
        )  # fmt: skip
