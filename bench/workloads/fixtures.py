"""The files that the built-in workloads read, and the usual way to make a case of them."""

import random
from dataclasses import replace
from pathlib import Path

from spawnfs import Batch, Spawn
from spawnfs.bench import interrupts
from spawnfs.bench.lab.case import BatchRequest, Case
from spawnfs.execution.spawns.spawn import Inputs


def numbered(spawn: Spawn, name: object, suffix: str = "") -> Spawn:
    """`spawn` with an id, and an output of its own as its last argument."""
    output = f"out/{name}{suffix}"
    return replace(spawn, id=str(name), argv=[*spawn.argv, output], outputs=[output])


def repeated(spawn: Spawn, request: BatchRequest, shared: Inputs, suffix: str = "") -> Batch:
    """Copies of `spawn`, which all have `shared` as an input set."""
    spawn = replace(spawn, input_sets=["shared"])
    return Batch([numbered(spawn, n, suffix) for n in range(request.spawns)], {"shared": shared})


class Fixtures:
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

    def case(self, name: str, title: str, spawn: Spawn, shared: Inputs, spawns: int) -> Case:
        """One that repeats `spawn`, `spawns` times in a sample at full scale."""
        return Case(
            name, title, self.execroot, lambda request: repeated(spawn, request, shared),
            self.spawns(spawns), inputs=len(shared),
        )  # fmt: skip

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
