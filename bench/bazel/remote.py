"""Bazel 9 on actions that declare many inputs and read few: its own forests against `serve`.

Run it as `python -m spawnfs.bench.bazel.remote`.
"""

import contextlib
import os
import random
import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from spawnfs.base.errors import SpawnfsError
from spawnfs.base.home import Home
from spawnfs.base.python import python_command
from spawnfs.bench.bazel.command import benchmark_command
from spawnfs.bench.bazel.offline import VERSIONS, Bazel, offline_bazel
from spawnfs.bench.bazel.reading import FILES_PER_DIRECTORY, READS, RULE, Reads, timed_build
from spawnfs.daemon.client import Client

_FRESH, _REUSED, _OURS = "fresh forests", "reused forests", "spawnfs serve"


@contextlib.contextmanager
def served(directory: Path) -> Iterator[list[str]]:
    """Runs `spawnfs serve` with its home in `directory`, and gives the lines for .bazelrc."""
    command, extra = python_command("spawnfs")
    home = Home(directory / "home")
    try:
        with (
            open(directory / "serve.log", "w+") as log,
            subprocess.Popen(
                [*command, "serve", f"--listen=unix:{directory}/serve.sock"],
                env={**os.environ, **extra, "SPAWNFS_HOME": home.root},
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            ) as server,
        ):
            try:
                assert server.stdout is not None
                lines = [server.stdout.readline().strip() for _ in range(2)]
                if not all(lines):
                    raise SpawnfsError(Path(log.name).read_text().strip())
                yield lines
            finally:
                server.terminate()
    finally:
        if daemon := Client.running(home):
            daemon.stop()


def _write_workspace(workspace: Path, inputs: int, actions: int) -> dict[str, Reads]:
    """Each action declares two thirds of the directories: the same ones, or a choice of its own."""
    count = -(-inputs // FILES_PER_DIRECTORY)
    files = {
        f"d{d}": [f"in/d{d}/{n}.h" for n in range(min(inputs, FILES_PER_DIRECTORY))]
        for d in range(count + count // 2)
    }
    lines = ['load(":read.bzl", "read")']
    for name, paths in files.items():
        (workspace / "in" / name).mkdir(parents=True)
        for path in paths:
            (workspace / path).write_text(path)
        lines.append(f'filegroup(name = "{name}", srcs = glob(["in/{name}/*"]))')
    chance = random.Random(0)
    groups = {f"group{n}": chance.sample(list(files), count) for n in range(actions)}
    lines += [f'filegroup(name = "{name}", srcs = {srcs})' for name, srcs in groups.items()]
    cases: dict[str, Reads] = {"shared": {}, "differing": {}}
    for case, reads in cases.items():
        for number in range(actions):
            name, group = f"{case}{number}", f"group{0 if case == 'shared' else number}"
            reads[name] = [chance.choice(files[chance.choice(groups[group])]) for _ in range(READS)]
            lines.append(f'read(name = "{name}", inputs = ":{group}", reads = {reads[name]})')
    (workspace / "BUILD").write_text("\n".join(lines))
    (workspace / "read.bzl").write_text(RULE)
    return cases


def _build(bazel: Bazel, flags: list[str], runner: str, reads: Reads) -> float:
    seconds, log = timed_build(bazel, flags, reads)
    if f" {len(reads)} {runner}." not in log:
        raise SpawnfsError(f"Bazel did not run every action with {runner}:\n{log[-2000:]}")
    click.echo(f"{seconds:6.2f} s  {next(iter(reads))}…  {' '.join(flags[-2:])}", err=True)
    return seconds


def measure(inputs: int, actions: int, rounds: int) -> dict[str, Any]:
    """Seconds by case and variant. Variants take turns, after a round to warm up."""
    sandboxed = "--spawn_strategy=linux-sandbox"
    seconds: dict[str, dict[str, list[float]]] = {}
    first: dict[str, float] = {}
    with offline_bazel(9) as bazel, served(bazel.scratch) as lines:
        remote = [*(line.removeprefix("build ") for line in lines), "--noremote_accept_cached"]
        variants = {
            "no sandbox": (["--spawn_strategy=local"], "local"),
            _REUSED: ([sandboxed], "linux-sandbox"),
            _OURS: (remote, "remote"),
        }
        cases = _write_workspace(bazel.workspace, inputs, actions)
        for case, reads in cases.items():
            warm_up, *turns = (
                {name: _build(bazel, *variant, reads) for name, variant in variants.items()}
                for _ in range(rounds + 1)
            )
            first[case] = warm_up[_OURS]
            seconds[case] = {name: [turn[name] for turn in turns] for name in variants}
        # Last, since deleting them in the background would slow what came next. Once, since they
        # are slow, and cost the same whether or not actions share their inputs.
        flags = [sandboxed, "--noreuse_sandbox_directories"]
        fresh = _build(bazel, flags, "linux-sandbox", cases["shared"])
        for times in seconds.values():
            times[_FRESH] = [fresh]
    return {"inputs": inputs, "actions": actions, "seconds": seconds, "first_upload": first}


@benchmark_command
def main(inputs: int, actions: int, rounds: int) -> dict[str, Any]:
    """Times Bazel 9 builds with its own symlink forests and through `spawnfs serve`."""
    measured = measure(inputs, actions, rounds)
    click.echo(
        f"Bazel {VERSIONS[9]}, {actions} actions that declare {inputs:,} inputs and read {READS}, "
        f"one job, warm server, no cache hits, median of {rounds} (fresh forests: one build)"
    )
    for case, variants in measured["seconds"].items():
        medians = {name: statistics.median(times) for name, times in variants.items()}
        click.echo(f"\n{case} inputs")
        for name, times in variants.items():
            click.echo(
                f"  {name:16} {medians[name]:6.2f} s  ({min(times):.2f} to {max(times):.2f})"
            )
        click.echo(
            f"  {_OURS} is {medians[_FRESH] / medians[_OURS]:.1f}x as fast as {_FRESH}, and takes "
            f"{medians[_OURS] / medians[_REUSED]:.2f}x the time of {_REUSED}\n"
            f"  its first build, with the upload, took {measured['first_upload'][case]:.1f} s"
        )
    return measured


if __name__ == "__main__":
    main()
