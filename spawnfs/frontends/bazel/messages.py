"""What `spawnfs bazel` and the host process say to each other."""

from collections.abc import Sequence

from spawnfs.checking.verdict import Verdict
from spawnfs.execution.host_process.messages import HostMessage


class BuildRequest(HostMessage):
    """The replies are a Run for each of Bazel's commands, and then a Conclusion or a refusal."""

    words: list[str]
    directory: str
    columns: int
    """Of the terminal, or 0 if errors do not go to one."""
    wants_a_verdict: bool = False
    finds_unused: bool = False
    ignored: Sequence[str] = ()
    unwatched: Sequence[str] = ()


class Run(HostMessage):
    """The client is to run Bazel with these words, in its own surroundings, and say Ended."""

    words: list[str]
    output: str = ""
    """A file for its standard output. Its errors are then held back, unless it takes long."""
    notes: Sequence[str] = ()
    """For the user, beforehand."""
    shows_held: bool = False
    """Whether the user is first to see what the last command's errors held."""


class Ended(HostMessage):
    code: int


class Conclusion(HostMessage):
    code: int
    verdict: Verdict | None
    """None if the build was interrupted, or never began."""
    notes: Sequence[str] = ()
    script: Sequence[str] = ()
    """For `bazel run`, the command that starts the program."""
    shows_held: bool = False
