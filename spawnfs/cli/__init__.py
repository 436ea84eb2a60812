"""The `spawnfs` command."""

import contextlib
import importlib
import os
import select
import signal
import sys
from typing import NoReturn

import click

import spawnfs
from spawnfs.base.errors import SpawnfsError, describe
from spawnfs.base.standard_streams import fill_closed_streams

REFUSED = 125
# Each is the `command` of a module in this package, imported only when it is needed.
_COMMANDS = ("run", "view", "daemon", "doctor", "bench", "import-execlog", "serve")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        name = cmd_name.replace("_", "-")
        if name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(
            f"{__name__}.{name.replace('-', '_')}"
        ).command
        return command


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


class _Terminated(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


def _interrupt(number: int, _frame: object) -> None:
    # Clean-up is short. A second signal ends the process at once, and the next run sweeps up.
    signal.signal(number, signal.SIG_DFL)
    raise _Terminated(number)


def say(message: str) -> None:
    with contextlib.suppress(OSError):  # There is nowhere left to say so.
        print(f"spawnfs: {message}", file=sys.stderr, flush=True)


def _abandon_streams() -> None:
    """Python flushes them as it ends, which would fail again, or wait for a paused reader."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):
            if select.select([], [stream], [], 0)[1]:
                stream.flush()
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def main() -> NoReturn:
    """A command returns its exit code, or None for 0."""
    if sys.getfilesystemencoding() != "utf-8":
        # A spawn file's names are UTF-8 whatever the locale, and the daemon takes them so.
        os.execv(
            sys.executable, [sys.executable, "-X", "utf8", "-P", "-m", "spawnfs", *sys.argv[1:]]
        )
    fill_closed_streams()
    for stream, errors in ((sys.stdout, "surrogateescape"), (sys.stderr, "backslashreplace")):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors=errors)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)
    try:
        code = _spawnfs.main(prog_name="spawnfs", standalone_mode=False) or 0
        sys.stdout.flush()
    except click.ClickException as error:
        with contextlib.suppress(OSError):
            error.show()
        code = REFUSED
    except _Terminated as terminated:
        if select.select([], [sys.stderr], [], 0)[1]:
            say("interrupted")
        code = 128 + terminated.number
    except BrokenPipeError:
        code = 128 + signal.SIGPIPE
    except (SpawnfsError, OSError, MemoryError) as error:
        say(describe(error))
        code = REFUSED
    _abandon_streams()
    sys.exit(code)
