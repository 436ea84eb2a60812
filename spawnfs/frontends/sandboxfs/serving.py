"""The life of the mount: from a clean mount point to an unmount or a signal."""

import contextlib
import logging
import os
import signal
import stat
import threading
from collections.abc import Sequence

from spawnfs.base.errors import InputError, SpawnfsError, describe
from spawnfs.base.services.resources import raise_limit
from spawnfs.frontends.sandboxfs.protocol import Mapping
from spawnfs.frontends.sandboxfs.sandboxes import Sandboxes
from spawnfs.frontends.sandboxfs.streams import Stream, write_all
from spawnfs.frontends.sandboxfs.wording import bare, quoted
from spawnfs.vfs import mounting
from spawnfs.vfs.mapped.mount import MappedMount, mount_mapped

_log = logging.getLogger(__name__)
_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
_ACCESS = {"self": [], "root": ["allow_root"], "other": ["allow_other"]}


def serve(
    mount_point: str,
    mappings: Sequence[Mapping],
    *,
    allow: str,
    input_path: str,
    output_path: str,
    ttl: float,
    xattrs: bool,
) -> None:
    """Returns after an unmount from outside. Any other end is a SpawnfsError."""
    # Each signal writes its number to this pipe, and the end of the filesystem writes 0. A handler
    # in Python would not run if its signal came just as the main thread began to wait.
    events, sender = os.pipe()
    os.set_blocking(sender, False)
    signal.set_wakeup_fd(sender, warn_on_full_buffer=False)
    for number in _SIGNALS:
        signal.signal(number, lambda *_: None)
    raise_limit("NOFILE")  # Each file that is open in any sandbox is open here too.
    # The original's order of checks: the streams, the mappings, and then the mount point.
    requests, replies = Stream(input_path, output=False), Stream(output_path, output=True)
    given, mount_point = mount_point, os.path.realpath(mount_point)
    try:
        sandboxes = Sandboxes(mount_point, mappings, ttl=ttl, xattrs=xattrs)
        _prepare(given, mount_point)
        replies.truncate()
        _log.info("Mounting file system onto %s", quoted(given))
        mount = mount_mapped(mount_point, sandboxes.fs, _ACCESS[allow])
    except (SpawnfsError, OSError) as error:
        raise SpawnfsError(f"Failed to mount {bare(given)}: {describe(error)}") from None
    _log.info("mounted %s", mount_point)

    def watch() -> None:
        mount.thread.join()
        os.write(sender, b"\0")

    device = os.stat(mount_point).st_dev
    threading.Thread(target=watch, name="watch", daemon=True).start()
    threading.Thread(target=_relay, args=(sandboxes, requests, replies), daemon=True).start()
    while (caught := os.read(events, 1)[0]) not in (0, *_SIGNALS):
        pass
    if caught:
        _log.info("Caught signal %d; unmounting %s", caught, mount_point)
        _unmount_when_idle(mount, device)
    _log.info("served %s", mount.request_counts())
    if caught:
        raise SpawnfsError(f"Caught signal {caught} ({signal.Signals(caught).name}) and unmounted")
    if mounting.is_dead(mount_point):
        mounting.clear_dead_mount(mount_point)
        raise SpawnfsError("the connection to the kernel was lost")


def _prepare(given: str, path: str) -> None:
    mounting.clear_dead_mount(path)
    try:
        if not stat.S_ISDIR(os.stat(given).st_mode):
            raise InputError("Not a directory")
    except OSError as error:
        raise InputError(error.strerror) from None
    if os.path.ismount(path):
        import psutil  # Slow to import, and seldom needed.

        mounts = {(m.device, m.mountpoint) for m in psutil.disk_partitions(all=True)}
        if ("spawnfs", path) in mounts:
            raise InputError("another process is serving it")


def _relay(sandboxes: Sandboxes, requests: Stream, replies: Stream) -> None:
    requests.connect()
    replies.connect()
    try:
        source, sink = requests.descriptor.result(), replies.descriptor.result()
        try:
            for reply in sandboxes.replies(source):
                write_all(sink, reply)
        finally:
            os.close(sink)
            # A client that is still writing must not block, or die of SIGPIPE.
            with contextlib.suppress(OSError):
                while not os.isatty(source) and os.read(source, 1 << 16):
                    pass
            os.close(source)
    except OSError as error:
        _log.error("cannot talk to the client: %s", describe(error))
    _log.info("Reached end of reconfiguration input, so the mappings are now frozen")


def _unmount_when_idle(mount: MappedMount, device: int) -> None:
    delay, warned = 0.01, False
    while mount.thread.is_alive():
        if _is_attached(mount.path, device):
            if mounting.unmount(mount.path, force=False):
                mount.thread.join()
            elif not warned:
                warned = True
                _log.warning(
                    "Unmounting file system failed, as %s is busy; will retry until it is idle",
                    mount.path,
                )
        mount.thread.join(delay)
        delay = min(delay * 2, 0.5)


def _is_attached(path: str, device: int) -> bool:
    """After a lazy unmount we serve on, but the mount point may be another process's."""
    try:
        return os.stat(path).st_dev == device
    except OSError:
        return True
