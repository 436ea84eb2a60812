"""A tool that is slow to start, and the designs that run it as a worker and as a process."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

from spawnfs.bench.lab.case import Case, Ground
from spawnfs.bench.lab.designs import Design
from spawnfs.bench.programs import sandboxed_python
from spawnfs.execution.spawns.options import Options
from spawnfs.execution.spawns.spawn import Batch, Spawn
from spawnfs.execution.workers import example

SPAWNS = 50
STARTUP_SECONDS = 0.5
_INCLUDES = 100


@dataclasses.dataclass(frozen=True)
class WorkerDesign(Design):
    sandboxing: bool = False

    def options(self, base: Options) -> Options:
        return dataclasses.replace(super().options(base), worker_sandboxing=self.sandboxing)


PROCESS = Design("process")
SANDBOXED = WorkerDesign("sandboxed-worker", strategy="worker", sandboxing=True)
DESIGNS = {d.name: d for d in (PROCESS, WorkerDesign("worker", strategy="worker"), SANDBOXED)}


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


def case_of(execroot: Path, count: int, startup: float) -> Case:
    batch = bundling(execroot, count, startup)
    return Case(
        "workers",
        f"a tool with {startup:g} s of start-up",
        execroot,
        lambda turn: dataclasses.replace(batch, spawns=batch.spawns[: turn.spawns]),
        count,
    )


def cases(ground: Ground) -> Iterator[Case]:
    """The same workload for `spawnfs bench`, to be run under `DESIGNS`."""
    startup = STARTUP_SECONDS * min(1, ground.scale)
    yield case_of(ground.execroot / "workers", ground.spawns(SPAWNS), startup)
