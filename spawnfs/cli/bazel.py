"""`spawnfs bazel`, as the list of commands shows it. `entry` runs it without loading click."""

from collections.abc import Sequence

import click

from spawnfs.cli.messages import say
from spawnfs.frontends.bazel.client import become_bazel


@click.command("bazel", context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def command(arguments: Sequence[str]) -> None:
    """Run the `bazel` on PATH, with our sandbox in place of its own.

    All arguments are Bazel's, and so is the exit code. Example: spawnfs bazel test //...
    """
    become_bazel(list(arguments), say)
