"""The builds on which `spawnfs bazel` is compared with Bazel's own sandbox."""

import random
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from spawnfs.bench.bazel.offline import Bazel
from spawnfs.bench.bazel.reading import FILES_PER_DIRECTORY, READS, RULE, Reads, check_and_remove

_GENRULES = 300


class Size(NamedTuple):
    """Of the cases with many inputs."""

    inputs: int
    actions: int


@dataclass(frozen=True)
class Case:
    arguments: Sequence[str]
    """Bazel's, for the build that is timed."""
    finish: Callable[[], None]
    """After each build: checks its outputs, and sees to it that the next has all to do again."""
    prepare: Callable[[int], None] = lambda _: None
    """Before each pair of builds, given its number."""


def _write_inputs(workspace: Path, top: str, count: int) -> list[list[str]]:
    """By directory. Each file holds its own path."""
    paths = [f"{top}/d{n // FILES_PER_DIRECTORY}/{n}.h" for n in range(count)]
    groups = [paths[at : at + FILES_PER_DIRECTORY] for at in range(0, count, FILES_PER_DIRECTORY)]
    for group in groups:
        (workspace / group[0]).parent.mkdir(parents=True)
        for path in group:
            (workspace / path).write_text(path)
    return groups


def _reading(bazel: Bazel, reads: Reads, jobs: int, prepare: Callable[[int], None]) -> Case:
    arguments = ["build", f"--jobs={jobs}", *(f"//:{name}" for name in reads)]
    return Case(arguments, lambda: check_and_remove(bazel, reads), prepare)


def _salting(bazel: Bazel) -> Callable[[int], None]:
    """Every action declares `salt`, so in each pair it is new to a server, as after any edit."""

    def prepare(turn: int) -> None:
        (bazel.workspace / "salt").write_text(str(turn))

    return prepare


def genrules(bazel: Bazel, size: Size) -> Case:
    """Each reads all of its 1 to 100 inputs, which it picks from at most 1,000."""
    chance = random.Random(0)
    count = max(100, min(size.inputs, 1000))
    paths = [path for group in _write_inputs(bazel.workspace, "in", count) for path in group]
    sources = {f"g{n}": chance.sample(paths, 1 + n % 100) for n in range(_GENRULES)}
    reads = {name: [*each, "salt"] for name, each in sources.items()}
    rule = 'genrule(name = "{0}", srcs = {1}, outs = ["{0}.txt"], cmd = "cat $(SRCS) > $@")'
    (bazel.workspace / "BUILD").write_text("\n".join(rule.format(*each) for each in reads.items()))
    return _reading(bazel, reads, 2, _salting(bazel))


def _many_inputs(bazel: Bazel, size: Size, *, shared: bool) -> Case:
    """Each action declares two thirds of the directories: the same ones, or a choice of its own."""
    inputs, actions = size
    groups, chance = _write_inputs(bazel.workspace, "in", inputs + inputs // 2), random.Random(0)
    lines = ['load(":read.bzl", "read")']
    lines += [f'filegroup(name = "d{n}", srcs = glob(["in/d{n}/*"]))' for n in range(len(groups))]
    choices = [chance.sample(range(len(groups)), -(-2 * len(groups) // 3)) for _ in range(actions)]
    reads: Reads = {}
    for number in range(actions):
        choice = 0 if shared else number
        sources = ["salt", *(f"d{n}" for n in choices[number])]
        paths = [chance.choice(groups[chance.choice(choices[choice])]) for _ in range(READS)]
        reads[f"a{number}"] = paths
        lines.append(f'filegroup(name = "group{number}", srcs = {sources})')
        lines.append(f'read(name = "a{number}", inputs = ":group{choice}", reads = {paths})')
    (bazel.workspace / "BUILD").write_text("\n".join(lines))
    (bazel.workspace / "read.bzl").write_text(RULE)
    return _reading(bazel, reads, 1, _salting(bazel))


def shared_inputs(bazel: Bazel, size: Size) -> Case:
    return _many_inputs(bazel, size, shared=True)


def differing_inputs(bazel: Bazel, size: Size) -> Case:
    return _many_inputs(bazel, size, shared=False)


def new_inputs(bazel: Bazel, size: Size) -> Case:
    """One action, whose inputs neither sandbox has seen. Bazel hashes them for another action."""
    workspace, reads = bazel.workspace, Reads(a=[])
    (workspace / "read.bzl").write_text(RULE)

    def prepare(turn: int) -> None:
        for earlier in workspace.glob("in*"):
            shutil.rmtree(earlier)
        groups = _write_inputs(workspace, f"in{turn}", size.inputs)
        reads["a"] = [group[0] for group in groups[:READS]]
        lines = [
            'load(":read.bzl", "read")',
            f'filegroup(name = "new", srcs = glob(["in{turn}/**"]))',
            *(f'read(name = "{name}", inputs = ":new", reads = {reads["a"]})' for name in "ab"),
        ]
        (workspace / "BUILD").write_text("\n".join(lines))
        bazel.run("build", "--nobuild", "//:a")
        bazel.run("build", "--spawn_strategy=local", "//:b")

    return _reading(bazel, reads, 1, prepare)


def project(bazel: Bazel, directory: Path) -> Case:
    """A clean build of all that someone else's workspace has, and its tests but for the large."""
    shutil.copytree(directory, bazel.workspace, symlinks=True, dirs_exist_ok=True)

    def clean() -> None:
        bazel.run("clean")

    return Case(
        ["test", "--jobs=2", "--test_size_filters=-large", "--build_tests_only", "//..."], clean
    )
