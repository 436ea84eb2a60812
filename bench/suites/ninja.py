"""Whole builds under `ninja` and under `spawnfs ninja`."""

import contextlib
import os
import select
import shutil
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path

from spawnfs.base.errors import SpawnfsError, UnavailableError
from spawnfs.bench.lab.outputs import digests
from spawnfs.bench.lab.processes import processor_seconds
from spawnfs.bench.lab.sampler import Sample
from spawnfs.bench.lab.suite import SuiteRun, timed
from spawnfs.bench.programs import run_program, spawnfs_command
from spawnfs.bench.results import stats
from spawnfs.bench.results.record import Estimate, Series
from spawnfs.bench.results.targets import BUSIEST_SHARE
from spawnfs.bench.scratch import temporary_home
from spawnfs.execution.launcher.program import kernel

_DESIGNS = _PLAIN, _OURS = "ninja", "spawnfs ninja"
_ROUNDS = 7
_LOOK_SECONDS = 0.1
_PIDFD_OPEN = 434  # Some of conda-forge's Pythons lack `os.pidfd_open`.
_CPU, _BUSIEST = "processor time, s", "busiest process, % of that"


def project(run: SuiteRun) -> None:
    _, ours = _clean_builds(run, run.name, "a clean build", run.directory, at_most=1.15)
    claim = f"{_OURS}: {BUSIEST_SHARE}"
    run.expect(run.name, claim, stats.median(ours.metrics[_BUSIEST]), 3, "%")


def generated(run: SuiteRun) -> None:
    edges, added = run.scaled(30_000, least=100), []
    for size in edges // 100, edges // 10:
        graph = _write_graph(run.scratch / f"growth-{size}", size)
        plain, ours = _clean_builds(run, f"ninja/{size}", f"a clean build of {size:,} edges", graph)
        added.append(statistics.median(_excess(ours.metrics[_CPU], plain.metrics[_CPU])))
    claim = "our processor time, with ten times the edges: {:.2f} s to {:.2f} s".format(*added)
    run.expect("ninja", claim, Estimate(added[1] / max(added[0], 1e-3)), 11)

    graph, title = _write_graph(run.scratch / "built", edges), f"{edges:,} edges, nothing to do"
    with temporary_home(run.scratch) as home:
        _build(_OURS, graph, home, "--check")
        plain, ours = run.compare(
            "ninja/no-op", title, _DESIGNS, lambda d: _build(d, graph, home), rounds=_ROUNDS
        ).series
    more = stats.median(_excess(ours.seconds, plain.seconds))
    run.expect("ninja/no-op", f"{_OURS}: time beyond Ninja's", more, 0.5, " s")


def _excess(ours: Sequence[float], plain: Sequence[float]) -> list[float]:
    return [a - b for a, b in zip(ours, plain, strict=False)]


def _write_graph(directory: Path, edges: int) -> Path:
    """Each edge reads a source and an earlier edge's output, so the graph is both wide and deep."""
    lines = ["rule join", "  command = cat $in > /dev/null && : > $out"]
    for n in range(edges):
        earlier = f"o/{(n - 10) // 100}/{n - 10}" if n >= 10 else ""
        lines.append(f"build o/{n // 100}/{n}: join source {earlier}")
    directory.mkdir()
    (directory / "source").touch()
    (directory / "build.ninja").write_text("\n".join(lines) + "\n")
    return directory


def _clean_builds(
    run: SuiteRun, name: str, title: str, directory: Path, at_most: float | None = None
) -> list[Series]:
    """Plain Ninja's series, and ours. Every build must make the same files as the first."""
    jobs = run.experiment.options.jobs or 2
    first: dict[str, str] = {}

    def take(design: str) -> Sample:
        _build(_PLAIN, directory, home, "-t", "clean")
        os.sync()
        sample = _build(design, directory, home, f"-j{jobs}")
        made = {path: d for path, d in digests(str(directory), ".") if "/.ninja_" not in path}
        if differing := first and first.items() ^ made.items():
            raise SpawnfsError(f"{directory}: {min(differing)[0]} differs between two builds")
        first.update(made)
        return sample

    with temporary_home(run.scratch) as home:
        found = run.compare(name, title, _DESIGNS, take, rounds=_ROUNDS, at_most=at_most)
    found.jobs = jobs
    return found.series


def _build(design: str, directory: Path, home: Path, *arguments: str) -> Sample:
    """The busiest process is the tool itself or, under spawnfs, the one that follows Ninja. Each
    command has a listener of its own, so those cannot hold a build up."""
    if sys.platform != "linux" or not shutil.which("ninja"):
        raise UnavailableError("it needs Ninja, on Linux", "apt install ninja-build")
    argv = [*spawnfs_command(home), "ninja"] if design == _OURS else ["ninja"]
    seconds_by_pid = {}

    def watch(pid: int) -> None:
        # A descriptor shows the end at once and reaps nothing, so its clock can still be read.
        with open(kernel.call(_PIDFD_OPEN, pid, 0), "rb") as ended:
            while not select.select([ended], [], [], _LOOK_SECONDS)[0]:
                with contextlib.suppress(OSError):
                    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
                        if b"\0follow\0" in Path(f"/proc/{child}/cmdline").read_bytes():
                            seconds_by_pid[int(child)] = processor_seconds(int(child))
        seconds_by_pid[pid] = processor_seconds(pid)

    env = {"CCACHE_DISABLE": "1"}
    sample = timed(lambda: run_program(*argv, *arguments, cwd=directory, env=env, watch=watch))
    total = sample.cost.ours
    sample.metrics = {_CPU: total, _BUSIEST: 100 * max(seconds_by_pid.values()) / total}
    return sample
