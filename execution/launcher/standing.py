"""What a launcher keeps from one command to the next."""

from typing import NamedTuple


class Standing(NamedTuple):
    """The namespaces that a launcher keeps. Commands with equal ones can share a launcher."""

    bubblewrap: tuple[str, ...] = ()
    """Empty for no sandbox, but just the means to mount."""
    network: bool = True
    hermetic: bool = False
    identities: tuple[object, ...] = ()
    """What else a launcher's commands must agree on, such as each mounted directory's inode."""

    def message(self) -> tuple[list[str], bool, bool]:
        return list(self.bubblewrap), self.network, self.hermetic
