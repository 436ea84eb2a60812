"""The messages of a Merkle tree, by their field numbers in remote-apis."""

from spawnfs.base.protobufs import Int64, Message, Uint32, field, message


@message
class Digest(Message):
    hash: str = field(1)
    size_bytes: Int64 = field(2)


@message
class Time(Message):
    """Both Timestamp and Duration."""

    seconds: Int64 = field(1)
    nanos: int = field(2)


@message
class Pair(Message):
    name: str = field(1)
    value: str = field(2)


@message
class Mode(Message):
    """`google.protobuf.UInt32Value`."""

    value: Uint32 = field(1)


@message
class NodeProperties(Message):
    properties: list[Pair] = field(1)
    mtime: Time = field(2)
    unix_mode: Mode = field(3)


@message
class FileNode(Message):
    name: str = field(1)
    digest: Digest = field(2)
    is_executable: bool = field(4)
    node_properties: NodeProperties = field(6)


@message
class DirectoryNode(Message):
    name: str = field(1)
    digest: Digest = field(2)


@message
class SymlinkNode(Message):
    name: str = field(1)
    target: str = field(2)
    node_properties: NodeProperties = field(4)


@message
class Directory(Message):
    files: list[FileNode] = field(1)
    directories: list[DirectoryNode] = field(2)
    symlinks: list[SymlinkNode] = field(3)
    node_properties: NodeProperties = field(5)
