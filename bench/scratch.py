"""Directories that a benchmark does not leave behind."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from spawnfs import stop_daemon
from spawnfs.base.paths import AnyPath
from spawnfs.staging.removal import remove


@contextlib.contextmanager
def temporary_directory(parent: AnyPath | None = None, prefix: str = "") -> Iterator[Path]:
    path = Path(tempfile.mkdtemp(prefix=prefix, dir=parent)).resolve()
    try:
        yield path
    finally:
        remove(str(path))


@contextlib.contextmanager
def temporary_home(parent: AnyPath, prefix: str = "") -> Iterator[Path]:
    """A home for spawnfs. Its daemon stops with the block."""
    with temporary_directory(parent, prefix) as home:
        try:
            yield home
        finally:
            stop_daemon(home=home)
