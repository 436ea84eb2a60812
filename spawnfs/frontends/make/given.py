"""Targets that have a recipe, and yet came with the sources, as a generated `parser.c` may.

No record can be had of them, since even a clean build does not make them.
"""

import contextlib
import os
from collections.abc import Collection

from spawnfs.checking.suspects import birth_ns

_COMPILED = (b"\x7fELF", b"!<arch>")
_MARGIN_NS = 2 * 10**9


def came_with_the_sources(paths: Collection[str], directory: str, has_built: bool) -> set[str]:
    """Those that git tracks, and those from an archive. A build directory that was itself unpacked,
    as from a CI's cache, is told by its compiled files, or by there being no sign of a build."""
    found = set(filter(_is_unpacked, paths)) if has_built else set()
    if len(found) < len(paths):
        import subprocess

        with contextlib.suppress(OSError):
            listed = subprocess.run(
                ["git", "ls-files", "-z", "--recurse-submodules", ":/"], cwd=directory,
                stdin=subprocess.DEVNULL, capture_output=True, check=False,
            )  # fmt: skip
            names = os.fsdecode(listed.stdout).split("\0")
            found |= {os.path.normpath(f"{directory}/{name}") for name in names} & set(paths)
    return found


def _is_unpacked(path: str) -> bool:
    """`tar` gives a file a time from before it was made here."""
    with contextlib.suppress(OSError):
        status = os.stat(path)
        if os.path.isfile(path) and status.st_mtime_ns + _MARGIN_NS < (birth_ns(path) or 0):
            with open(path, "rb") as file:
                return not file.read(8).startswith(_COMPILED)
    return False
