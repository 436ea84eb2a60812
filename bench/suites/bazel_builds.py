"""Generated Bazel workspaces, whose actions join some of their inputs in an output.

Each writer returns what each action reads. Every source holds its own path.
"""

import random
from pathlib import Path
from typing import TypeAlias

from spawnfs import SpawnfsError

Reads: TypeAlias = dict[str, list[str]]
SALT = "salt"
"""A source that actions declare so that a change to it makes them new, as any edit would."""

_READS = 10
_FILES_PER_DIRECTORY = 100
_RULE = """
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


def check_and_remove(workspace: Path, reads: Reads) -> None:
    """Without its output, an action runs again in the next build."""
    for name, paths in reads.items():
        output = workspace / f"bazel-bin/{name}.txt"
        if output.read_text() != "".join((workspace / path).read_text() for path in paths):
            raise SpawnfsError(f"the build made a wrong {output.name}")
        output.unlink()


def _write_sources(workspace: Path, top: str, count: int) -> list[str]:
    paths = [f"{top}/d{n // _FILES_PER_DIRECTORY}/{n}.h" for n in range(count)]
    for path in paths:
        (workspace / path).parent.mkdir(parents=True, exist_ok=True)
        (workspace / path).write_text(path)
    return paths


def _write_build_file(workspace: Path, lines: list[str]) -> None:
    (workspace / "read.bzl").write_text(_RULE)
    (workspace / "BUILD").write_text("\n".join(['load(":read.bzl", "read")', *lines]))


def genrules(workspace: Path, actions: int, sources: int) -> Reads:
    """Each action reads all of its 1 to 100 inputs."""
    paths, chance = _write_sources(workspace, "in", sources), random.Random(0)
    reads = {f"g{n}": [*chance.sample(paths, 1 + n % 100), SALT] for n in range(actions)}
    rule = 'genrule(name = "{0}", srcs = {1}, outs = ["{0}.txt"], cmd = "cat $(SRCS) > $@")'
    _write_build_file(workspace, [rule.format(*each) for each in reads.items()])
    return reads


def one_glob(workspace: Path, actions: int, inputs: int, top: str = "in") -> Reads:
    """Each action declares all of the directory `top`."""
    paths = _write_sources(workspace, top, inputs)
    reads = {
        f"a{action}": [paths[(action + n * inputs // _READS) % inputs] for n in range(_READS)]
        for action in range(actions)
    }
    lines = [f'read(name = "{name}", inputs = ":inputs", reads = {reads[name]})' for name in reads]
    _write_build_file(workspace, [f'filegroup(name = "inputs", srcs = glob(["{top}/**"]))', *lines])
    return reads


def many_groups(workspace: Path, actions: int, inputs: int, *, shared: bool) -> Reads:
    """Each action declares two thirds of the directories: the same ones, or a choice of its own."""
    paths, chance = _write_sources(workspace, "in", inputs + inputs // 2), random.Random(0)
    size = _FILES_PER_DIRECTORY
    groups = [paths[at : at + size] for at in range(0, len(paths), size)]
    lines = [f'filegroup(name = "d{n}", srcs = glob(["in/d{n}/*"]))' for n in range(len(groups))]
    choices = [chance.sample(range(len(groups)), -(-2 * len(groups) // 3)) for _ in range(actions)]
    reads = {}
    for number in range(actions):
        choice = 0 if shared else number
        sources = [SALT, *(f"d{n}" for n in choices[number])]
        read = [chance.choice(groups[chance.choice(choices[choice])]) for _ in range(_READS)]
        reads[f"a{number}"] = read
        lines.append(f'filegroup(name = "group{number}", srcs = {sources})')
        lines.append(f'read(name = "a{number}", inputs = ":group{choice}", reads = {read})')
    _write_build_file(workspace, lines)
    return reads
