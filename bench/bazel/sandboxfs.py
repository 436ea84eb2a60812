"""Bazel 6 on actions that declare many inputs and read few: its own forests against `sandboxfs`.

Run it as `python -m spawnfs.bench.bazel.sandboxfs`.
"""

import json
import os
import shutil
import signal
import statistics
import sysconfig
from pathlib import Path
from typing import TextIO

import click

from spawnfs.base.errors import SpawnfsError, UnavailableError
from spawnfs.bench.bazel.offline import VERSIONS, offline_bazel
from spawnfs.bench.bazel.reading import FILES_PER_DIRECTORY, READS, RULE, Reads, timed_build


def sandboxfs_program() -> str:
    """The one installed with this package, which need not be on PATH."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    program = shutil.which("sandboxfs", path=path)
    if program is None:
        raise UnavailableError(
            "the sandboxfs command is not installed", "run `pip install .` in the checkout"
        )
    return program


def sandboxfs_flags() -> list[str]:
    return ["--experimental_use_sandboxfs", f"--experimental_sandboxfs_path={sandboxfs_program()}"]


def measure(inputs: int, actions: int, rounds: int) -> dict[str, list[float]]:
    """The seconds that each build took, by variant. Variants take turns, after a warm-up round."""
    sandboxed = "--spawn_strategy=linux-sandbox"
    variants = {
        "no sandbox": ["--spawn_strategy=local"],
        "default forests": [sandboxed],
        # Bazel 6.6.0 fails to mount its private /tmp in a reused sandbox.
        "reused forests": [
            sandboxed,
            "--reuse_sandbox_directories",
            "--noincompatible_sandbox_hermetic_tmp",
        ],
        "sandboxfs": [sandboxed, *sandboxfs_flags()],
    }
    seconds: dict[str, list[float]] = {name: [] for name in variants}
    with offline_bazel(6) as bazel:
        reads = _write_workspace(bazel.workspace, inputs, actions)
        for _ in range(rounds + 1):
            for name, flags in variants.items():
                seconds[name].append(timed_build(bazel, flags, reads)[0])
    return {name: times[1:] for name, times in seconds.items()}


def _write_workspace(workspace: Path, inputs: int, actions: int) -> Reads:
    paths = [f"in/{n // FILES_PER_DIRECTORY}/{n}.h" for n in range(inputs)]
    for path in paths:
        (workspace / path).parent.mkdir(parents=True, exist_ok=True)
        (workspace / path).write_text(path)
    reads = {
        f"a{action}": [paths[(action + n * inputs // READS) % inputs] for n in range(READS)]
        for action in range(actions)
    }
    lines = [
        'load(":read.bzl", "read")',
        'filegroup(name = "inputs", srcs = glob(["in/**"]))',
        *(f'read(name = "{n}", inputs = ":inputs", reads = {r})' for n, r in reads.items()),
    ]
    (workspace / "BUILD").write_text("\n".join(lines))
    (workspace / "read.bzl").write_text(RULE)
    (workspace / "WORKSPACE").write_text('workspace(name = "ws")\n')
    return reads


@click.command(context_settings={"show_default": True})
@click.option("--inputs", type=click.IntRange(min=1), default=20_000)
@click.option("--actions", type=click.IntRange(min=1), default=10)
@click.option("--rounds", type=click.IntRange(min=1), default=3)
@click.option("--json", "json_file", type=click.File("w"), help="Write every timing here.")
def main(inputs: int, actions: int, rounds: int, json_file: TextIO | None) -> None:
    """Times Bazel 6 builds with its own symlink forests and with the sandboxfs command."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it cleans up.
    try:
        seconds = measure(inputs, actions, rounds)
    except SpawnfsError as error:
        raise click.ClickException(str(error)) from None
    click.echo(
        f"Bazel {VERSIONS[6]}, {actions} actions that declare {inputs:,} inputs and read {READS}, "
        f"one job, warm server, median of {rounds}"
    )
    baseline = statistics.median(seconds["default forests"])
    for name, times in seconds.items():
        median = statistics.median(times)
        spread = f"({min(times):.2f} to {max(times):.2f})"
        click.echo(f"{name:16} {median:6.2f} s  {spread:18} {baseline / median:5.1f}x")
    if json_file is not None:
        json.dump({"inputs": inputs, "actions": actions, "seconds": seconds}, json_file, indent=2)


if __name__ == "__main__":
    main()
