"""A missing dependency in libpng's build, found by spawnfs and confirmed by Ninja."""

import functools
import json
import os
import re
from pathlib import Path

from rich.console import Console

from spawnfs.base.errors import UnavailableError
from spawnfs.base.paths import find_program
from spawnfs.bench import interrupts
from spawnfs.bench.programs import SOURCE_ARCHIVES, run_program, spawnfs_command
from spawnfs.bench.scratch import temporary_directory, temporary_home

_CONFIGURE = ("cmake", "-G", "Ninja", "-B", "build", "-DPNG_STATIC=OFF", "-DPNG_TESTS=OFF")


def show(console: Console) -> None:
    archives = sorted(SOURCE_ARCHIVES.glob("libpng*"))
    if not (archives and find_program("cmake") and find_program("ninja")):
        raise UnavailableError(
            "it needs CMake, Ninja and libpng's sources", "run `make demo` on Debian or Ubuntu"
        )
    with (
        interrupts.deferred(),
        temporary_directory(prefix="spawnfs-demo-") as scratch,
        temporary_home(scratch) as home,
    ):
        source = scratch / "libpng"
        source.mkdir()
        run_program("tar", "xf", archives[-1], "--strip-components=1", cwd=source)
        _check(console, source, home, scratch / "findings.json")


def _check(console: Console, source: Path, home: Path, report: Path) -> None:
    say = functools.partial(console.print, markup=False, soft_wrap=True)
    say(f"$ {' '.join(_CONFIGURE)}", style="dim")
    run_program(*_CONFIGURE, cwd=source)
    say("$ spawnfs ninja -C build", style="dim")
    done = run_program(
        *spawnfs_command(home), "ninja", "-C", "build", "--report", report, cwd=source
    )
    paragraphs = [f"spawnfs: {each}" for each in f"\n{done.stderr}".split("\nspawnfs: ")[1:]]
    stale = [
        (os.path.relpath(each["output"], source / "build"), os.path.relpath(each["path"], source))
        for each in json.loads(report.read_text())["findings"]
        if each["kind"] == "undeclared-input" and each["path"].endswith(".h")
    ]
    # The build makes some headers itself, and a user edits only the others.
    output, header = next((e for e in stale if not e[1].startswith("build/")), ("", ""))
    names_it = re.compile(rf"spawnfs: undeclared-input:.* build/{re.escape(output)}[ :]", re.DOTALL)
    about = list(filter(names_it.match, paragraphs))
    say("\n".join(["...", *about, *paragraphs[-1:]]).rstrip())
    if header:
        say(f"\nPlain Ninja shows the fault. After an edit, {output} stays stale:\n")
        say(f"$ touch {header}; ninja -C build {output}", style="dim")
        (source / header).touch()
        say(run_program("ninja", "-C", "build", output, cwd=source).stdout.splitlines()[-1])
