"""The entries of a compact log, by their field numbers in Bazel's spawn.proto."""

from spawnfs.base.protobufs import Int64, Message, Uint32, field


class Digest(Message):
    hash: str = field(1)
    size_bytes: Int64 = field(2)


class Variable(Message):
    name: str = field(1)
    value: str = field(2)


class Invocation(Message):
    hash_function_name: str = field(1)
    workspace: str = field(2)


class File(Message):
    path: str = field(1)
    digest: Digest = field(2)


class Directory(Message):
    path: str = field(1)
    files: list[File] = field(2)


class Link(Message):
    path: str = field(1)
    target_path: str = field(2)


class InputSet(Message):
    old_file_ids: list[Uint32] = field(1)
    transitive_set_ids: list[Uint32] = field(4)
    input_ids: list[Uint32] = field(5)


class Named(Message):
    name: str = field(1)
    id: Uint32 = field(2)


class NamedSet(Message):
    entries: list[Named] = field(1)
    transitive_set_ids: list[Uint32] = field(2)


class Runfiles(Message):
    path: str = field(1)
    input_set_id: Uint32 = field(2)
    symlinks_id: Uint32 = field(3)
    root_symlinks_id: Uint32 = field(4)
    empty_files: list[str] = field(5)
    repo_mapping_manifest: File = field(6)
    legacy_external_runfiles: bool = field(7)


class Output(Message):
    invalid_output_path: str = field(4)
    output_id: Uint32 = field(5)


class Spawn(Message):
    args: list[str] = field(1)
    env_vars: list[Variable] = field(2)
    input_set_id: Uint32 = field(4)
    tool_set_id: Uint32 = field(5)
    outputs: list[Output] = field(6)
    target_label: str = field(7)
    mnemonic: str = field(8)
    exit_code: int = field(9)
    status: str = field(10)
    runner: str = field(11)
    remotable: bool = field(13)
    timeout_millis: Int64 = field(17)


class LinkAction(Message):
    input_path: str = field(1)
    output_path: str = field(2)


class Entry(Message):
    id: Uint32 = field(1)
    invocation: Invocation = field(2)
    file: File = field(3)
    directory: Directory = field(4)
    link: Link = field(5)
    input_set: InputSet = field(6)
    spawn: Spawn = field(7)
    link_action: LinkAction = field(8)
    named_set: NamedSet = field(9)
    runfiles: Runfiles = field(10)
