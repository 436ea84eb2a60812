"""What a workload gives the lab, and the ground that it builds on."""

import functools
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from spawnfs.bench import interrupts
from spawnfs.execution.planning.plan import Task, plan
from spawnfs.execution.spawns.spawn import Batch
from spawnfs.staging.layout import Place


@dataclass(frozen=True)
class Turn:
    """Which batch is wanted. In one round, every design gets the same spawns."""

    round: int
    spawns: int
    cache: str
    """A directory of the design's own that lasts between spawns, if the case `keeps_cache`."""


@dataclass(frozen=True)
class Case:
    """A workload with its files in place. Spawns with one id must give the same outputs."""

    name: str
    title: str
    execroot: Path
    batch: Callable[[Turn], Batch]
    spawns: int | None
    """In one sample. None if the batch is a whole that cannot be cut short."""
    jobs: int = 1
    inputs: int | None = None
    fraction_read: float | None = None
    repeats_cold: bool = False
    keeps_cache: bool = False
    peers: Sequence[str] = ()
    tree: str = ""
    """For peers: the directory that holds just the input set. Commands look for it in $INPUTS."""
    options: Mapping[str, Any] = field(default_factory=dict)
    whole_command: bool = False
    """Whether a sample is all of `spawnfs run FILE`."""
    places: Sequence[Place] = ()
    """Where commands must see their views, if that is not at the execroot."""
    foreign: bool = False
    """Whether the commands are a user's, which may record their directory or leave files."""

    def plan(self, batch: Batch) -> list[Task]:
        tasks = plan(batch, self.execroot)
        for task in tasks:
            task.layout.places = self.places
        return tasks


def with_read_only(
    cases: Callable[["Ground"], Iterator[Case]], directory: str
) -> Callable[["Ground"], Iterator[Case]]:
    """The same workload, with `directory` among each spawn's `read_only_dirs`."""

    def batch(case: Case, turn: Turn) -> Batch:
        plain = case.batch(turn)
        return replace(plain, spawns=[replace(s, read_only_dirs=[directory]) for s in plain.spawns])

    return lambda ground: (
        replace(
            case, name=f"{case.name}-ro", title=f"{case.title}, with read_only_dirs",
            batch=functools.partial(batch, case), peers=(), repeats_cold=False,
        )
        for case in cases(ground)
    )  # fmt: skip


class Ground:
    """One execroot for all built-in workloads, so that they can share their files."""

    def __init__(self, execroot: Path, scale: float) -> None:
        self.execroot = execroot
        self.scale = scale
        self._trees: dict[str, list[str]] = {}
        execroot.mkdir()

    def scaled(self, count: int, least: int = 1) -> int:
        return max(least, round(count * self.scale))

    def spawns(self, count: int) -> int:
        """How many spawns a sample has, if it has `count` at full scale."""
        return min(count, self.scaled(count * 4, least=2))

    def files(self, tree: str, count: int, typical_bytes: int = 600) -> list[str]:
        """The first `count` files of a synthetic tree, which grows as needed.

        Like system headers, they lie ten to a directory, and a few are much larger than the rest.
        """
        paths = self._trees.setdefault(tree, [])
        chance = random.Random(f"{tree}{len(paths)}")
        for number in range(len(paths), count):
            directory = f"{tree}/d{number // 1000}/d{number // 100 % 10}/d{number // 10 % 10}"
            if number % 10 == 0:
                interrupts.current().check()
                (self.execroot / directory).mkdir(parents=True)
            paths.append(f"{directory}/f{number}.h")
            size = typical_bytes * min(chance.lognormvariate(0, 1.3), 100)
            with open(f"{self.execroot}/{paths[-1]}", "wb") as file:
                file.write(b"%15d\n" % number * (1 + int(size) // 16))
        return paths[:count]

    def write(self, path: str, text: str) -> str:
        """Makes a file, unless it is there already: rewriting it would make caches stale."""
        place = self.execroot / path
        if not place.exists():
            place.parent.mkdir(parents=True, exist_ok=True)
            place.write_text(text)
        return path

    def link(self, path: str, target: str | Path) -> str:
        """Puts a host path at its view path, which lets `local` run in the execroot itself."""
        place = self.execroot / path
        if not place.is_symlink():
            place.parent.mkdir(parents=True, exist_ok=True)
            place.symlink_to(target)
        return path
