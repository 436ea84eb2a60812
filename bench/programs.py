"""Finding, fetching and running the programs that benchmarks need."""

import contextlib
import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from spawnfs.base.errors import SpawnfsError, UnavailableError
from spawnfs.base.paths import AnyPath, is_within
from spawnfs.base.python import python_command
from spawnfs.bench import interrupts
from spawnfs.execution.backends.backend import DEFAULT_PATH
from spawnfs.execution.backends.linux_mounts import PRIVATE

SOURCE_ARCHIVES = Path(sys.prefix, "share/real-projects")
"""Where scripts/system-packages puts the sources of real projects."""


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


def spawnfs_command(home: AnyPath) -> list[str]:
    """The start of a command line that runs this spawnfs, in that home."""
    argv, extra = python_command("spawnfs")
    return ["env", f"SPAWNFS_HOME={home}", *map("=".join, extra.items()), *argv]


def run_program(
    *argv: AnyPath, cwd: AnyPath | None = None, env: Mapping[str, str] | None = None,
    check: bool = True, watch: Callable[[int], None] = lambda _: None,
) -> subprocess.CompletedProcess[str]:  # fmt: skip
    """Ctrl-C ends it. `env` adds to our environment, and `watch` is given the process's id."""
    cancel, environment = interrupts.current(), {**os.environ, **(env or {})}
    # Not pipes, which a child that outlives the program would hold open.
    with (
        tempfile.TemporaryFile("w+", errors="replace") as out,
        tempfile.TemporaryFile("w+", errors="replace") as err,
        subprocess.Popen(
            argv, cwd=cwd, env=environment, stdin=subprocess.DEVNULL, stdout=out, stderr=err
        ) as process,
        cancel.calling(process.terminate),
    ):
        try:
            watch(process.pid)
            process.wait()
        finally:
            process.kill()
        out.seek(0)
        err.seek(0)
        done = subprocess.CompletedProcess(argv, process.returncode, out.read(), err.read())
    cancel.check()
    if check and done.returncode:
        said = (done.stdout + done.stderr).strip()[-4000:]
        raise SpawnfsError(f"`{' '.join(map(str, argv))[-200:]}` failed:\n{said}")
    return done


@contextlib.contextmanager
def locked_prefix(package: str, version: str) -> Iterator[Path]:
    """Where to install it, in the user's cache. Only one process at a time is in the block."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / f"offline-{package}"
    cache.mkdir(parents=True, exist_ok=True)
    with open(cache / f"{version}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield cache / version


def from_conda(package: str, version: str, name: str) -> Path:
    """Installs it once, in the user's cache. Returns the prefix, with `name` in its `bin`."""
    with locked_prefix(package, version) as prefix:
        if os.access(prefix / "bin" / name, os.X_OK):
            return prefix
        if shutil.which("micromamba") is None:
            raise UnavailableError(
                f"{package} {version} is not in {prefix.parent}",
                "install micromamba, which fetches it",
            )
        create = ["micromamba", "create", "-yq", "-p", str(prefix), "-c", "conda-forge"]
        done = run_program(*create, f"{package}={version}", check=False)
        if done.returncode:
            shutil.rmtree(prefix, ignore_errors=True)
            said = done.stderr.strip()[-500:]
            raise UnavailableError(f"micromamba cannot install {package}: {said}")
    return prefix
