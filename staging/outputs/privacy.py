"""An output is open to nobody whom the user had shut out of what it replaces.

With no sandbox, `echo new > token` keeps the mode of `token`. In a view the output starts absent,
so the command makes it with the mode of a new file.
"""

import os
import stat

from spawnfs.staging.disk import opened_up, status_of


def narrow_to(old: str, new: str) -> bool:
    """Also for each name that two trees share. Whether any mode in `new` was too wide."""
    before, status = status_of(old), os.lstat(new)
    if before is None or stat.S_ISLNK(before.st_mode) or stat.S_ISLNK(status.st_mode):
        return False
    if stat.S_ISREG(status.st_mode) and status.st_nlink > 1:
        return False  # A hard link brings its own mode, and its other name may be the user's.
    is_narrowed = False
    if stat.S_ISDIR(before.st_mode) and stat.S_ISDIR(status.st_mode):
        with opened_up(new, status):
            for name in os.listdir(new):
                is_narrowed |= narrow_to(f"{old}/{name}", f"{new}/{name}")
    # Whoever could read a script may also run the program that replaces it.
    return narrow(new, before.st_mode | (before.st_mode & 0o044) >> 2) or is_narrowed


def narrow(path: str, allowed: int) -> bool:
    """Leaves the group and others no right beyond `allowed`. Whether they had any."""
    mode = stat.S_IMODE(os.lstat(path).st_mode)
    if excess := mode & 0o077 & ~allowed:
        os.chmod(path, mode & ~excess)
    return bool(excess)
