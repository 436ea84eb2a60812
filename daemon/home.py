"""Where one daemon keeps its state: socket, log, mounts and sandboxes."""

import os
import stat

from spawnfs.vfs.errors import SpawnfsError, describe


class Home:
    """All lives in `state`, one directory that only its owner can enter.

    `root` itself is left as it is: the user may have named a directory that others share.
    """

    def __init__(self, root: str | os.PathLike[str] | None = None) -> None:
        root = root or os.environ.get("SPAWNFS_HOME") or _default_root()
        self.root = os.path.realpath(root)
        self.state = os.path.join(self.root, "state")

    def path(self, name: str) -> str:
        return os.path.join(self.state, name)

    def create(self) -> None:
        make_private_directory(self.state)


def _default_root() -> str:
    import platformdirs

    return platformdirs.user_cache_dir("spawnfs")


def make_private_directory(path: str) -> None:
    try:
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        try:
            os.mkdir(path, 0o700)
        except FileExistsError:
            status = os.lstat(path)
            if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid():
                raise SpawnfsError(f"{path} must be a directory that this user owns") from None
            if stat.S_IMODE(status.st_mode) != 0o700:
                os.chmod(path, 0o700)
    except OSError as error:
        raise SpawnfsError(f"cannot make a private directory: {describe(error)}") from None
