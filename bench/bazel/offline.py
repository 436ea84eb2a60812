"""A real Bazel that needs no network and can leave nothing behind.

It runs in network, mount and PID namespaces of its own, so its server and any mount end with them.
"""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from spawnfs.base.errors import SpawnfsError, UnavailableError
from spawnfs.bench.bazel.modules import write_stand_ins
from spawnfs.bench.programs import from_conda, run_program, spawnfs_command
from spawnfs.bench.scratch import temporary_directory

VERSIONS = {6: "6.6.0", 7: "7.7.1", 9: "9.0.0"}


@dataclass(frozen=True)
class Bazel:
    workspace: Path
    """Starts with only what keeps Bazel offline; the caller adds the rest."""
    scratch: Path
    """An empty directory for the caller, which Bazel's sandboxes do not hide."""
    _enter: list[str]
    """Also puts this `bazel` on PATH."""

    def command(self, *argv: str | Path) -> list[str]:
        """The command line that runs `argv` in the workspace, inside Bazel's namespaces."""
        return [*self._enter, *map(str, argv)]

    def wrapped(self, *arguments: str) -> list[str]:
        """The command line of `spawnfs bazel`, with a home in `scratch`."""
        return self.command(*spawnfs_command(self.scratch / "home"), "bazel", *arguments)

    def run(
        self, *arguments: str, check: bool = True, ours: bool = False
    ) -> subprocess.CompletedProcess[str]:
        """With `ours`, through `spawnfs bazel`."""
        argv = self.wrapped(*arguments) if ours else self.command("bazel", *arguments)
        done = run_program(*argv, check=False)
        if check and done.returncode:
            raise SpawnfsError(f"bazel {' '.join(arguments)} failed:\n{done.stderr[-4000:]}")
        return done

    def mounts(self) -> list[str]:
        """The lines of its mount table that mention its own directories."""
        table = subprocess.check_output(self.command("cat", "/proc/self/mounts"), text=True)
        return [line for line in table.splitlines() if str(self.workspace.parent) in line]


def runners(log: str) -> set[str]:
    """The strategies that ran a build's commands, from the summary at the end of Bazel's log."""
    found = re.search(r"INFO: \d+ process(?:es)?: (.*)\.", log)
    names = {part.partition(" ")[2] for part in found[1].split(", ")} if found else set()
    return names - {"internal", "action cache hit"}


@contextlib.contextmanager
def offline_bazel(major: int) -> Iterator[Bazel]:
    """One of VERSIONS, with a new workspace. Raises UnavailableError if this host can have none."""
    # Not in /tmp, which Bazel's linux-sandbox replaces with an empty one.
    with temporary_directory("/var/tmp", "spawnfs-bazel-") as top:
        workspace, scratch = top / "workspace", top / "scratch"
        workspace.mkdir()
        scratch.mkdir()
        options = ["--color=no", "--curses=no"]
        if major == 6:
            options.append("--experimental_repository_disable_download")
        else:
            options += ["--repository_disable_download", *write_stand_ins(workspace, major)]
        (workspace / ".bazelrc").write_text(f"common {' '.join(options)}\n")
        with _namespaces() as enter:
            _write_wrapper(top, from_conda("bazel", VERSIONS[major], "bazel-real"))
            search = f"PATH={top}/bin:{os.environ['PATH']}"
            yield Bazel(workspace, scratch, [*enter, "env", "-C", str(workspace), search])


def _write_wrapper(top: Path, prefix: Path) -> None:
    """conda-forge's own `bazel` re-splits arguments and forces --batch."""
    # Its helper programs find their libraries only from the packaged install base.
    install_base = next(p for p in (prefix / "share/bazel/install").iterdir() if p.is_dir())
    words = [f"{prefix}/bin/bazel-real", "--nohome_rc", "--nosystem_rc"]
    words += [f"--install_base={install_base}", f"--output_user_root={top}/out"]
    java = shlex.quote(f"{prefix}/lib/jvm")
    (top / "bin").mkdir()
    (top / "bin/bazel").write_text(f'#!/bin/sh\nJAVA_HOME={java} exec {shlex.join(words)} "$@"\n')
    (top / "bin/bazel").chmod(0o755)


@contextlib.contextmanager
def _namespaces() -> Iterator[list[str]]:
    """Gives the start of a command line that enters them."""
    for program in "unshare", "nsenter", "ip":
        if shutil.which(program) is None:
            raise UnavailableError(
                f"{program} is not on PATH", "use Linux, with util-linux and iproute2"
            )
    is_root = os.geteuid() == 0
    unshare = ["unshare", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
    # The shell is process 1: it reaps orphans while it waits, and ends when we close its input.
    script = "ip link set lo up && echo ready && cat; exit"
    with subprocess.Popen(
        [*unshare, *([] if is_root else ["--map-root-user"]), "sh", "-c", script],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as holder:
        assert holder.stdout is not None
        said = holder.stdout.readline().strip()
        if said != "ready":
            raise UnavailableError(
                f"cannot make namespaces for Bazel: {said}", "run as root, or allow user namespaces"
            )
        ns = f"/proc/{holder.pid}/ns"
        user = [] if is_root else [f"--user={ns}/user", "--preserve-credentials"]
        shared = [f"--net={ns}/net", f"--mount={ns}/mnt", f"--pid={ns}/pid_for_children"]
        yield ["nsenter", *user, *shared]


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
