"""What a workload gives the lab."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from spawnfs import Batch
from spawnfs.bench.results import durations
from spawnfs.bench.results.record import Delays
from spawnfs.execution.planning.plan import Task, plan
from spawnfs.staging.layout import Exposure, Place


@dataclass(frozen=True)
class BatchRequest:
    """Which batch is wanted. In one round, every design gets the same spawns."""

    round: int = 0
    spawns: int = 1
    cache: str = ""
    """A directory of the design's own that lasts between spawns, if the case `keeps_cache`."""


@dataclass(frozen=True)
class Case:
    """A workload with its files in place. Spawns with one id must give the same outputs."""

    name: str
    title: str
    execroot: Path
    batch: Callable[[BatchRequest], Batch]
    spawns: int | None
    """In one sample. None if the batch is a whole that cannot be cut short."""
    jobs: int = 1
    inputs: int | None = None
    fraction_read: float | None = None
    repeats_cold: bool = False
    """Whether a design gives several cold samples, each in a new home."""
    cold_spawns: int = 1
    """In a cold sample."""
    reads_differ: bool = False
    """Whether each spawn of a batch reads other files, so that only a whole one warms a design."""
    keeps_cache: bool = False
    peers: Sequence[str] = ()
    tree: str = ""
    """For peers: the directory that holds just the input set. Commands look for it in $INPUTS."""
    options: Mapping[str, Any] = field(default_factory=dict)
    whole_command: bool = False
    """Whether a sample is all of `spawnfs run FILE`."""
    places: Sequence[Place] = ()
    """Where commands must see their views, if that is not at the execroot."""
    from_user: bool = False
    """Whether the commands are a user's, which may record their directory or leave files."""
    delays: Delays = field(default_factory=Delays)

    @property
    def subject(self) -> str:
        return ", ".join([self.name, *durations.described(self.delays)])

    def plan(self, batch: Batch) -> list[Task]:
        tasks = plan(batch, self.execroot)
        for task in tasks:
            task.layout.exposure = Exposure(places=self.places)
        return tasks
