"""Whole builds under `ninja` or `make`, and with `spawnfs` before it."""

import contextlib
import os
import select
import shutil
import sys
from pathlib import Path

from spawnfs.base.errors import SpawnfsError, UnavailableError
from spawnfs.bench.lab.outputs import digests
from spawnfs.bench.lab.processes import processor_seconds
from spawnfs.bench.lab.sampler import Sample
from spawnfs.bench.lab.suite import SuiteRun, timed
from spawnfs.bench.programs import run_program, spawnfs_command
from spawnfs.bench.results import stats
from spawnfs.bench.results.record import Series
from spawnfs.bench.results.targets import BUSIEST_SHARE
from spawnfs.bench.scratch import temporary_home
from spawnfs.execution.launcher.program import kernel

ROUNDS = 7
CPU, _BUSIEST = "processor time, s", "busiest process, % of that"
_LOOK_SECONDS = 0.1
_PIDFD_OPEN = 434  # Some of conda-forge's Pythons lack `os.pidfd_open`.
_CLEANING = {"ninja": ["-t", "clean"], "make": ["clean"]}
_PACKAGES = {"ninja": "ninja-build", "make": "make"}


def designs(tool: str) -> tuple[str, str]:
    return tool, f"spawnfs {tool}"


def project(tool: str, run: SuiteRun) -> None:
    _, ours = clean_builds(tool, run, run.name, "a clean build", run.directory, at_most=1.15)
    if tool == "ninja":
        claim = f"{ours.design}: {BUSIEST_SHARE}"
        run.expect(run.name, claim, stats.median(ours.metrics[_BUSIEST]), 3, "%")


def clean_builds(
    tool: str, run: SuiteRun, name: str, title: str, directory: Path, at_most: float | None = None
) -> list[Series]:
    """The plain tool's series, and ours. Every build must make the same files as the first."""
    jobs = run.experiment.options.jobs or 2
    first: dict[str, str] = {}

    def take(design: str) -> Sample:
        build(tool, directory, home, *_CLEANING[tool])
        os.sync()
        sample = build(design, directory, home, f"-j{jobs}")
        made = {path: d for path, d in digests(str(directory), ".") if "/.ninja_" not in path}
        if differing := first and first.items() ^ made.items():
            raise SpawnfsError(f"{directory}: {min(differing)[0]} differs between two builds")
        first.update(made)
        return sample

    with temporary_home(run.scratch) as home:
        found = run.compare(name, title, designs(tool), take, rounds=ROUNDS, at_most=at_most)
    found.jobs = jobs
    return found.series


def build(design: str, directory: Path, home: Path, *arguments: str) -> Sample:
    """The busiest process is the tool itself or, under spawnfs, our own or Ninja's follower. Each
    command has a listener of its own, so those cannot hold a build up."""
    tool = design.removeprefix("spawnfs ")
    if sys.platform != "linux" or not shutil.which(tool):
        raise UnavailableError(f"it needs {tool}, on Linux", f"apt install {_PACKAGES[tool]}")
    argv = [tool] if design == tool else [*spawnfs_command(home), tool]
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
    sample.metrics = {CPU: total, _BUSIEST: 100 * max(seconds_by_pid.values()) / total}
    return sample
