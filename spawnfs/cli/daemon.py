"""`spawnfs daemon`."""

import json

import click

from spawnfs.base.click_options import flag, value
from spawnfs.daemon import control

_IDLE = "Stop after this long with no client and no view. [default: 1800]"


@click.group("daemon")
def command() -> None:
    """Control the daemon, which otherwise starts on first use and stops when idle."""


@command.command()
@value("--idle_timeout", "S", _IDLE, click.FloatRange(min=0.1))
@flag("--json as_json", "Print the status as JSON.")
def start(idle_timeout: float | None, as_json: bool) -> None:
    """Start the daemon, unless it is running."""
    pid = control.start_daemon(idle_timeout=idle_timeout)
    print(json.dumps(_status()) if as_json else f"the daemon is running, with pid {pid}")


@command.command()
@flag("--json as_json", "Print the status as JSON.")
def stop(as_json: bool) -> None:
    """Stop the daemon, with its views and workers."""
    said = "the daemon has stopped" if control.stop_daemon() else "the daemon is not running"
    print(json.dumps(_status()) if as_json else said)


@command.command()
@flag("--json as_json", "Print one JSON object.")
def status(as_json: bool) -> int:
    """Show what the daemon holds. Exits with 1 if it is not running.

    With over four views in use at once it starts more daemons. `extra_daemons` has their process
    ids, and the figures are sums over all.
    """
    fields = _status()
    if as_json:
        print(json.dumps(fields))
    elif not fields["running"]:
        print("the daemon is not running")
    else:
        for name, held in fields.items():
            for part, item in held.items() if isinstance(held, dict) else [("", held)]:
                if isinstance(item, dict):
                    item = ", ".join(f"{op} {count:,}" for op, count in sorted(item.items()))
                print(f"{f'{name} {part}'.replace('_', ' '):<22}{item}")
    return 0 if fields["running"] else 1


def _status() -> dict[str, object]:
    fields = control.daemon_status()
    return {"running": fields is not None, **(fields or {"pid": None, "views": 0})}
