"""What a spawn costs when its command does nothing, with the daemon warm."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import spawnfs
from spawnfs import Options, Session, Spawn, SpawnfsError
from spawnfs.bench.lab.runner import why_failed
from spawnfs.bench.lab.sampler import Sample
from spawnfs.bench.lab.suite import SuiteRun, timed
from spawnfs.bench.programs import run_program
from spawnfs.bench.scratch import temporary_home

_JOBS = 2


def measure(run: SuiteRun) -> None:
    execroot = run.scratch / "x"
    execroot.mkdir()
    (execroot / "a").write_text("a")
    with temporary_home(run.scratch) as home:
        _commands(run, execroot, home)
        _session(run, execroot, home)


def _commands(run: SuiteRun, execroot: Path, home: Path) -> None:
    """Through the installed script, start-up included, as a user would run it."""
    count, ours = run.scaled(500), [str(Path(sys.executable).with_name("spawnfs")), "run"]
    (execroot / "s.json").write_text(json.dumps([{"argv": ["cat", "a"], "inputs": ["a"]}] * count))
    batch, env = [*ours, f"-j{_JOBS}", "s.json"], {"SPAWNFS_HOME": str(home)}
    commands = {
        "local": [*batch, "--spawn_strategy=local"],
        "fuse-cached": [*batch, "--stager=fuse-cached", "--spawn_strategy=linux-sandbox"],
        "python": [sys.executable, "-I", "-S", "-c", "pass"],
        "spawnfs run": [*ours, "-i", "a", "--", "cat", "a"],
    }

    def take(design: str) -> Sample:
        return timed(lambda: run_program(*commands[design], cwd=execroot, env=env), home)

    title, designs = f"{count} trivial spawns, {_JOBS} jobs", ["local", "fuse-cached"]
    run.compare("overhead/batch", title, designs, take, rounds=15, warm_ups=1, at_most=1.7)
    title = "`spawnfs run -i a -- cat a`, against `python -I -S -c pass`"
    designs = ["python", "spawnfs run"]
    run.compare("overhead/lone", title, designs, take, rounds=75, warm_ups=1, at_most=8)


def _session(run: SuiteRun, execroot: Path, home: Path) -> None:
    spawns = [Spawn(["cat", "a"], inputs=["a"])] * run.scaled(300)
    options = Options(
        execroot=execroot, home=home, jobs=_JOBS, stager="fuse-cached",
        spawn_strategy=["linux-sandbox"],
    )  # fmt: skip

    def run_all(design: str) -> None:
        if design == "batch":
            results = spawnfs.run(spawns, options)
        else:
            with Session(options) as session, ThreadPoolExecutor(_JOBS) as threads:
                results = list(threads.map(session.run, spawns))
        for result in results:
            if result.stdout != b"a":
                raise SpawnfsError(f"a spawn of the {design} failed: {why_failed(result)}")

    run.compare(
        "overhead/session", f"{len(spawns)} trivial spawns from {_JOBS} threads",
        ["batch", "session"], lambda design: timed(lambda: run_all(design), home),
        rounds=15, warm_ups=1, at_most=1.5,
    )  # fmt: skip
