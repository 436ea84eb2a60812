"""Finding the outputs that a command made, and freeing them of all that is the sandbox's."""

import os
import stat
import sys
from collections.abc import Callable, Sequence

from msgspec import Struct, field

from spawnfs.base import limits
from spawnfs.base.errors import SpawnfsError, describe, quote
from spawnfs.base.paths import ancestors, is_within
from spawnfs.staging.disk import opened_up
from spawnfs.staging.files import copy_input, copy_output
from spawnfs.staging.outputs.dropped import Dropped

_OVERLAY_MARK = "user.overlay."


class Collected(Struct):
    directory: str
    """Where the outputs are, ready to land."""
    outputs: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    """Why each of the other outputs cannot last."""
    dropped: Dropped = field(default_factory=Dropped)

    @property
    def problems(self) -> list[str]:
        return [*(f"output {each!r} was not created" for each in self.missing), *self.refusals]


class _RefusedError(Exception):
    pass


class Collector(Struct):
    source: str
    """The directory that holds what the command wrote."""
    roots: Sequence[str] = ()
    """Each absolute path under which the command saw its view."""
    doomed: Sequence[str] = ()
    """Directories that go with the sandbox."""
    is_staged_link: Callable[[str], bool] = lambda _: False
    """Whether a link with this target is the stager's stand-in for a file."""
    link_prefix: str = ""
    """As in `Layout`."""
    is_upper: bool = False
    """Whether `source` was an overlay's upper layer, in which it leaves marks of its own."""
    is_source: Callable[[os.stat_result], bool] | None = None
    """If inputs are hard links: whether a file is one."""

    def collect(self, outputs: Sequence[str], output_dirs: Sequence[str]) -> Collected:
        result = Collected(self.source)
        for output in (*outputs, *output_dirs):
            try:
                status = self._find(output, output in output_dirs)
                if status is None:
                    result.missing.append(output)
                    continue
                self._settle(output, status)
            except _RefusedError as refusal:
                result.refusals.append(str(refusal))
            except OSError as error:
                raise SpawnfsError(f"cannot collect output {output!r}: {describe(error)}") from None
            else:
                result.outputs.append(output)
        return result

    def _find(self, output: str, must_be_directory: bool) -> os.stat_result | None:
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
            return None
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
                self._unmark(path)
                with os.scandir(path) as listing:
                    entries = list(listing)
                for entry in entries:
                    if self.is_source or not entry.is_file(follow_symlinks=False):
                        self._settle(f"{output}/{entry.name}", entry.stat(follow_symlinks=False))
                    else:
                        self._unmark(entry.path)
        elif not stat.S_ISREG(status.st_mode):
            raise _RefusedError(f"output {output!r} is not a file, a directory or a link")
        elif self.is_source and status.st_nlink > 1 and self.is_source(status):
            self._replace(path, lambda new: copy_output(path, new, attributes=False))
        else:
            self._unmark(path)

    def _unmark(self, path: str) -> None:
        if sys.platform == "linux" and self.is_upper:
            marks = [name for name in os.listxattr(path) if name.startswith(_OVERLAY_MARK)]
            if marks:
                with opened_up(path, os.lstat(path)):
                    _drop_marks(path, marks)

    def _settle_link(self, output: str, path: str) -> None:
        target = os.readlink(path)
        if not target.startswith("/"):
            return
        if self.is_staged_link(target):
            self._replace(path, lambda new: copy_input(target.removeprefix(self.link_prefix), new))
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


def _drop_marks(path: str, marks: list[str]) -> None:
    """A command's own attribute `user.overlay.x` is stored as `user.overlay.overlay.x`."""
    if sys.platform == "linux":
        escaped = f"{_OVERLAY_MARK}overlay."
        own = {name: os.getxattr(path, name) for name in marks if name.startswith(escaped)}
        for name in marks:
            os.removexattr(path, name)
        for name, value in own.items():
            os.setxattr(path, _OVERLAY_MARK + name.removeprefix(escaped), value)
