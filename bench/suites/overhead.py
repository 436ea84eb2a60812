"""What a spawn costs when its command does nothing: `python -m spawnfs.bench.suites.overhead`.

Each pair takes turns, with the daemon warm. The first two are whole commands, start-up included.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import click

from spawnfs.bench.results import stats
from spawnfs.bench.scratch import temporary_directory
from spawnfs.daemon.control import stop_daemon
from spawnfs.execution.executor import Executor
from spawnfs.execution.planning.plan import plan
from spawnfs.execution.session import Session
from spawnfs.execution.spawns.options import Options
from spawnfs.execution.spawns.result import Result
from spawnfs.execution.spawns.spawn import Batch, Spawn

_JOBS = 2


class _Pair(NamedTuple):
    claim: str
    ours: Callable[[], object]
    baseline: Callable[[], object]
    target: float
    turns: int = 1
    """For each repeat."""


def _require(results: list[Result]) -> None:
    for result in results:
        if result.stdout != b"a":
            raise click.ClickException(f"a spawn failed: {result.error or result.stderr!r}")


def _pairs(execroot: Path, home: Path, scale: float) -> list[_Pair]:
    many, some = max(1, round(500 * scale)), max(1, round(300 * scale))
    (execroot / "a").write_text("a")
    (execroot / "s.json").write_text(json.dumps([{"argv": ["cat", "a"], "inputs": ["a"]}] * many))
    spawns = [Spawn(["cat", "a"], inputs=["a"])] * some
    options = Options(
        execroot=execroot, home=home, jobs=_JOBS, stager="fuse-cached",
        spawn_strategy=["linux-sandbox"],
    )  # fmt: skip

    def command(*argv: str) -> Callable[[], object]:
        env = {**os.environ, "SPAWNFS_HOME": str(home)}
        return lambda: subprocess.run(argv, cwd=execroot, env=env, capture_output=True, check=True)

    def as_a_batch() -> None:
        with Executor(options) as executor:
            _require([each.result for each in executor.run(plan(Batch(spawns), execroot))])

    def in_a_session() -> None:
        with Session(options) as session, ThreadPoolExecutor(_JOBS) as threads:
            _require(list(threads.map(session.run, spawns)))

    run = (str(Path(sys.executable).with_name("spawnfs")), "run")
    batch = (*run, f"-j{_JOBS}", "s.json")
    return [
        _Pair(
            f"{many} trivial spawns, against `local`",
            command(*batch, "--stager=fuse-cached", "--spawn_strategy=linux-sandbox"),
            command(*batch, "--spawn_strategy=local"), 2,
        ),
        _Pair(
            "`spawnfs run -i a -- cat a`, against `python -I -S -c pass`",
            command(*run, "-i", "a", "--", "cat", "a"),
            command(sys.executable, "-I", "-S", "-c", "pass"), 8, turns=5,
        ),
        _Pair(f"{some} spawns in one `Session`, against one batch", in_a_session, as_a_batch, 1.5),
    ]  # fmt: skip


def _seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


@click.command(context_settings={"show_default": True})
@click.option("--repeats", type=click.IntRange(1, 1000), default=15)
@click.option("--scale", type=click.FloatRange(0, 100), default=1.0, help="Of the spawn counts.")
def main(repeats: int, scale: float) -> None:
    """Time trivial spawns: in a batch, alone, and through a session."""
    with temporary_directory(None, "spawnfs-bench-") as scratch:
        (scratch / "x").mkdir()
        try:
            for pair in _pairs(scratch / "x", scratch / "home", scale):
                turns = range(1 + repeats * pair.turns)
                _, *times = [(_seconds(pair.ours), _seconds(pair.baseline)) for _ in turns]
                ours, baseline = zip(*times, strict=True)
                ratio = stats.ratio(ours, baseline)
                interval = " ({:.2f}-{:.2f})".format(*ratio.interval) if ratio.interval else ""
                click.echo(
                    f"{pair.claim}: {ratio.value:.2f}x{interval}, target {pair.target:g}x; "
                    f"{statistics.median(ours):.3f} s against {statistics.median(baseline):.3f} s"
                )
        except subprocess.CalledProcessError as error:
            raise click.ClickException(os.fsdecode(error.stderr).strip()) from None
        finally:
            stop_daemon(home=scratch / "home")


if __name__ == "__main__":
    main()
