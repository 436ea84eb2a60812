"""A user's spawn file as a workload. It runs on a copy, so the real execroot is only read."""

import os
from pathlib import Path

from spawnfs import Batch, Options, load
from spawnfs.base.errors import InputError, printable
from spawnfs.bench.lab.case import Case
from spawnfs.bench.lab.input_copy import InputCopy
from spawnfs.execution.planning.plan import plan
from spawnfs.staging.layout import Place


def read(path: str, execroot: str) -> Batch:
    """The file's spawns, checked as `spawnfs run` checks them."""
    batch = load(path)
    tasks = plan(batch, execroot)
    if not tasks:
        raise InputError(f"{path} has no spawns to measure")
    for task in tasks:
        for output in task.layout.outputs.edited:
            raise InputError(
                f"{path}: spawn {task.id!r} edits {output!r} in place, so no two samples would do "
                "the same work"
            )
    return batch


def case(batch: Batch, copy: Path, base: Options) -> Case:
    moved = InputCopy(Path(base.execroot), copy).of(batch)
    title = f"{len(batch.spawns):,} spawn{'s' * (len(batch.spawns) != 1)} from a file"
    # Commands that need this option name the real execroot.
    places = [Place("", os.path.realpath(base.execroot))] if base.sandbox_at_execroot else []
    return Case(
        printable(batch.source), title, copy, lambda _: moved, None, places=places, from_user=True
    )
