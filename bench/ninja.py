"""Whole builds under `ninja` and under `spawnfs ninja`, by turns.

`python -m spawnfs.bench.ninja BUILD_DIR...` cleans and rebuilds each directory many times.
"""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import click

from spawnfs.base.errors import SpawnfsError
from spawnfs.bench.outputs import digests
from spawnfs.bench.scratch import temporary_directory
from spawnfs.bench.turns import Pair, by_turns, summary
from spawnfs.daemon.control import stop_daemon

_NINJA = ["ninja"]
_OURS = [sys.executable, "-m", "spawnfs", "ninja"]
_TARGET, _NO_OP_TARGET = 1.10, 1.0


def _timed(program: Sequence[str], directory: Path, *arguments: str) -> float:
    began = time.perf_counter()
    done = subprocess.run([*program, *arguments], cwd=directory, capture_output=True, check=False)
    if done.returncode:
        raise SpawnfsError(os.fsdecode(done.stdout + done.stderr)[-2000:])
    return time.perf_counter() - began


def clean_builds(directory: Path, jobs: int, repeats: int) -> list[Pair]:
    first: dict[str, str] = {}

    def sample(is_ours: bool) -> float:
        _timed(_NINJA, directory, "-t", "clean")
        os.sync()
        seconds = _timed(_OURS if is_ours else _NINJA, directory, f"-j{jobs}")
        made = {path: d for path, d in digests(str(directory), ".") if "/.ninja_" not in path}
        if differing := first and first.items() ^ made.items():
            raise SpawnfsError(f"{directory}: {min(differing)[0]} differs between two builds")
        first.update(made)
        return seconds

    return by_turns(sample, repeats)


def nothing_to_do(directory: Path, edges: int, repeats: int) -> list[Pair]:
    lines = ["rule make", "  command = : > $out"]
    lines += [f"build o/{n // 100}/{n}: make source" for n in range(edges)]
    directory.mkdir()
    (directory / "source").touch()
    (directory / "build.ninja").write_text("\n".join(lines) + "\n")
    _timed(_NINJA, directory)
    return by_turns(lambda is_ours: _timed(_OURS if is_ours else _NINJA, directory), repeats)


@click.command(context_settings={"show_default": True})
@click.argument(
    "directories", nargs=-1, type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@click.option("-j", "--jobs", type=click.IntRange(min=1), default=2)
@click.option("--repeats", type=click.IntRange(1, 100), default=7)
@click.option("--edges", type=click.IntRange(min=1), default=30_000, help="With no directory.")
def main(directories: Sequence[Path], jobs: int, repeats: int, edges: int) -> None:
    """Time clean builds of each directory; or with none, a large graph with nothing to do."""
    with temporary_directory(None, "spawnfs-bench-") as scratch:
        os.environ.update(SPAWNFS_HOME=str(scratch / "home"), CCACHE_DISABLE="1")
        try:
            for directory in directories:
                pairs = clean_builds(directory, jobs, repeats)
                ratios = [b / a for a, b in pairs]
                click.echo(f"{directory}: {summary('ninja', pairs, ratios, 'x', _TARGET)}")
            if not directories:
                pairs = nothing_to_do(scratch / "graph", edges, repeats)
                more = [b - a for a, b in pairs]
                said = summary("ninja", pairs, more, " s more", _NO_OP_TARGET)
                click.echo(f"{edges:,} edges: {said}")
        except SpawnfsError as error:
            raise click.ClickException(str(error)) from None
        finally:
            stop_daemon(home=scratch / "home")


if __name__ == "__main__":
    main()
