"""Finding the tools that workloads and peers need."""

import shutil

from spawnfs.base.errors import UnavailableError
from spawnfs.execution.backends.backend import DEFAULT_PATH


def program(name: str, package: str) -> str:
    found = shutil.which(name, path=DEFAULT_PATH) or shutil.which(name)
    if found is None:
        raise UnavailableError(f"{name} is not installed", f"apt install {package}")
    return found
