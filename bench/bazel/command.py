"""The command line that the Bazel benchmarks share."""

import json
import signal
from collections.abc import Callable
from typing import Any, TextIO

import click

from spawnfs.base.errors import SpawnfsError


def benchmark_command(run: Callable[[int, int, int], dict[str, Any]]) -> click.Command:
    """`run` takes inputs, actions and rounds, prints its table, and returns every timing."""

    @click.command(help=run.__doc__)
    @click.option("--inputs", type=click.IntRange(min=1), default=20_000, show_default=True)
    @click.option("--actions", type=click.IntRange(min=1), default=10, show_default=True)
    @click.option("--rounds", type=click.IntRange(min=1), default=3, show_default=True)
    @click.option("--json", "json_file", type=click.File("w"), help="Write every timing here.")
    def command(inputs: int, actions: int, rounds: int, json_file: TextIO | None) -> None:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it cleans up.
        try:
            measured = run(inputs, actions, rounds)
        except SpawnfsError as error:
            raise click.ClickException(str(error)) from None
        if json_file is not None:
            json.dump(measured, json_file, indent=2)

    return command
