"""The `spawnfs` command."""

from spawnfs.cli.entry import main as main
