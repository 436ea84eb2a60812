"""What a runner and its handler say to each other. `command` spells these out without msgspec."""

from spawnfs.execution.host_process.messages import HostMessage


class RunAction(HostMessage):
    """A runner's directory and arguments. The reply is Done, or a refusal."""

    directory: bytes
    arguments: list[bytes]


class Done(HostMessage):
    pass
