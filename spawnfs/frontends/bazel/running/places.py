"""Where a file of an action's view comes from."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from spawnfs.vfs.tree import Dir

_IN_RUNFILES = re.compile(r"(bazel-out/.*?)\.runfiles/([^/]+)(?:/(.*))?", re.DOTALL)
_GENERATED = re.compile(r"bazel-out/[^/]+/[^/]+/")


class Place(NamedTuple):
    """`short` is the same for a source, a generated file and a runfile: `external/zlib/zlib.h`."""

    short: str
    program: str = ""
    """The executable among whose runfiles it is, if any."""


def place_of(view_path: str, execroot: str) -> Place:
    """The execroot has the name that the workspace has among runfiles."""
    if found := _IN_RUNFILES.fullmatch(view_path):
        program, repository, rest = found.groups("")
        is_ours = repository == os.path.basename(execroot)
        return Place(rest if is_ours else f"external/{repository}/{rest}".rstrip("/"), program)
    return Place(_GENERATED.sub("", view_path, 1) if _GENERATED.match(view_path) else view_path)


def origins(view_path: str, execroot: str) -> list[str]:
    """The paths in the execroot that it may stand for, a source's first."""
    short, program = place_of(view_path, execroot)
    outputs = _GENERATED.match(program)
    return [short, outputs[0] + short] if outputs else [view_path]


def workspaces_in(inputs: Dir, execroot: str) -> Iterator[str]:
    """The view paths at which the workspace's files are found: '', and one for each program."""
    yield ""
    pending = [("bazel-out", inputs.get("bazel-out"))]
    while pending:
        path, node = pending.pop()
        if isinstance(node, dict) and path.endswith(".runfiles"):
            yield f"{path}/{os.path.basename(execroot)}"
        elif isinstance(node, dict):
            pending += [(f"{path}/{k}", v) for k, v in node.items() if isinstance(v, dict)]


def short_path_of(label: str) -> str:
    """That of the file with this label."""
    repository, _, rest = label.lstrip("@").partition("//")
    return os.path.join(repository and f"external/{repository}", *rest.split(":", 1))
