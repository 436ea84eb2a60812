"""The `spawnfs` command: a module for each subcommand, which `group` lists. Start at `entry`."""

import sys

from spawnfs.base.interrupts import die_at_interrupt


def main() -> None:
    die_at_interrupt()  # Until `entry` has loaded, and takes the signals over.
    from spawnfs.cli import entry

    entry.main()


def _as_the_tool(name: str) -> None:
    """One word for `spawnfs NAME`, where a generator or an IDE takes the path of a program."""
    import os
    import shlex

    try:
        options = shlex.split(os.environ.get("SPAWNFS_OPTIONS", ""))
    except ValueError as error:
        from spawnfs.cli.messages import REFUSED, say

        say(f"SPAWNFS_OPTIONS cannot be split into words: {error}")
        sys.exit(REFUSED)
    sys.argv[1:1] = [name, "--as_the_tool", *options]
    main()


def ninja_main() -> None:
    _as_the_tool("ninja")


def make_main() -> None:
    _as_the_tool("make")
