"""A tool that is slow to start, to be run as a worker and as a process for each spawn."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from spawnfs import Batch, Spawn
from spawnfs.bench.lab.case import Case
from spawnfs.bench.programs import sandboxed_python
from spawnfs.bench.workloads.fixtures import Fixtures
from spawnfs.execution.workers import example

_INCLUDES = 100


def bundling(execroot: Path, count: int, startup: float, *, multiplex: bool = False) -> Batch:
    """Writes the example worker and its sources. Each spawn reads a tenth of the shared files."""
    (execroot / "include").mkdir(parents=True)
    (execroot / "src").mkdir()
    (execroot / "bundle.py").write_bytes(Path(example.__file__).read_bytes())
    for number in range(_INCLUDES):
        (execroot / f"include/{number}.txt").write_text(f"shared text {number}\n" * 100)
    features = ["workers", "worker-cancellation"]
    features += ["multiplex-workers", "multiplex-sandboxing"] if multiplex else []
    requirements = {f"supports-{feature}": "1" for feature in features}
    python, spawns = sandboxed_python(), []
    for number in range(count):
        source, flags, output = f"src/{number}.txt", f"src/{number}.flags", f"out/{number}.txt"
        lines = [f'#include "include/{n}.txt"\n' for n in range(number % 10, _INCLUDES, 10)]
        (execroot / source).write_text(f"source {number}\n{''.join(lines)}")
        (execroot / flags).write_text(f"{source}\n{output}\n")
        spawns.append(
            Spawn(
                [python, "-I", "-S", "bundle.py", f"--startup={startup}", f"@{flags}"],
                id=output,
                mnemonic="Bundle",
                input_sets=["include"],
                inputs=["bundle.py", source, flags],
                tools=["bundle.py"],
                outputs=[output],
                requirements={**requirements, "requires-worker-protocol": "json"},
            )
        )
    return Batch(spawns, {"include": ["include"]})


def workers(fixtures: Fixtures) -> Iterator[Case]:
    """A cold sample is a whole batch, since a worker's start is meant to be shared by many."""
    execroot, count = fixtures.execroot / "workers", fixtures.spawns(50)
    startup = 0.5 * min(1, fixtures.scale)
    batch = bundling(execroot, count, startup)
    yield Case(
        "workers", f"a tool with {startup:g} s of start-up", execroot,
        lambda request: replace(batch, spawns=batch.spawns[: request.spawns]), count,
        repeats_cold=True, cold_spawns=count,
    )  # fmt: skip
