"""Other people's build tools, from conda-forge, installed once in the user's cache."""

import fcntl
import os
import shutil
from pathlib import Path

from spawnfs.base.errors import UnavailableError
from spawnfs.bench.programs import run_program


def from_conda(package: str, version: str, program: str) -> Path:
    """The prefix, which has `program` in its `bin`."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / f"offline-{package}"
    prefix = cache / version
    cache.mkdir(parents=True, exist_ok=True)
    with open(cache / f"{version}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if os.access(prefix / "bin" / program, os.X_OK):
            return prefix
        if shutil.which("micromamba") is None:
            raise UnavailableError(
                f"{package} {version} is not in {cache}", "install micromamba, which fetches it"
            )
        create = ["micromamba", "create", "-yq", "-p", str(prefix), "-c", "conda-forge"]
        done = run_program(*create, f"{package}={version}", check=False)
        if done.returncode:
            shutil.rmtree(prefix, ignore_errors=True)
            said = done.stderr.strip()[-500:]
            raise UnavailableError(f"micromamba cannot install {package}: {said}")
    return prefix
