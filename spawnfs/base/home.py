"""Where one daemon keeps its state: socket, log, mounts and sandboxes.

In `state`:

    daemon.sock, daemon.log   the daemon's; each extra daemon has its own files in `extra-N`
    slots, direct, views      the mounts of `fuse-cached`, `fuse-direct` and `fuse`
    sandboxes                 each run's sandboxes, kept trees, and kept debug sandboxes
    records, bazel            checked builds' records; what Bazel has said of builds under way
    worker-host.log           the host process's log, beside `worker-logs`
    bazel.sock, serve.sock    the endpoints' sockets; `serve.token` lets other users in
    spawnfs-ledger            which files are earlier outputs

Any process of the same user can use the daemon: this guards only against mistakes.
"""

import os
import stat
import sys

from spawnfs.base.errors import SpawnfsError, describe


class Home:
    """Nearly all lives in `state`, a directory that only its owner can enter.

    The user may have named a directory that is in use, even one with a `state` of their own. So
    nothing here changes the mode of a directory that exists, and each file is private by itself.
    """

    def __init__(self, root: str | os.PathLike[str] | None = None, part: str = "") -> None:
        """`part` names the directory in `state` of an extra daemon, which has its files there."""
        self.part = part
        root = root or os.environ.get("SPAWNFS_HOME") or _default_root()
        self.root = os.path.realpath(root)
        self.state = os.path.join(self.root, "state")

    def path(self, name: str) -> str:
        return os.path.join(self.state, self.part, name)

    def create(self) -> None:
        make_private_directory(self.state)
        if self.part:
            make_private_directory(os.path.join(self.state, self.part))


def _default_root() -> str:
    cache = os.environ.get("XDG_CACHE_HOME", os.path.expanduser("~/.cache"))
    if sys.platform == "linux" and cache.startswith("/"):
        return f"{cache.strip()}/spawnfs"  # As below, but that import takes a fifth of a small run.
    import platformdirs

    return platformdirs.user_cache_dir("spawnfs")


def make_private_directory(path: str) -> None:
    """One that exists is left as it is, if it is the user's and not open to everyone's writes."""
    try:
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        try:
            os.mkdir(path, 0o700)
        except FileExistsError:
            status = os.lstat(path)
            if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid():
                raise SpawnfsError(f"{path} must be a directory that this user owns") from None
            if status.st_mode & stat.S_IWOTH:
                raise SpawnfsError(f"anyone can write to {path}; run `chmod o-w` on it") from None
    except OSError as error:
        raise SpawnfsError(f"cannot make a private directory: {describe(error)}") from None


def open_private(path: str, flags: int) -> int:
    """An `opener` for `open`."""
    return os.open(path, flags | os.O_NOFOLLOW, 0o600)


def not_ours(path: str, setting: str = "SPAWNFS_HOME") -> SpawnfsError:
    return SpawnfsError(
        f"spawnfs needs the name {path}, and did not make what is there; move that, or choose "
        f"another {setting}"
    )
