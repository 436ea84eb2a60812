"""What a build tool supplies, for its builds to be checked."""

import abc
import fnmatch
import re
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass

from spawnfs.base.paths import is_within
from spawnfs.checking.graph import BuildGraph, Step
from spawnfs.checking.verdict import Finding, Location
from spawnfs.execution.tracing.accesses import Accesses


class Globs:
    """A path matches if it ends in a match. `*` also matches `/`."""

    def __init__(self, patterns: Iterable[str]) -> None:
        whole = (each if each[:1] == "/" else f"*/{each}" for each in patterns)
        self._match = re.compile("|".join(map(fnmatch.translate, whole)) or "(?!)").match

    def __contains__(self, path: str) -> bool:
        return bool(self._match(path))


@dataclass(eq=False)
class Project(abc.ABC):
    """A build directory and its sources, once a build has ended."""

    graph: BuildGraph
    directory: str
    """Where commands start."""
    roots: Sequence[str]
    """The directories whose files count. None lies in another."""
    is_in_source: bool
    env: Mapping[str, str]
    ignored: Globs
    source_dir: str = ""
    """The top of the repository, or of the sources if they are in none."""
    toolchain: Collection[str] = ()
    """The programs and directories that the build was configured to compile with."""
    private: Sequence[str] = ()
    """The --sandbox_tmpfs_path directories."""
    included: Set[str] = frozenset()
    """Files that the build tool reads along with its own, so that their text may be in commands."""
    shows_all_steps: bool = True
    """False if the graph has only what this build's goals led to."""

    def __post_init__(self) -> None:
        self._prefixes = tuple(f"{root}/" for root in self.roots)

    def covers(self, path: str) -> bool:
        return path.startswith(self._prefixes) or path in self.roots

    def may_be_a_source(self, path: str) -> bool:
        """False inside a build directory that is apart from the sources."""
        return self.is_in_source or not is_within(path, self.directory)

    def must_declare_outputs(self, step: Step) -> bool:
        """Whether the step has a way to name a file that it leaves."""
        return True

    def own_findings(self, runs: Mapping[Step, Accesses], failed: Set[Step]) -> Iterable[Finding]:
        """Faults that only this tool's builds can have. No I/O."""
        return ()

    def script(self, step: Step) -> str | None:
        """The shell command that replays the step, if it can be replayed."""
        return step.command

    def is_private(self, path: str) -> bool:
        """Whether --sandbox_tmpfs_path gives each command a file of its own at this path."""
        tops = [top for top in self.private if is_within(path, top)]
        return any(self.covers(top) or not self.covers(path) for top in tops)

    @abc.abstractmethod
    def is_bookkeeping(self, path: str) -> bool:
        """Whether the build tool or its generator keeps the file for itself. No I/O."""

    @abc.abstractmethod
    def is_opaque(self, step: Step, accesses: Accesses) -> bool:
        """Whether no user could declare what the step uses, as with an ExternalProject. No I/O."""

    @abc.abstractmethod
    def configures(self, step: Step) -> bool:
        """Whether it writes the build files."""

    @abc.abstractmethod
    def lists_all_headers(self, step: Step) -> bool:
        """Whether it is one compile of C or C++, with a depfile that leaves no header out."""

    @abc.abstractmethod
    def in_depfile(self, step: Step) -> Set[str]:
        """Each file that the step's depfile names, even in a spelling that the tool ignores."""

    @abc.abstractmethod
    def configured_ns(self) -> int:
        """When the build files were written."""

    @abc.abstractmethod
    def last_run(self, step: Step) -> str | None:
        """An id for the step's last run that succeeded, with or without spawnfs."""

    @abc.abstractmethod
    def names_of_last_run(self, step: Step) -> list[str]:
        """All that `last_run` may give until the step runs again."""

    @abc.abstractmethod
    def seconds(self, step: Step) -> float:
        """How long the step's last run took."""

    @abc.abstractmethod
    def given_files(self, step: Step) -> dict[str, bytes]:
        """What the build tool writes for the step beforehand, such as a response file."""

    @abc.abstractmethod
    def locate(self, step: Step, path: str = "") -> Location:
        """Where a person edits the step. `path` is a finding's, for a step with several places."""

    def cause(self, finding: Finding, step: Step) -> Location:
        """What findings share if one edit mends them all, such as a rule that many steps use."""
        return self.locate(step)

    @abc.abstractmethod
    def advise(self, finding: Finding, step: Step, accesses: Accesses) -> str:
        """What to do, with `{it}` for the file or files."""
