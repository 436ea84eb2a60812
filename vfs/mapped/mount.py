"""Mounts the mapped filesystem with the binding that suits this host."""

import os
import sys
import threading
from collections.abc import Iterable
from typing import Protocol

from spawnfs.base.errors import UnavailableError
from spawnfs.vfs.mapped.filesystem import MappedFilesystem


class MappedMount(Protocol):
    path: str
    fs: MappedFilesystem
    thread: threading.Thread
    """Ends when the filesystem is unmounted."""
    invalidates: bool
    """Whether the kernel can be made to forget a name. If not, no view may change in place."""

    def is_serving(self) -> bool: ...
    def request_counts(self) -> dict[str, int]: ...
    def inode_count(self) -> int: ...
    def close(self) -> None: ...


def binding() -> str:
    """The library that serves this filesystem here."""
    asked = os.environ.get("SPAWNFS_FUSE_BINDING")
    return "pyfuse3" if sys.platform == "linux" and asked != "mfusepy" else "mfusepy"


def mount_mapped(path: str, fs: MappedFilesystem, options: Iterable[str] = ()) -> MappedMount:
    if sys.platform == "linux" and binding() == "pyfuse3":
        try:
            from spawnfs.vfs.mapped.pyfuse3_mount import Pyfuse3Mount
        except ImportError as error:
            raise UnavailableError(
                f"pyfuse3 cannot be loaded ({error})",
                "install libfuse3-dev and pkg-config, then install spawnfs again",
            ) from None
        return Pyfuse3Mount(path, fs, options)
    try:
        from spawnfs.vfs.mapped.mfusepy_adapter import MfusepyMount
    except (ImportError, OSError) as error:
        raise UnavailableError(
            f"mfusepy cannot be loaded ({error})",
            "install macFUSE or FUSE-T, and spawnfs with its `macos` extra",
        ) from None
    return MfusepyMount(path, fs, options)
