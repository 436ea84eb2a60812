"""Comparing the files in a directory with the digests that a log recorded."""

import hashlib
import os
import stat
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from spawnfs.frontends.execlog.model import Artifact
from spawnfs.staging.disk import holds_no_file


def algorithm(hash_function: str) -> str | None:
    """hashlib's name for Bazel's function, or None if it has none (BLAKE3)."""
    name = hash_function.lower().replace("-", "")
    return name if name in ("md5", "sha1", "sha256", "sha384", "sha512") else None


def differences(entries: Iterable[Artifact], root: str, hash_function: str) -> dict[str, str]:
    """How each path below `root` differs from its entry, for those that do."""
    name = algorithm(hash_function)
    wanted = sorted(
        {each if each.kind == "link" else each._replace(path=each.source) for each in entries}
    )

    def compare(part: list[Artifact]) -> list[tuple[str, str | None]]:
        return [(each.path, difference(each, f"{root}/{each.path}", name)) for each in part]

    with ThreadPoolExecutor() as pool:
        parts = pool.map(compare, (wanted[at : at + 256] for at in range(0, len(wanted), 256)))
        return {path: how for part in parts for path, how in part if how}


def difference(entry: Artifact, path: str, algorithm: str | None) -> str | None:
    """How `path` differs from `entry`, if it does. With no `algorithm`, a file's size decides."""
    if entry.kind == "empty-file":
        return None
    try:
        status = os.lstat(path) if entry.kind == "link" else os.stat(path)
        if entry.kind == "link":
            same = stat.S_ISLNK(status.st_mode) and os.readlink(path) == entry.source
        elif entry.kind == "empty-directory":
            same = stat.S_ISDIR(status.st_mode) and holds_no_file(os.path.realpath(path))
        else:
            same = stat.S_ISREG(status.st_mode) and status.st_size == entry.size
            if same and entry.hash and algorithm:
                with open(path, "rb") as file:
                    same = hashlib.file_digest(file, algorithm).hexdigest() == entry.hash
    except (FileNotFoundError, NotADirectoryError):
        return "missing"
    except OSError:
        return "unreadable"
    return None if same else "changed"
