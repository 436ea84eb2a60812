"""Serves the mapped filesystem through mfusepy, which reaches macFUSE and FUSE-T.

This binding speaks in paths and cannot invalidate, so the kernel is told to cache nothing. FUSE-T
ignores that: it serves through the NFS client, which keeps names for seconds whatever we say.
"""

import errno
import functools
import itertools
import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

import mfusepy

from spawnfs.base.errors import UnavailableError, refuse
from spawnfs.vfs import making, mounting
from spawnfs.vfs.inodes import Inode
from spawnfs.vfs.mapped import edits
from spawnfs.vfs.mapped.directory import MappedDirectory, Node, require_directory
from spawnfs.vfs.mapped.filesystem import STATFS, Handle, MappedFilesystem
from spawnfs.vfs.mapped.real import NewAttributes
from spawnfs.vfs.mapped.view import Attributes
from spawnfs.vfs.serving_threads import STALL_SECONDS

_log = logging.getLogger(__name__)
_HELD = 200_000
_STAT = [(name.removesuffix("_ns"), name) for name in Attributes._fields]
_POLL_SECONDS, _MOUNTING_SECONDS = 0.01, 20
# What `utimens` gets in place of a time: the kernel's UTIME_NOW and UTIME_OMIT, as nanoseconds.
_NOW, _OMIT = ((1 << 30) - 1, (1 << 30) - 2) if sys.platform == "linux" else (-1, -2)


class _MfusepyOperations:
    use_ns = True
    flag_utime_omit_ok = True  # Or libfuse 2 ignores a request that sets only one of the times.

    def __init__(self, fs: MappedFilesystem) -> None:
        self.fs = fs
        self.ready = threading.Event()
        # Nodes live only while something holds them, and their numbers should outlast one call.
        self.held: dict[Inode, None] = {}
        self._numbers = itertools.count(1)
        self._files: dict[int, Handle] = {}
        self._turn = threading.Lock()
        for name, value in vars(_MfusepyOperations).items():
            if callable(value) and not name.startswith("_"):
                setattr(self, name, self._in_turn(name, getattr(self, name)))

    def _in_turn(self, name: str, operation: Callable[..., object]) -> Callable[..., object]:
        """One of libfuse's threads serves at a time, unless it is stuck, as in `ServingThreads`."""

        @functools.wraps(operation)
        def call(*arguments: object) -> object:
            while not (turn := self._turn).acquire(timeout=STALL_SECONDS):
                if self._turn is turn:
                    self._turn = threading.Lock()
            try:
                self.fs.receive(name)
                return operation(*arguments)
            finally:
                turn.release()

        return call

    def _hold(self, node: Node) -> Node:
        self.held.pop(node, None)
        self.held[node] = None
        if len(self.held) > _HELD:
            self.held = dict.fromkeys(list(self.held)[_HELD // 2 :])
        return node

    def _node(self, path: str) -> Node:
        node: Node = self.fs.root
        for name in filter(None, path.split("/")):
            found = self.fs.lookup(require_directory(node), name)
            if found is None:
                raise refuse(errno.ENOENT)
            node = self._hold(found)
        return node

    def _place(self, path: str) -> tuple[MappedDirectory, str]:
        above, _, name = path.rpartition("/")
        return require_directory(self._node(above)), name

    def _make(self, path: str, maker: making.Maker) -> None:
        edits.make(*self._place(path), maker, mfusepy.fuse_get_context()[:2])

    def _opened(self, handle: Handle) -> int:
        number = next(self._numbers)
        self._files[number] = handle
        return number

    def init(self, path: str) -> None:
        self.ready.set()

    def getattr(self, path: str, fh: int | None = None) -> dict[str, int]:
        node = self._files[fh].node if fh in self._files else self._node(path)
        status = self.fs.attributes(node)
        return {"st_ino": node.number, **{key: getattr(status, name) for key, name in _STAT}}

    def readdir(self, path: str, fh: int) -> list[tuple[str, dict[str, int], int]]:
        directory, entries = require_directory(self._node(path)), []
        for name in (".", "..", *directory.names()):
            try:
                node = directory if name in (".", "..") else directory.lookup(name)
                if node is not None:
                    mode = self.fs.attributes(self._hold(node)).st_mode
                    entries.append((name, {"st_ino": node.number, "st_mode": mode}, 0))
            except OSError:
                continue  # It went away meanwhile, or its fault is in the view's report.
        return entries

    def readlink(self, path: str) -> str:
        return os.fsdecode(self.fs.readlink(self._node(path)))

    def mknod(self, path: str, mode: int, dev: int) -> None:
        self._make(path, making.special_file(mode, dev))

    def mkdir(self, path: str, mode: int) -> None:
        self._make(path, making.directory(mode))

    def symlink(self, path: str, target: str) -> None:
        self._make(path, lambda real: os.symlink(target, real))

    def link(self, path: str, existing: str) -> None:
        parent, name = self._place(path)
        edits.adopt(self._node(existing), parent)
        edits.link(self._node(existing), parent, name)

    def unlink(self, path: str) -> None:
        edits.remove(*self._place(path))

    rmdir = unlink

    def rename(self, old: str, new: str) -> None:
        edits.rename(*self._place(old), *self._place(new), replace=True)

    def chmod(self, path: str, mode: int) -> None:
        self.fs.change(self._node(path), NewAttributes(mode=mode))

    def chown(self, path: str, uid: int, gid: int) -> None:
        self.fs.change(self._node(path), NewAttributes(uid=uid, gid=gid))

    def truncate(self, path: str, length: int, fh: int | None = None) -> None:
        self.fs.change(self._node(path), NewAttributes(size=length), self._files.get(fh or 0))

    def utimens(self, path: str, times: tuple[int, int] | None = None) -> None:
        special = {_NOW: time.time_ns(), _OMIT: None}
        atime, mtime = (special.get(value, value) for value in times or (_NOW, _NOW))
        self.fs.change(self._node(path), NewAttributes(atime_ns=atime, mtime_ns=mtime))

    def create(self, path: str, mode: int, flags: int) -> int:
        owner = mfusepy.fuse_get_context()[:2]
        return self._opened(Handle(*edits.create(*self._place(path), mode, flags, owner)))

    def open(self, path: str, flags: int) -> int:
        return self._opened(self.fs.open(self._node(path), flags))

    def read(self, path: str, size: int, offset: int, fh: int) -> bytes:
        return self.fs.read(self._files[fh], offset, size)

    def write(self, path: str, data: bytes, offset: int, fh: int) -> int:
        return self.fs.write(self._files[fh], offset, data)

    def fsync(self, path: str, datasync: int, fh: int) -> None:
        self.fs.sync(self._files[fh])

    def release(self, path: str, fh: int) -> None:
        self.fs.close(self._files.pop(fh))

    def getxattr(self, path: str, name: str, position: int = 0) -> object:
        return self.fs.xattr("getxattr", self._node(path), name)

    def listxattr(self, path: str) -> object:
        return self.fs.xattr("listxattr", self._node(path))

    def setxattr(self, path: str, name: str, value: bytes, options: int, position: int = 0) -> None:
        self.fs.xattr("setxattr", self._node(path), name, value, options)

    def removexattr(self, path: str, name: str) -> None:
        self.fs.xattr("removexattr", self._node(path), name)

    def statfs(self, path: str) -> dict[str, int]:
        status = self.fs.statfs()
        return {f"f_{name}": getattr(status, f"f_{name}") for name in STATFS}


def own_options(platform: str) -> list[str]:
    options = ["default_permissions", "use_ino", "fsname=spawnfs"]
    if platform == "darwin":
        options += [
            # macFUSE has its own switches for names, attributes and the pages of a changed file.
            "novncache", "noattrcache", "auto_cache",
            # After one slow answer it ejects the volume: by default in 60 s, and at most in 600.
            "daemon_timeout=600",
            "nobrowse",  # Or the Finder lists the mount, and looks into views.
            "noappledouble",  # Or macOS keeps attributes in `._` files, which land with outputs.
        ]  # fmt: skip
    return options


class MfusepyMount:
    invalidates = False

    def __init__(self, path: str, fs: MappedFilesystem, options: Iterable[str] = ()) -> None:
        self.path = path
        self.fs = fs
        self._operations = _MfusepyOperations(fs)
        settings: dict[str, Any] = {"entry_timeout": 0, "attr_timeout": 0, "negative_timeout": 0}
        for option in (*own_options(sys.platform), *options):
            name, _, value = option.partition("=")
            settings[name] = value or True
        self.thread = threading.Thread(
            target=self._serve, args=[settings], name="fuse", daemon=True
        )
        self.thread.start()
        if not self._wait_for_mount():
            if self.thread.is_alive():
                self.close()
            raise UnavailableError(
                f"mfusepy could not mount {path}", "install macFUSE or FUSE-T, and allow it"
            )

    def _wait_for_mount(self) -> bool:
        """On Linux `init` comes once the mount is there. macFUSE calls it first."""
        while not self._operations.ready.wait(_POLL_SECONDS):
            if not self.thread.is_alive():
                return False
        deadline = time.monotonic() + _MOUNTING_SECONDS
        while not self.is_serving():
            if not self.thread.is_alive() or time.monotonic() > deadline:
                return False
            time.sleep(_POLL_SECONDS)
        return True

    def is_serving(self) -> bool:
        return self.thread.is_alive() and os.path.ismount(self.path)

    def request_counts(self) -> dict[str, int]:
        return dict(self.fs.requests)

    def inode_count(self) -> int:
        return len(self._operations.held)

    def close(self) -> None:
        mounting.unmount(self.path)
        self.thread.join(1)

    def _serve(self, settings: dict[str, Any]) -> None:
        try:
            mfusepy.FUSE(self._operations, self.path, foreground=True, **settings)
        except RuntimeError:
            _log.exception("fuse stopped serving")
