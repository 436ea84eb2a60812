"""The start of the `sandboxfs` command."""

from spawnfs.base.interrupts import die_at_interrupt


def main() -> None:
    die_at_interrupt()  # Until `serving` has a mount to take down.
    from spawnfs.frontends.sandboxfs.flags import command

    command()
