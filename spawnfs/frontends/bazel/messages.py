"""What `spawnfs bazel` and the host process say to each other."""

from spawnfs.execution.host_process.messages import HostMessage


class BuildRequest(HostMessage):
    """The replies are any number of Query, and then Begin or a refusal."""

    pid: int
    directory: bytes
    words: list[bytes]
    home: bytes
    """The user's home directory."""
    rc_files: bytes
    """$BAZELRC."""


class Query(HostMessage):
    """The client is to run Bazel with these words, in its own surroundings, and Answer."""

    words: list[bytes]


class Answer(HostMessage):
    code: int
    out: bytes
    err: bytes


class Begin(HostMessage):
    words: list[bytes]
    notes: list[bytes]
    """For the user."""
