"""Checking that designs agree, and where they do not, finding the likely cause."""

import hashlib
import mmap
import os
import re
import stat
from collections.abc import Collection, Iterator, Sequence

from spawnfs.base.errors import printable
from spawnfs.bench.lab.designs import LOCAL, Design
from spawnfs.bench.results.record import Difference
from spawnfs.execution.planning.dependencies import Join, Need
from spawnfs.execution.planning.plan import Task
from spawnfs.staging.removal import remove


class OutputChecker:
    """Remembers all that each spawn has made. `directories` hold the views and their inputs."""

    def __init__(self, *directories: str) -> None:
        tops = b"|".join(re.escape(os.fsencode(each)) for each in directories)
        self._path_pattern = re.compile(b"(?:%b)/[^\\0\\s]*" % tops) if tops else None
        # By spawn: each version of its outputs, as paths and digests, and the designs that gave it.
        self._made: dict[str, dict[frozenset[tuple[str, str]], dict[Design, None]]] = {}
        # By digest: the lab's own paths that such an output records.
        self._directories: dict[str, frozenset[bytes]] = {"": frozenset()}
        # By spawn whose outputs differed: the spawns whose outputs it reads.
        self._makers: dict[str, set[str]] = {}

    def check(self, design: Design, tasks: Sequence[Task]) -> None:
        for task in tasks:
            made = frozenset(e for output in _outputs(task) for e in digests(task.execroot, output))
            versions = self._made.setdefault(task.id, {})
            versions.setdefault(made, {})[design] = None
            for path, digest in made:
                if digest not in self._directories:
                    self._directories[digest] = self._named_in(f"{task.execroot}/{path}")
            if len(versions) > 1 and task.id not in self._makers:
                self._makers[task.id] = {tasks[index].id for index in _spawns_among(task.needs)}

    def differences(self) -> list[Difference]:
        return [self._difference(spawn) for spawn in self._made if spawn in self._makers]

    def _difference(self, spawn: str) -> Difference:
        versions = self._made[spawn]
        path = min(frozenset.union(*versions) - frozenset.intersection(*versions))[0]
        groups: dict[str, dict[Design, None]] = {}
        for made, designs in versions.items():
            groups.setdefault(dict(made).get(path, ""), {}).update(designs)
        first, *others = sides = [list(designs) for designs in groups.values()]
        everyone = [design for side in sides for design in side]
        unsteady = next((each for each in everyone if everyone.count(each) > 1), None)
        if unsteady:
            between = f"two runs of {unsteady.name}"
        else:
            between = f"{first[0].name} and {others[0][0].name}"
        if not self._makers[spawn].isdisjoint(self._makers):
            cause = "it reads an output that differs"
        elif len({self._directories[digest] for digest in groups}) > 1:
            cause = "it records the path of its directory or of an input, which differs"
        elif unsteady:
            cause = "it records the time, or something else that is new in each run"
        else:
            cause = _cause_by_designs(sides)
        return Difference(printable(spawn), printable(path), between, cause)

    def _named_in(self, path: str) -> frozenset[bytes]:
        """The lab's own paths that an output records."""
        if self._path_pattern and os.path.islink(path):
            return frozenset(self._path_pattern.findall(os.readlink(os.fsencode(path))))
        if not (self._path_pattern and os.path.isfile(path) and os.path.getsize(path)):
            return frozenset()
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            return frozenset(self._path_pattern.findall(data))


def _cause_by_designs(sides: Sequence[Sequence[Design]]) -> str:
    if all(len({design.shows_links for design in side}) == 1 for side in sides) and any(
        side[0].shows_links for side in sides
    ):
        return "it tells a link from a file, and a forest's inputs are links"
    if any([design.name for design in side] == [LOCAL] for side in sides):
        return "it records what a sandbox changes, such as undeclared files or the mode of an input"
    return "it records how its inputs are staged, such as their mode, times or link count"


def _spawns_among(needs: Collection[Need]) -> Iterator[int]:
    pending, seen = list(needs), set(needs)
    while pending:
        need = pending.pop()
        if isinstance(need, Join):
            pending += need.needs - seen
            seen |= need.needs
        else:
            yield need


def clear(tasks: Sequence[Task]) -> None:
    for task in tasks:
        for output in _outputs(task):
            remove(f"{task.execroot}/{output}")


def _outputs(task: Task) -> list[str]:
    made = [p for p in task.spawn.optional_outputs if os.path.lexists(f"{task.execroot}/{p}")]
    return [*task.spawn.outputs, *task.spawn.output_dirs, *made]


def digests(execroot: str, path: str) -> Iterator[tuple[str, str]]:
    pending = [path]
    while pending:
        path = pending.pop()
        place = f"{execroot}/{path}"
        mode = os.lstat(place).st_mode
        if stat.S_ISDIR(mode):
            pending += [f"{path}/{name}" for name in os.listdir(place)]
            yield path, "directory"
        elif stat.S_ISLNK(mode):
            yield path, f"link to {os.readlink(place)}"
        elif stat.S_ISREG(mode):
            with open(place, "rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            yield path, digest + " executable" * bool(mode & stat.S_IXUSR)
