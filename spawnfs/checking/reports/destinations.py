"""The files that reports go to, which may be our own standard output."""

import contextlib
import os
import stat
from collections.abc import Mapping

from spawnfs.base.errors import InputError, SpawnfsError


def stream_at(path: str) -> int | None:
    """1 or 2, if the path leads to our standard output or error."""
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            if os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return descriptor
    return None


def refuse_shared(paths: Mapping[str, str]) -> None:
    """`paths` is by option. They may share a terminal, or /dev/null."""
    seen: dict[object, str] = {}
    for option, path in paths.items():
        identity: object = os.path.realpath(path)
        with contextlib.suppress(OSError):
            status = os.stat(path)
            identity = option if stat.S_ISCHR(status.st_mode) else (status.st_dev, status.st_ino)
        if (first := seen.setdefault(identity, option)) != option:
            raise InputError(f"--{first} and --{option} name the same file, {path}")


def write(path: str, text: str) -> None:
    # To open /dev/stdout anew would empty the log that it leads to.
    stream = stream_at(path)
    try:
        with open(stream or path, "w", encoding="utf-8", closefd=not stream) as file:
            file.write(text)
    except OSError as error:
        why = error.strerror
        if isinstance(error, FileNotFoundError):
            why = "its directory was removed during the build"
        raise SpawnfsError(f"cannot write a report to {path}: {why}") from None
