"""The directory in which a server keeps its blobs, its results and its log.

The embedded endpoint lays it out as buildbox-casd does, so each can take over from the other.
"""

import contextlib
import os
import re
from collections.abc import Iterator

from spawnfs.base import limits
from spawnfs.base.descriptors import owning
from spawnfs.base.errors import InputError
from spawnfs.base.home import make_private_directory, not_ours
from spawnfs.staging.locked_directories import try_lock

LOG, RESULTS = "engine.log", "actioncache/objects"


def parse_size(text: str) -> int:
    found = re.fullmatch(r"(\d+)([KMGT]?)", text.upper())
    size = int(found[1]) << 10 * " KMGT".index(found[2] or " ") if found else 0
    if size < limits.MIB:
        raise InputError(f"--cache_size: {text!r} is not a size of at least 1M, such as 10G")
    return size


@contextlib.contextmanager
def claimed(cache: str, setting: str) -> Iterator[None]:
    """Makes the directory, and keeps other servers out. `setting` is how a user chooses another."""
    make_private_directory(cache)
    # A server takes the whole directory for its own, and clears parts of it.
    names = set(os.listdir(cache))
    if not (os.path.isdir(f"{cache}/cas/objects") or names <= {LOG, f"{LOG}.1"} or _is_bare(cache)):
        raise not_ours(cache, setting)
    os.chmod(cache, 0o700)  # The user may have made it, and blobs are only as private as it is.
    lock = try_lock(cache)
    if lock is None:
        raise InputError(f"another server uses {cache}; give this one its own {setting}")
    with owning(lock):
        yield


def _is_bare(cache: str) -> bool:
    """As a server leaves it that was killed while it made its directories."""
    return not any(files for _, _, files in os.walk(cache))
