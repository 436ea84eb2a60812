"""The `spawnfs` command: a module for each subcommand, which `group` lists. Start at `entry`."""

from spawnfs.base.interrupts import die_at_interrupt


def main() -> None:
    die_at_interrupt()  # Until `entry` has loaded, and takes the signals over.
    from spawnfs.cli import entry

    entry.main()
