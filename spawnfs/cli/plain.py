"""The plain form of `spawnfs run`, which a Makefile may call for each of its commands.

Such a run is mostly start-up. With no option but those that describe the command, it needs none of
click, and its sandbox can be built on another processor while this process imports the rest. The
full parser would make it a third slower.
"""

from collections.abc import Sequence

from spawnfs.base.home import Home
from spawnfs.execution.backends.linux_standing import default_standing
from spawnfs.execution.launcher.starting import start_ahead

_FIELDS = {
    "-i": "inputs",
    "-o": "outputs",
    "-e": "env",
    "--output_dir": "output_dirs",
    "--read_only_dir": "read_only_dirs",
}


def run_if_plain(arguments: Sequence[str]) -> int | None:
    """The exit code, or None if click must read the arguments. Either way a launcher starts."""
    end = arguments.index("--") if "--" in arguments[:-1] else 1
    flags, values = arguments[:end:2], arguments[1:end:2]
    if end % 2 or not _FIELDS.keys() >= set(flags) or any(v.startswith("--") for v in values):
        start_ahead(None)
        return None
    start_ahead(default_standing(Home()))
    from spawnfs.cli.running import run_plain, spawn_of

    fields: dict[str, list[str]] = {}
    for flag, value in zip(flags, values, strict=True):
        fields.setdefault(_FIELDS[flag], []).append(value)
    return run_plain(spawn_of(arguments[end + 1 :], **fields))
