"""What an output replaces in the execroot, and when. Every strategy lands its outputs here.

spawnfs removes, overwrites or re-modes only what it made. All else gives way only to the output
of a command that succeeded, and is kept. docs/running.md has the cases as a table.
"""

import contextlib
import errno
import os
import stat
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

from spawnfs.base.errors import SpawnfsError, describe
from spawnfs.base.paths import is_within
from spawnfs.staging import disk
from spawnfs.staging.disk import holds_no_file, is_directory, is_link_free, status_of
from spawnfs.staging.layout import Layout
from spawnfs.staging.outputs.collect import Collected
from spawnfs.staging.outputs.parents import destination_of
from spawnfs.staging.outputs.privacy import narrow, narrow_to
from spawnfs.staging.outputs.state import DiskFullError, LandingState
from spawnfs.staging.removal import remove
from spawnfs.vfs.freshness import Stamp, is_intact, stamp


@contextlib.contextmanager
def _naming(output: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = "something is mounted there" if error.errno == errno.EBUSY else describe(error)
        raise SpawnfsError(f"cannot replace output {output!r}: {cause}") from None


class _Move(NamedTuple):
    new: str
    old: str
    """Where what it replaces is now, if anything is there."""
    path: str


class Landing:
    """One spawn's outputs. Make it before staging: it refuses early what could never land."""

    def __init__(self, state: LandingState, execroot: str, layout: Layout) -> None:
        self._state = state
        self._execroot = execroot
        self._layout = layout
        self._began = time.monotonic()
        self._originals: dict[str, dict[str, Stamp]] = {}
        self._narrowed: set[str] = set()
        self.replaced: dict[str, tuple[str, str]] = {}
        """For each output that replaced the user's files: the folder that has them, and where."""
        for output in layout.outputs.all:
            with _naming(output):
                destination = self._destination(output)
                if output in layout.outputs.edited:
                    self._originals[output] = _stamps(destination)

    def _destination(self, output: str) -> str:
        path = destination_of(self._execroot, output)
        for own in self._state.off_limits:
            if is_within(own, path) or is_within(path, own):
                raise SpawnfsError(f"output {output!r} overlaps spawnfs's own directory, {own}")
        if is_directory(path) and (point := disk.mount_within(path)):
            raise SpawnfsError(f"cannot replace output {output!r}: something is mounted at {point}")
        return path

    def outputs_among(self, collected: Collected) -> Collected:
        """What the command made, given what was collected from its view."""
        return collected

    def land(self, collected: Collected, *, succeeded: bool) -> list[str]:
        """Returns the outputs that landed. If any is refused, none does."""
        self._require_room([collected.directory], collected, succeeded)
        moves = {}
        with contextlib.ExitStack() as parents:
            for output in collected.outputs:
                with _naming(output):
                    new, path = f"{collected.directory}/{output}", self._destination(output)
                    made_for_it = _missing_parents(new, path)
                    parents.enter_context(self._parents_of(output, os.path.dirname(path)))
                    for in_view, parent in made_for_it:
                        narrow(parent, os.lstat(in_view).st_mode)
                    if self._replaces(output, new, path, path, succeeded):
                        moves[output] = _Move(new, path, path)
            self._make_way(moves)
            for output, (new, _, path) in moves.items():
                with _naming(output):
                    self._state.move(new, path)
                self._record(output, path)
        return list(moves)

    def _make_way(self, moves: dict[str, _Move]) -> None:
        """Keeps the user's files, and their privacy. If any cannot be kept, none is."""
        try:
            for output, move in moves.items():
                # An edit in place is the command's own doing, as it would be with no sandbox.
                if output not in self._originals and status_of(move.old):
                    with _naming(output):
                        self._make_way_for(output, move)
        except BaseException:
            while self.replaced:
                self._state.replaced.take_back(self.replaced.popitem()[1][1])
            raise

    def _make_way_for(self, output: str, move: _Move) -> None:
        ledger, replaced = self._state.ledger, self._state.replaced
        if ledger.is_untouched_file(move.path, move.old):
            return
        foreign = list(ledger.foreign(move.path, move.old))
        if any(each.is_leaf for each in foreign):
            name = os.path.join(os.path.basename(self._execroot), output)
            try:
                self.replaced[output] = replaced.keep(name, move.old, foreign)
            except (OSError, SpawnfsError) as error:
                raise SpawnfsError(
                    f"output {output!r} would replace files that spawnfs did not make, and they "
                    f"cannot be kept in {replaced.path}: {describe(error)}. Move them away first"
                ) from None
        has_users_modes = foreign or not ledger.has_own_modes(move.path, move.old)
        if has_users_modes and narrow_to(move.old, move.new):
            self._narrowed.add(output)

    def _record(self, output: str, path: str) -> None:
        if output not in self._originals:  # What was edited in place is still the user's.
            self._state.ledger.record(path, has_own_modes=output not in self._narrowed)

    def withdraw(self, output: str) -> None:
        """An optional output was not made. A reader would take an earlier run's for new."""
        with _naming(output):
            path = self._destination(output)
            if status_of(path) and self._state.ledger.made(path):
                self._state.journal.drop(self._state.journal.set_aside(path))

    def _require_room(self, places: Iterable[str], collected: Collected, succeeded: bool) -> None:
        """Asks even with nothing to land, since the spawns that run beside this one must know."""
        try:
            self._state.require_room(places, self._began, suspected=not succeeded)
        except DiskFullError:
            if collected.outputs:
                raise

    @contextlib.contextmanager
    def _parents_of(self, output: str, directory: str) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(self._state.parents.to(directory, self._execroot))
            except SpawnfsError as error:
                raise SpawnfsError(f"output {output!r}: {error}") from None
            yield

    def _replaces(self, output: str, new: str, old: str, path: str, succeeded: bool) -> bool:
        """Whether `new` belongs at `path`, in place of `old`, which need not exist."""
        status = os.lstat(new)
        is_tree = stat.S_ISDIR(status.st_mode)
        if not succeeded:
            # Its directories, and copies of its inputs, were there before it started.
            is_copy = output in self._originals or self._layout.inputs.seed_at(output) is not None
            if is_copy or holds_no_file(new):
                return False
            if not is_tree and not status.st_size and status_of(old):
                return False
        if output in self._originals and not _are_intact(self._originals[output], _stamps(path)):
            raise SpawnfsError(f"input {output!r} was changed while the command edited its copy")
        if succeeded and (is_tree or not is_directory(old)):
            return True
        is_free = not status_of(old) or self._state.ledger.made(path, old)
        if succeeded and not is_free:
            raise SpawnfsError(
                f"output {output!r} is not a directory, and would replace one that holds files "
                "which spawnfs did not make; remove that first, or name another output"
            )
        return is_free


class InPlaceLanding(Landing):
    """For a command that writes straight into the execroot, within a `with` block.

    Its outputs must start absent, so the earlier ones are set aside. Each comes back at the end of
    the block unless `land` has accepted what the command made in its place.
    """

    def __enter__(self) -> Self:
        self._paths: dict[str, str] = {}
        self._held: dict[str, str] = {}
        with contextlib.ExitStack() as stack:
            for output in self._layout.outputs.all:
                with _naming(output):
                    path = destination_of(self._execroot, output)
                    stack.enter_context(self._parents_of(output, os.path.dirname(path)))
                    if status_of(path):
                        self._held[output] = self._state.journal.set_aside(path)
                    self._paths[output] = path
                    stack.callback(self._revert, output)
                    if output in self._layout.outputs.trees:
                        os.mkdir(path)
            for directory in self._layout.outputs.directories:
                path = os.path.dirname(destination_of(self._execroot, f"{directory}/."))
                if any(is_within(directory, output) for output in self._layout.outputs.trees):
                    os.makedirs(path, exist_ok=True)
                else:
                    stack.enter_context(self._parents_of(directory, path))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def outputs_among(self, collected: Collected) -> Collected:
        collected = Collected(self._execroot)
        for output, path in self._paths.items():
            present = os.path.isdir if output in self._layout.outputs.trees else os.path.lexists
            if is_link_free(os.path.dirname(path)) and present(path):
                collected.outputs.append(output)
            else:
                collected.missing.append(output)
        return collected

    def land(self, collected: Collected, *, succeeded: bool) -> list[str]:
        parents = {os.path.dirname(self._paths[output]) for output in collected.outputs}
        self._require_room(parents, collected, succeeded)
        accepted = {}
        for output in collected.outputs:
            with _naming(output):
                move = _Move(self._paths[output], self._held.get(output, ""), self._paths[output])
                if self._replaces(output, *move, succeeded):
                    accepted[output] = move
        self._make_way(accepted)
        for output in accepted:
            self._record(output, self._paths.pop(output))
            if output in self._held:
                with _naming(output):
                    self._state.journal.drop(self._held[output])
        return list(accepted)

    def withdraw(self, output: str) -> None:
        with _naming(output):
            held = self._held.get(output)
            if held and self._state.ledger.made(self._paths[output], held):
                self._state.journal.drop(self._held.pop(output))

    def _revert(self, output: str) -> None:
        if output in self._paths:
            with _naming(output):
                if is_link_free(os.path.dirname(self._paths[output])):
                    remove(self._paths[output])
                if output in self._held:
                    self._state.journal.put_back(self._held[output])


def _missing_parents(new: str, path: str) -> list[tuple[str, str]]:
    """The directories that `path` lacks, each paired with its like above `new`, in the view."""
    found = []
    while not status_of(path := os.path.dirname(path)):
        found.append((new := os.path.dirname(new), path))
    return found


def _stamps(top: str) -> dict[str, Stamp]:
    """Of each file and link at or below `top`. If `top` is itself a link, it is followed."""
    found = {}
    for path, status in disk.below(os.path.realpath(top)):
        if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            found[path] = stamp(status)
        elif not stat.S_ISDIR(status.st_mode):
            raise OSError(errno.EINVAL, "a copy cannot keep a socket, a pipe or a device", path)
    return found


def _are_intact(before: dict[str, Stamp], after: dict[str, Stamp]) -> bool:
    same_names = before.keys() == after.keys()
    return same_names and all(is_intact(each, after[path]) for path, each in before.items())
