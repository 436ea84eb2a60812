"""The links through which a dynamically linked program finds its libraries.

A program's runfiles hold its libraries, so you would expect it to need nothing else. But it
searches `$ORIGIN/../_solib_k8`, and `$ORIGIN` is where the program really lies: for a forest of
links, the replay's `bazel-out`. Bazel makes `_solib_k8` there without a spawn, so a replay needs
spawns of its own for it. Setting LD_LIBRARY_PATH would instead change what the commands see.
"""

import contextlib
import os
import re
from typing import Any

from spawnfs.frontends.execlog.model import Artifact
from spawnfs.frontends.execlog.runfiles import OUTPUT_ROOT

_LINK = re.compile(rf"(?:^|/)({OUTPUT_ROOT.pattern}_solib_[^/]+/.+)")


def library_link(entry: Artifact, execroot: str) -> str | None:
    """The path of the link in `bazel-out` that `entry` stands for, if it is such a runfile."""
    if entry.kind != "file" or "/_solib_" not in entry.path.partition(".runfiles/")[2]:
        return None
    source = entry.source
    if source == entry.path:  # A JSON log names no source, but the runfiles tree on disk does.
        with contextlib.suppress(OSError):
            source = os.readlink(f"{execroot}/{source}")
    found = _LINK.search(source)
    return found[1] if found else None


def linking_spawn(link: str, library: str) -> dict[str, Any]:
    """`library` is absolute, or relative to the replay's execroot."""
    if not os.path.isabs(library):
        library = os.path.relpath(f"/{library}", os.path.dirname(f"/{link}"))
    return {
        "id": link,
        "mnemonic": "SolibSymlink",
        "description": f"SolibSymlink {os.path.basename(link)}",
        "outputs": [link],
        "argv": ["ln", "-s", "--", library, link],
    }
