"""Checking that designs agree: a fast wrong answer is not worth timing."""

import hashlib
import os
import stat
from collections.abc import Iterator, Sequence

from spawnfs.base.errors import SpawnfsError
from spawnfs.execution.plan import Task
from spawnfs.staging.removal import remove


class OutputsDifferError(SpawnfsError):
    pass


class Referee:
    """Remembers what each spawn first produced, and under which design."""

    def __init__(self, workload: str) -> None:
        self._workload = workload
        self._first: dict[str, tuple[str, dict[str, str]]] = {}

    def check(self, design: str, tasks: Sequence[Task]) -> None:
        for task in tasks:
            made = dict(
                entry for output in _outputs(task) for entry in digests(task.execroot, output)
            )
            other, expected = self._first.setdefault(task.id, (design, made))
            if made != expected:
                path = min(path for path, _ in made.items() ^ expected.items())
                between = f"two runs of {design}" if other == design else f"{other} and {design}"
                raise OutputsDifferError(
                    f"{self._workload}: refusing to compare, since the output {path!r} of spawn "
                    f"{task.id!r} differs between {between}"
                )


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
