"""`ninja` against `spawnfs ninja`, on generated graphs."""

import statistics
from collections.abc import Sequence
from pathlib import Path

from spawnfs.bench.lab.suite import SuiteRun
from spawnfs.bench.results import stats
from spawnfs.bench.results.record import Estimate
from spawnfs.bench.scratch import temporary_home
from spawnfs.bench.suites.watched import CPU, ROUNDS, build, clean_builds, designs

_DESIGNS = _, _OURS = designs("ninja")


def generated(run: SuiteRun) -> None:
    edges, added = run.scaled(30_000, least=100), []
    for size in edges // 100, edges // 10:
        graph = _write_graph(run.scratch / f"growth-{size}", size)
        plain, ours = clean_builds(
            "ninja", run, f"ninja/{size}", f"a clean build of {size:,} edges", graph
        )
        added.append(statistics.median(_excess(ours.metrics[CPU], plain.metrics[CPU])))
    claim = "our processor time, with ten times the edges: {:.2f} s to {:.2f} s".format(*added)
    run.expect("ninja", claim, Estimate(added[1] / max(added[0], 1e-3)), 11)

    graph, title = _write_graph(run.scratch / "built", edges), f"{edges:,} edges, nothing to do"
    with temporary_home(run.scratch) as home:
        build(_OURS, graph, home, "--check")
        plain, ours = run.compare(
            "ninja/no-op", title, _DESIGNS, lambda d: build(d, graph, home), rounds=ROUNDS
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
