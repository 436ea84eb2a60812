"""Finding the outputs that a command made, and moving each one whole or not at all."""

import contextlib
import errno
import os
import stat
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from spawnfs.staging.area import Area
from spawnfs.staging.disk import opened_up
from spawnfs.staging.files import copy_input, copy_output
from spawnfs.staging.journal import rename
from spawnfs.vfs import limits
from spawnfs.vfs.errors import SpawnfsError, describe, quote
from spawnfs.vfs.paths import ancestors, is_within


@dataclass
class Collected:
    directory: str
    """Where the outputs are, ready to land."""
    outputs: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """What the command got wrong: outputs that are missing, or that cannot last."""


def not_created(output: str) -> str:
    return f"output {output!r} was not created"


class _RefusedError(Exception):
    pass


@dataclass
class Collector:
    source: str
    """The directory that holds what the command wrote."""
    roots: Sequence[str] = ()
    """Each absolute path under which the command saw its view."""
    doomed: Sequence[str] = ()
    """Directories that go with the sandbox."""
    is_staged_link: Callable[[str], bool] = lambda _: False
    """Whether a link with this target is the stager's stand-in for a file."""
    is_source: Callable[[os.stat_result], bool] | None = None
    """If inputs are hard links: whether a file is one."""

    def collect(self, outputs: Sequence[str], output_dirs: Sequence[str]) -> Collected:
        result = Collected(self.source)
        for output in (*outputs, *output_dirs):
            try:
                status = self._find(output, output in output_dirs)
                self._settle(output, status)
            except _RefusedError as refusal:
                result.problems.append(str(refusal))
            except OSError as error:
                raise SpawnfsError(f"cannot collect output {output!r}: {describe(error)}") from None
            else:
                result.outputs.append(output)
        return result

    def _find(self, output: str, must_be_directory: bool) -> os.stat_result:
        try:
            for above in ("", *ancestors(output)):
                path = f"{self.source}/{above}".rstrip("/")
                mode = os.lstat(path).st_mode
                if not stat.S_ISDIR(mode):
                    raise _RefusedError(f"output {output!r}: {above!r} is no longer a directory")
                if mode & 0o700 != 0o700:
                    os.chmod(path, mode | 0o700)
            status = os.lstat(f"{self.source}/{output}")
        except FileNotFoundError:
            raise _RefusedError(not_created(output)) from None
        if must_be_directory and not stat.S_ISDIR(status.st_mode):
            raise _RefusedError(f"output {output!r} is not a directory")
        return status

    def _settle(self, output: str, status: os.stat_result) -> None:
        """Mends all in the output that depends on the sandbox, or on the stager."""
        path = f"{self.source}/{output}"
        if stat.S_ISLNK(status.st_mode):
            self._settle_link(output, path)
        elif stat.S_ISDIR(status.st_mode):
            if output.count("/") > limits.OUTPUT_DEPTH:
                raise _RefusedError(
                    f"output {quote(output)} is over {limits.OUTPUT_DEPTH} levels deep"
                )
            with opened_up(path, status):
                _drop_overlay_marks(path)
                with os.scandir(path) as listing:
                    entries = list(listing)
                for entry in entries:
                    if self.is_source or not entry.is_file(follow_symlinks=False):
                        self._settle(f"{output}/{entry.name}", entry.stat(follow_symlinks=False))
        elif not stat.S_ISREG(status.st_mode):
            raise _RefusedError(f"output {output!r} is not a file, a directory or a link")
        elif self.is_source and status.st_nlink > 1 and self.is_source(status):
            self._replace(path, lambda new: copy_output(path, new))

    def _settle_link(self, output: str, path: str) -> None:
        target = os.readlink(path)
        if not target.startswith("/"):
            return
        if self.is_staged_link(target):
            self._replace(path, lambda new: copy_input(target, new))
            return
        tidy = os.path.normpath(target)
        for root in self.roots:
            if is_within(tidy, root):
                lasting = os.path.relpath(tidy, os.path.dirname(f"{root}/{output}"))
                self._replace(path, lambda new, lasting=lasting: os.symlink(lasting, new))  # type: ignore[misc]
                return
        if any(is_within(tidy, directory) for directory in self.doomed):
            raise _RefusedError(f"output {output!r} links to {target}, which goes with the sandbox")

    @staticmethod
    def _replace(path: str, make: Callable[[str], None]) -> None:
        new = f"{os.path.dirname(path)}/.{os.urandom(8).hex()}"
        make(new)
        os.replace(new, path)


def move(area: Area, source: str, destination: str) -> None:
    """Copies instead across filesystems, and from a sandbox that is to be kept as it is."""
    if not area.keep:
        try:
            install(area, source, destination)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
        else:
            return
    partial = area.journal.temporary_beside(destination)
    try:
        _copy_tree(source, partial)
        install(area, partial, destination)
    finally:
        area.journal.drop_temporary(partial)


def install(area: Area, source: str, destination: str) -> None:
    """Renames `source` over whatever is at `destination`, which stays if that fails."""
    try:
        rename(source, destination)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.EISDIR, errno.ENOTDIR):
            raise
        held = area.journal.set_aside(destination)
        try:
            rename(source, destination)
        except OSError:
            area.journal.put_back(held)
            raise
        area.journal.drop(held)


def _drop_overlay_marks(directory: str) -> None:
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            for name in os.listxattr(directory):
                if name.startswith("user.overlay."):
                    os.removexattr(directory, name)


def _copy_tree(source: str, destination: str) -> None:
    status = os.lstat(source)
    if stat.S_ISLNK(status.st_mode):
        os.symlink(os.readlink(source), destination)
    elif stat.S_ISDIR(status.st_mode):
        os.mkdir(destination, 0o700)
        with opened_up(source, status):
            for name in os.listdir(source):
                _copy_tree(f"{source}/{name}", f"{destination}/{name}")
        os.chmod(destination, stat.S_IMODE(status.st_mode))
        os.utime(destination, ns=(status.st_atime_ns, status.st_mtime_ns))
    else:
        copy_output(source, destination)
