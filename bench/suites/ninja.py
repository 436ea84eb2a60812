"""Whole builds under `ninja` and under `spawnfs ninja`, by turns.

`python -m spawnfs.bench.suites.ninja BUILD_DIR...` cleans and rebuilds each directory many times.
"""

import contextlib
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import click

from spawnfs.base.errors import SpawnfsError
from spawnfs.bench.lab.outputs import digests
from spawnfs.bench.lab.sampler import Pair, by_turns, summary
from spawnfs.bench.scratch import temporary_directory
from spawnfs.daemon.control import stop_daemon

_NINJA = ["ninja"]
_OURS = [sys.executable, "-m", "spawnfs", "ninja"]
_MOST_SHARE, _MOST_GROWTH, _MOST_WITH_NO_WORK = 0.03, 11, 0.5
_LOOK_SECONDS = 0.1


class Sample(NamedTuple):
    """In seconds."""

    wall: float
    processor: float
    """Of all the build's processes."""
    busiest: float
    """Of spawnfs itself or the process that follows Ninja, whichever took more. Each command has a
    listener of its own, so those cannot hold a build up."""


def _processor_seconds(pid: int | str) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def _measure(program: Sequence[str], directory: Path, *arguments: str) -> Sample:
    if sys.platform != "linux":
        raise SpawnfsError("`spawnfs ninja` needs Linux")
    followers, ended = {"": 0.0}, threading.Event()

    def look() -> None:
        while not ended.wait(_LOOK_SECONDS):
            with contextlib.suppress(OSError):
                for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
                    if b"\0follow\0" in Path(f"/proc/{child}/cmdline").read_bytes():
                        followers[child] = _processor_seconds(child)

    def children() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before, began, looker = children(), time.perf_counter(), threading.Thread(target=look)
    with tempfile.TemporaryFile() as said:
        argv = [*program, *arguments]
        with subprocess.Popen(argv, cwd=directory, stdout=said, stderr=said) as process:
            pid = process.pid
            looker.start()
            try:
                os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)  # Its figures last until `wait`.
                wall, own = time.perf_counter() - began, _processor_seconds(pid)
            finally:
                ended.set()
                looker.join()
        if process.returncode:
            said.seek(0)
            raise SpawnfsError(os.fsdecode(said.read())[-2000:])
    return Sample(wall, children() - before, max(own, *followers.values()))


def _met(is_met: bool) -> str:
    return "met" if is_met else "missed"


def clean_builds(directory: Path, jobs: int, repeats: int) -> tuple[list[Pair], list[Sample]]:
    """The seconds that each pair took, and all samples: plain Ninja's, and ours, by turns."""
    first: dict[str, str] = {}
    samples: dict[bool, list[Sample]] = {False: [], True: []}

    def sample(is_ours: bool) -> float:
        _measure(_NINJA, directory, "-t", "clean")
        os.sync()
        samples[is_ours].append(_measure(_OURS if is_ours else _NINJA, directory, f"-j{jobs}"))
        made = {path: d for path, d in digests(str(directory), ".") if "/.ninja_" not in path}
        if differing := first and first.items() ^ made.items():
            raise SpawnfsError(f"{directory}: {min(differing)[0]} differs between two builds")
        first.update(made)
        return samples[is_ours][-1].wall

    pairs = by_turns(sample, repeats)
    return pairs, [each for pair in zip(*samples.values(), strict=True) for each in pair]


def _of_a_project(directory: Path, jobs: int, repeats: int, target: float) -> Iterator[str]:
    pairs, samples = clean_builds(directory, jobs, repeats)
    yield f"{directory}: {summary('ninja', pairs, [b / a for a, b in pairs], 'x', target)}"
    share = statistics.median(each.busiest / each.processor for each in samples[1::2])
    verdict = f"target {_MOST_SHARE:.0%}: {_met(share <= _MOST_SHARE)}"
    yield f"  our busiest process: {share:.1%} of the processor time; {verdict}"


def _graph(directory: Path, edges: int) -> Path:
    """Each edge reads a source and an earlier edge's output, so the graph is both wide and deep."""
    lines = ["rule join", "  command = cat $in > /dev/null && : > $out"]
    for n in range(edges):
        earlier = f"o/{(n - 10) // 100}/{n - 10}" if n >= 10 else ""
        lines.append(f"build o/{n // 100}/{n}: join source {earlier}")
    directory.mkdir()
    (directory / "source").touch()
    (directory / "build.ninja").write_text("\n".join(lines) + "\n")
    return directory


def _growth(scratch: Path, edges: int, jobs: int, repeats: int) -> str:
    """Our processor time is all that a build takes beyond plain Ninja's."""
    ours = []
    for size in (edges, 10 * edges):
        samples = clean_builds(_graph(scratch / f"growth-{size}", size), jobs, repeats)[1]
        pairs = zip(samples[::2], samples[1::2], strict=True)
        ours.append(statistics.median(b.processor - a.processor for a, b in pairs))
    times = f"our processor time {ours[0]:.2f} s and {ours[1]:.2f} s; {ours[1] / ours[0]:.1f}x"
    verdict = f"target {_MOST_GROWTH}x: {_met(ours[1] / ours[0] <= _MOST_GROWTH)}"
    return f"{edges:,} and {10 * edges:,} edges: {times}; {verdict}"


def _nothing_to_do(scratch: Path, edges: int, repeats: int) -> str:
    directory = _graph(scratch / "built", edges)
    _measure(_OURS, directory, "--check")
    pairs = by_turns(lambda ours: _measure(_OURS if ours else _NINJA, directory).wall, repeats)
    said = summary("ninja", pairs, [b - a for a, b in pairs], " s more", _MOST_WITH_NO_WORK)
    return f"{edges:,} edges, nothing to do: {said}"


@click.command(context_settings={"show_default": True})
@click.argument(
    "directories", nargs=-1, type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@click.option("-j", "--jobs", type=click.IntRange(min=1), default=2)
@click.option("--repeats", type=click.IntRange(1, 100), default=7)
@click.option("--target", type=click.FloatRange(min=1), default=1.15, help="For each directory.")
@click.option("--edges", type=click.IntRange(min=100), default=30_000, help="With no directory.")
def main(directories: Sequence[Path], jobs: int, repeats: int, target: float, edges: int) -> None:
    """Time clean builds of each directory.

    With none, build graphs of a hundredth and a tenth of --edges, and a whole one that is built.
    """
    with temporary_directory(None, "spawnfs-bench-") as scratch:
        os.environ.update(SPAWNFS_HOME=str(scratch / "home"), CCACHE_DISABLE="1")
        try:
            for directory in directories:
                click.echo("\n".join(_of_a_project(directory, jobs, repeats, target)))
            if not directories:
                click.echo(_growth(scratch, edges // 100, jobs, repeats))
                click.echo(_nothing_to_do(scratch, edges, repeats))
        except SpawnfsError as error:
            raise click.ClickException(str(error)) from None
        finally:
            stop_daemon(home=scratch / "home")


if __name__ == "__main__":
    main()
