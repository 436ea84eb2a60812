"""What the Bazel benchmarks build: actions that declare many inputs and read a few."""

import time

from spawnfs.base.errors import SpawnfsError
from spawnfs.bench.bazel.offline import Bazel

READS = 10
FILES_PER_DIRECTORY = 100
RULE = """
def _read(ctx):
    out = ctx.actions.declare_file(ctx.label.name + ".txt")
    ctx.actions.run_shell(
        inputs = ctx.attr.inputs.files,
        outputs = [out],
        arguments = [out.path] + ctx.attr.reads,
        command = 'out=$1; shift; cat "$@" >"$out"',
        env = {"PATH": "/usr/bin:/bin"},
    )
    return DefaultInfo(files = depset([out]))

read = rule(_read, attrs = {"inputs": attr.label(), "reads": attr.string_list()})
"""
Reads = dict[str, list[str]]
"""The paths that each action reads. A file holds its own path."""


def timed_build(bazel: Bazel, flags: list[str], reads: Reads) -> tuple[float, str]:
    """Its seconds and Bazel's log. The outputs are checked, and removed so that it runs again."""
    started = time.perf_counter()
    log = bazel.run("build", "--jobs=1", *flags, *(f"//:{name}" for name in reads)).stderr
    seconds = time.perf_counter() - started
    for name, paths in reads.items():
        output = bazel.workspace / f"bazel-bin/{name}.txt"
        if output.read_text() != "".join(paths):
            raise SpawnfsError(f"{output.name} is wrong after a build with {' '.join(flags)}")
        output.unlink()
    return seconds, log
