"""The list of commands."""

import contextlib
import importlib
from typing import cast

import click

import spawnfs
from spawnfs.cli.messages import REFUSED

# Each is the `command` of a module in this package, imported only when it is needed.
_COMMANDS = (
    "run", "ninja", "make", "bazel", "view", "daemon", "doctor", "bench", "import-execlog",
    "serve", "actions",
)  # fmt: skip


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        name = cmd_name.replace("_", "-")
        if name not in _COMMANDS:
            return None
        module = importlib.import_module(f"{__package__}.{name.replace('-', '_')}")
        return cast("click.Command", module.command)


@click.group(
    cls=_Commands,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "max_content_width": 100,
        # Dashes work in place of underscores. The two that start an option are not passed in.
        "token_normalize_func": lambda token: token.replace("-", "_"),
    },
)
@click.version_option(spawnfs.__version__, message="spawnfs %(version)s")
def _spawnfs() -> None:
    """Run build actions in sandboxes that show only their declared inputs."""


def dispatch() -> int:
    """A command returns its exit code, or None for 0."""
    try:
        return _spawnfs.main(prog_name="spawnfs", standalone_mode=False) or 0
    except click.ClickException as error:
        with contextlib.suppress(OSError):
            error.show()
        return REFUSED
