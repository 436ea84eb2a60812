"""Making Bazel 6 use the `sandboxfs` command."""

import os
import shutil
import sysconfig

from spawnfs.base.errors import UnavailableError


def sandboxfs_program() -> str:
    """The one installed with this package, which need not be on PATH."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    program = shutil.which("sandboxfs", path=path)
    if program is None:
        raise UnavailableError(
            "the sandboxfs command is not installed", "run `pip install .` in the checkout"
        )
    return program


def sandboxfs_flags() -> list[str]:
    return ["--experimental_use_sandboxfs", f"--experimental_sandboxfs_path={sandboxfs_program()}"]
