"""Finding the tools that workloads and peers need."""

import os
import shutil
import sys

from spawnfs.base.errors import UnavailableError
from spawnfs.base.paths import is_within
from spawnfs.execution.backends.backend import DEFAULT_PATH
from spawnfs.execution.backends.linux_mounts import PRIVATE


def program(name: str, package: str) -> str:
    found = shutil.which(name, path=DEFAULT_PATH) or shutil.which(name)
    if found is None:
        raise UnavailableError(f"{name} is not installed", f"apt install {package}")
    return found


def sandboxed_python() -> str:
    """A Python that a sandboxed command can run, with only the standard library.

    `sys.executable` will not do: in a clone under /tmp, the sandbox's private /tmp hides it. This
    is the Python that the virtual environment was made from, or the system's if that is hidden too.
    """
    for path in filter(None, [sys.executable, shutil.which("python3", path=DEFAULT_PATH)]):
        real = os.path.realpath(path)
        if not any(is_within(real, directory) for directory in PRIVATE):
            return real
    raise UnavailableError(f"the sandbox hides {sys.executable}", "apt install python3")
