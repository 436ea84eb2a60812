"""Directories that a benchmark does not leave behind."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from spawnfs.base.paths import AnyPath
from spawnfs.staging.removal import remove


@contextlib.contextmanager
def temporary_directory(parent: AnyPath | None = None, prefix: str = "") -> Iterator[Path]:
    path = Path(tempfile.mkdtemp(prefix=prefix, dir=parent)).resolve()
    try:
        yield path
    finally:
        remove(str(path))
