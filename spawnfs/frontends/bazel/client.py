"""The `spawnfs bazel` process, which ends by becoming Bazel.

So the terminal, signals and the exit code are Bazel's own. Every build pays for what this imports.
"""

from __future__ import annotations

import os

from spawnfs.base import framing
from spawnfs.base.errors import SpawnfsError, UnavailableError
from spawnfs.base.paths import find_program
from spawnfs.base.python import original_environment, restore_signals
from spawnfs.execution.host_process import codec
from spawnfs.execution.host_process.connecting import connect_or_start
from spawnfs.frontends.bazel.command_line import RUNS_ACTIONS, CommandLine

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import NoReturn

_SILENCE_SECONDS = 120


def become_bazel(words: list[str], say: Callable[[str], None]) -> NoReturn:
    bazel = find_program("bazel")
    if bazel is None:
        raise UnavailableError("there is no `bazel` on PATH", "install Bazel or Bazelisk")
    env = original_environment() if os.path.isdir("/proc/self") else dict(os.environ)
    if CommandLine(words).command in RUNS_ACTIONS:
        try:
            words = _prepare(bazel, words, env, say)
        except (EOFError, ConnectionError, TimeoutError):
            raise SpawnfsError(
                "the host process does not answer; run `spawnfs daemon stop`"
            ) from None
    restore_signals()
    os.execve(bazel, [bazel, *words], env)


def _prepare(
    bazel: str, words: list[str], env: dict[str, str], say: Callable[[str], None]
) -> list[str]:
    """The messages are those of `builds`, spelled out without msgspec."""
    build = {
        "type": "BuildRequest",
        "pid": os.getpid(),
        "directory": os.getcwdb(),
        "words": list(map(os.fsencode, words)),
        "home": os.fsencode(os.path.expanduser("~")),
        "rc_files": os.fsencode(env.get("BAZELRC", "")),
    }
    connection = connect_or_start(None)
    try:
        connection.settimeout(_SILENCE_SECONDS)
        connection.sendall(codec.encode(build))
        while (heard := codec.decode(framing.receive(connection)))["type"] != "Begin":
            if heard["type"] == "Refusal":
                raise SpawnfsError(heard["cause"])
            if heard["type"] == "Query":
                import subprocess

                argv = [bazel, *heard["words"]]
                done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, env=env)
                answer = {"code": done.returncode, "out": done.stdout, "err": done.stderr}
                connection.sendall(codec.encode({"type": "Answer", **answer}))
    finally:
        connection.close()
    for note in heard["notes"]:
        say(os.fsdecode(note))
    return list(map(os.fsdecode, heard["words"]))
