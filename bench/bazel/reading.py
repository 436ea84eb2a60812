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
"""The paths that each action reads, and joins in its output."""


def check_and_remove(bazel: Bazel, reads: Reads) -> None:
    """Without its output, an action runs again in the next build."""
    for name, paths in reads.items():
        output = bazel.workspace / f"bazel-bin/{name}.txt"
        if output.read_text() != "".join((bazel.workspace / path).read_text() for path in paths):
            raise SpawnfsError(f"the build made a wrong {output.name}")
        output.unlink()


def timed_build(bazel: Bazel, flags: list[str], reads: Reads) -> tuple[float, str]:
    """Its seconds and Bazel's log."""
    started = time.perf_counter()
    log = bazel.run("build", "--jobs=1", *flags, *(f"//:{name}" for name in reads)).stderr
    seconds = time.perf_counter() - started
    check_and_remove(bazel, reads)
    return seconds, log
