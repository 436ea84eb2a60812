"""The messages of a Merkle tree, by their field numbers in remote-apis."""

from spawnfs.base.protobufs import Int64, Message, field, message


@message
class Digest(Message):
    hash: str = field(1)
    size_bytes: Int64 = field(2)


@message
class FileNode(Message):
    name: str = field(1)
    digest: Digest = field(2)
    is_executable: bool = field(4)


@message
class DirectoryNode(Message):
    name: str = field(1)
    digest: Digest = field(2)


@message
class SymlinkNode(Message):
    name: str = field(1)
    target: str = field(2)


@message
class Directory(Message):
    files: list[FileNode] = field(1)
    directories: list[DirectoryNode] = field(2)
    symlinks: list[SymlinkNode] = field(3)
