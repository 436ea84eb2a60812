"""Finding out whether the kernel can be told that a missing name is no longer missing.

Linux 6.19 to 7.1.3 refuses to invalidate a *negative entry*, a name that it has cached as missing.
It answers ENOENT, as if it had no such entry, and keeps it. Distributions pick their own patches,
so each mount tries it.

On such a kernel, slots do as `cached.missing_names` says, and `fuse` caches no missing name in a
view's top directory. Lasting views and the `sandboxfs` command never cache one.
"""

import os
from collections.abc import Callable

TRIAL_NAME = f"trial-{os.urandom(8).hex()}"
"""In a mount's root, a missing name that the filesystem must let the kernel cache."""


def can_be_dropped(mount_point: str, drop: Callable[[str], object]) -> bool:
    """`drop` invalidates a name in the root. Raises OSError if the mount does not answer."""
    try:
        os.lstat(f"{mount_point}/{TRIAL_NAME}")
    except FileNotFoundError:
        try:
            drop(TRIAL_NAME)
        except FileNotFoundError:
            return False
        return True
    return False
