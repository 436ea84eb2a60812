"""Whether a user's commands read through their views at all. Absolute paths lead past them."""

import dataclasses
from pathlib import Path

from spawnfs.base.errors import InputError, UnavailableError
from spawnfs.bench import interrupts, progress
from spawnfs.bench.lab import outputs
from spawnfs.bench.lab.case import Case, Turn
from spawnfs.bench.lab.designs import Design
from spawnfs.bench.lab.runner import rig
from spawnfs.execution.executor import Executor
from spawnfs.execution.spawns.options import Options


def unread(case: Case, base: Options, scratch: Path) -> float | None:
    """The share of spawns that use no input in one untimed run. None if this host cannot audit."""
    tasks = case.plan(case.batch(Turn(0, 1, "")))
    outputs.clear(tasks)
    try:
        with (
            rig(Design("audit"), case, dataclasses.replace(base, audit=True), scratch) as fresh,
            Executor(fresh.options, lambda _: None) as executor,
        ):
            attempts = executor.run(tasks, interrupts.current(), progress.counter(len(tasks)))
    except (UnavailableError, InputError):
        return None
    finally:
        outputs.clear(tasks)
    idle = [not each.result.audit.used for each in attempts if each.result.audit]
    return round(sum(idle) / len(idle), 3) if idle else None
