"""For the demo: a missing dependency in libpng's build, found by spawnfs and confirmed by Ninja."""

import json
import os
import subprocess
import sys
from pathlib import Path

from rich.console import Console

from spawnfs.base.errors import SpawnfsError, UnavailableError
from spawnfs.base.paths import find_program
from spawnfs.base.python import python_command
from spawnfs.bench.scratch import temporary_directory
from spawnfs.daemon.control import stop_daemon

_CONFIGURE = ("cmake", "-G", "Ninja", "-B", "build", "-DPNG_STATIC=OFF", "-DPNG_TESTS=OFF")


def show(console: Console) -> None:
    archives = sorted(Path(sys.prefix, "share/real-projects").glob("libpng*"))
    if not (archives and find_program("cmake") and find_program("ninja")):
        raise UnavailableError(
            "it needs CMake, Ninja and libpng's sources", "run `make demo` on Debian or Ubuntu"
        )
    with temporary_directory(prefix="spawnfs-demo-") as scratch:
        try:
            _Tour(console, scratch).take(archives[-1])
        finally:
            stop_daemon(home=scratch / "home")


class _Tour:
    def __init__(self, console: Console, scratch: Path) -> None:
        self._console = console
        self._source, self._report = scratch / "libpng", scratch / "findings.json"
        self._spawnfs, extra = python_command("spawnfs")
        self._env = {**os.environ, **extra, "SPAWNFS_HOME": str(scratch / "home")}

    def take(self, archive: Path) -> None:
        self._source.mkdir()
        self._run("tar", "xf", str(archive), "--strip-components=1")
        self._say(f"$ {' '.join(_CONFIGURE)}", "dim")
        self._run(*_CONFIGURE)
        self._say("$ spawnfs ninja -C build", "dim")
        said = self._run(*self._spawnfs, "ninja", "-C", "build", "--report", str(self._report))
        paragraphs = [f"spawnfs: {each}" for each in f"\n{said.stderr}".split("\nspawnfs: ")[1:]]
        build = self._source / "build"
        stale = [
            (os.path.relpath(each["output"], build), os.path.relpath(each["path"], self._source))
            for each in json.loads(self._report.read_text())["findings"]
            if each["kind"] == "undeclared-input" and each["path"].endswith(".h")
        ]
        # The build makes some headers itself, and a user edits only the others.
        output, header = next((e for e in stale if not e[1].startswith("build/")), ("", ""))
        about = [each for each in paragraphs if f"undeclared-input: build/{output} " in each]
        self._say("\n".join(["...", *about, *paragraphs[-1:]]).rstrip())
        if header:
            self._say(f"\nPlain Ninja shows the fault. After an edit, {output} stays stale:\n")
            self._say(f"$ touch {header}; ninja -C build {output}", "dim")
            (self._source / header).touch()
            self._say(self._run("ninja", "-C", "build", output).stdout.splitlines()[-1])

    def _run(self, *argv: str) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            argv, cwd=self._source, env=self._env, capture_output=True, errors="replace",
            check=False,
        )  # fmt: skip
        if done.returncode:
            raise SpawnfsError(f"{' '.join(argv)} failed:\n{(done.stdout + done.stderr)[-2000:]}")
        return done

    def _say(self, text: str, style: str = "") -> None:
        self._console.print(text, style=style, markup=False, soft_wrap=True)
