"""Making the mounts that a command has to itself, such as its overlay and its /tmp."""

from __future__ import annotations

import os
import stat

from spawnfs.execution.launcher import protocol
from spawnfs.execution.launcher.program import kernel
from spawnfs.execution.launcher.protocol import StepError

_WORK = f"work-{os.urandom(8).hex()}"
_PLAIN = kernel.NO_SETUID | kernel.NO_DEVICES
_FILESYSTEMS = {
    "tmpfs": (_PLAIN, "tmpfs", "mode=1777"),
    "blocked": (_PLAIN | kernel.READ_ONLY, "tmpfs", "mode=0"),
    "devpts": (kernel.NO_SETUID | kernel.NO_EXEC, "devpts", "newinstance,ptmxmode=0666,mode=620"),
}
# Without `volatile`, unmounting the overlay syncs all of the disk that holds upper. Without `xino`,
# its files show two devices, and a listing gives other inode numbers than `stat` does.
_LAYERS = "lowerdir={},upperdir={},workdir={},userxattr,volatile"
# With `xino`, listing a directory that has been written to looks up each name, as a use of it does.
_OVERLAYS = {"overlay": f"{_LAYERS},xino=on", "audited-overlay": f"{_LAYERS},xino=off"}


def mount_all(mounts: list[protocol.Mount], by_number: int) -> None:
    """Relative sources start at the current directory. `by_number` is /proc/self/fd.

    All sources are opened first, since one mount may cover the source of the next. Naming them by
    number also spares escaping the commas and colons in an overlay's options.
    """
    sources: list[list[int]] = []
    target = ""
    try:
        for kind, target, paths in mounts:  # noqa: B007 (the error names it)
            sources.append([])
            if kind in _OVERLAYS:
                paths = (*paths[:-1], f"{paths[-1]}/{_WORK}")
                if not os.path.exists(paths[-1]):
                    os.mkdir(paths[-1], 0o700)
            try:
                sources[-1].extend(os.open(p, kernel.HANDLE) for p in paths if kind != "rebind")
            except (FileNotFoundError, PermissionError):
                if kind != "bind-if-there":
                    raise
        os.fchdir(by_number)
        for (kind, target, paths), opened in zip(mounts, sources, strict=True):
            if kind == "rebind":
                opened.append(os.open(paths[0], kernel.HANDLE))
            if kind != "bind-if-there" or opened:
                _mount("bind" if kind in ("bind-if-there", "rebind") else kind, target, opened)
    except OSError as error:
        raise StepError("mount", error.errno, target) from None
    finally:
        for descriptors in sources:
            for descriptor in descriptors:
                os.close(descriptor)


def clear_up(mounts: list[protocol.Mount]) -> None:
    """Empties the overlay's work directory, which `volatile` has marked as spent."""
    for work in [f"{paths[-1]}/{_WORK}/work" for kind, _, paths in mounts if kind in _OVERLAYS]:
        if os.path.exists(f"{work}/incompat/volatile/dirty"):
            os.unlink(f"{work}/incompat/volatile/dirty")
            for directory in ("/incompat/volatile", "/incompat", ""):
                os.rmdir(work + directory)


def _mount(kind: protocol.Kind, target: str, sources: list[int]) -> None:
    if not os.path.exists(target):
        if kind == "bind" and not stat.S_ISDIR(os.fstat(sources[0]).st_mode):
            os.makedirs(os.path.dirname(target), exist_ok=True)
            os.close(os.open(target, os.O_CREAT | os.O_EXCL, 0o444))
        else:
            os.makedirs(target)
    if kind == "bind":
        kernel.mount(str(sources[0]), target, kernel.BIND | kernel.RECURSIVE)
    elif kind == "read-only":
        if sources:
            kernel.mount(str(sources[0]), target, kernel.BIND)
        try:
            seal(target)
        except PermissionError:  # A user namespace may not shed the host's `noexec`.
            seal(target, _PLAIN | kernel.NO_EXEC)
    elif kind in _OVERLAYS:
        kernel.mount("spawnfs", target, _PLAIN, "overlay", _OVERLAYS[kind].format(*sources))
    elif kind != "directory":
        kernel.mount("spawnfs", target, *_FILESYSTEMS[kind])


def seal(mount_point: str, flags: int = _PLAIN) -> None:
    kernel.mount("none", mount_point, kernel.REMOUNT | kernel.BIND | kernel.READ_ONLY | flags)
