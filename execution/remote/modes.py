"""The modes with which a server's outputs land."""

from typing import NamedTuple

from spawnfs.base.reapi import pb


class Modes(NamedTuple):
    umask: int
    is_exact: bool
    """Whether the command had its inputs' modes, and that umask."""
    closed: int
    """The bits of the group and of others, where those cannot read every input."""

    def of(self, node: pb.OutputFile | pb.FileNode | pb.Directory) -> int:
        if node.node_properties.HasField("unix_mode"):
            told = node.node_properties.unix_mode.value
            if self.is_exact:
                return told & 0o7777
        else:
            told = 0o755 if isinstance(node, pb.Directory) or node.is_executable else 0o644
        # Any output may be a copy of the most private input.
        return told & 0o777 & ~(self.umask | self.closed)


def closed_by(mode: int) -> int:
    return (0 if mode & 0o040 else 0o070) | (0 if mode & 0o004 else 0o007)
