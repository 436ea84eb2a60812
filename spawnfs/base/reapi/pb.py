"""The messages that we use, by their field numbers in remote-apis, googleapis and BuildBox."""

from spawnfs.base.protobufs import Int64, Message, Uint32, field


class Digest(Message):
    hash: str = field(1)
    size_bytes: Int64 = field(2)


class Time(Message):
    """Both Timestamp and Duration."""

    seconds: Int64 = field(1)
    nanos: int = field(2)


class Pair(Message):
    name: str = field(1)
    value: str = field(2)


class Mode(Message):
    """`google.protobuf.UInt32Value`."""

    value: Uint32 = field(1)


class NodeProperties(Message):
    properties: list[Pair] = field(1)
    mtime: Time = field(2)
    unix_mode: Mode = field(3)


class FileNode(Message):
    name: str = field(1)
    digest: Digest = field(2)
    is_executable: bool = field(4)
    node_properties: NodeProperties = field(6)


class DirectoryNode(Message):
    name: str = field(1)
    digest: Digest = field(2)


class SymlinkNode(Message):
    name: str = field(1)
    target: str = field(2)
    node_properties: NodeProperties = field(4)


class Directory(Message):
    files: list[FileNode] = field(1)
    directories: list[DirectoryNode] = field(2)
    symlinks: list[SymlinkNode] = field(3)
    node_properties: NodeProperties = field(5)


class Empty(Message):
    pass


class Packed(Message):
    """`google.protobuf.Any`."""

    type_url: str = field(1)
    value: bytes = field(2)


class Named(Message):
    """Any request that holds only an operation, an instance or a resource."""

    name: str = field(1)


class Status(Message):
    code: int = field(1)
    message: str = field(2)
    details: list[Packed] = field(3)


class RetryInfo(Message):
    retry_delay: Time = field(1)


class Violation(Message):
    type: str = field(1)
    subject: str = field(2)


class PreconditionFailure(Message):
    violations: list[Violation] = field(1)


class Platform(Message):
    properties: list[Pair] = field(1)


class Action(Message):
    command_digest: Digest = field(1)
    input_root_digest: Digest = field(2)
    timeout: Time = field(6)
    do_not_cache: bool = field(7)
    platform: Platform = field(10)


class Command(Message):
    arguments: list[str] = field(1)
    environment_variables: list[Pair] = field(2)
    output_files: list[str] = field(3)
    output_directories: list[str] = field(4)
    platform: Platform = field(5)
    working_directory: str = field(6)
    output_paths: list[str] = field(7)
    output_node_properties: list[str] = field(8)
    output_directory_format: int = field(9)


class Tree(Message):
    """Its directories stay unparsed, so that each is hashed as it came."""

    root: bytes = field(1)
    children: list[bytes] = field(2)


class OutputFile(Message):
    path: str = field(1)
    digest: Digest = field(2)
    is_executable: bool = field(4)
    contents: bytes = field(5)
    node_properties: NodeProperties = field(7)


class OutputDirectory(Message):
    path: str = field(1)
    tree_digest: Digest = field(3)
    root_directory_digest: Digest = field(5)


class OutputSymlink(Message):
    path: str = field(1)
    target: str = field(2)


class ExecutedActionMetadata(Message):
    worker: str = field(1)
    queued: Time = field(2)
    worker_start: Time = field(3)
    worker_completed: Time = field(4)
    input_fetch_start: Time = field(5)
    input_fetch_completed: Time = field(6)
    execution_start: Time = field(7)
    execution_completed: Time = field(8)
    output_upload_start: Time = field(9)
    output_upload_completed: Time = field(10)
    auxiliary_metadata: list[Packed] = field(11)


class ActionResult(Message):
    output_files: list[OutputFile] = field(2)
    output_directories: list[OutputDirectory] = field(3)
    exit_code: int = field(4)
    stdout_raw: bytes = field(5)
    stdout_digest: Digest = field(6)
    stderr_raw: bytes = field(7)
    stderr_digest: Digest = field(8)
    execution_metadata: ExecutedActionMetadata = field(9)
    output_file_symlinks: list[OutputSymlink] = field(10)
    output_directory_symlinks: list[OutputSymlink] = field(11)
    output_symlinks: list[OutputSymlink] = field(12)


class GetActionResultRequest(Message):
    instance_name: str = field(1)
    action_digest: Digest = field(2)


class UpdateActionResultRequest(Message):
    instance_name: str = field(1)
    action_digest: Digest = field(2)
    action_result: bytes = field(3)
    """Unparsed, so that it is stored with the fields that we do not declare."""


class ExecuteRequest(Message):
    instance_name: str = field(1)
    skip_cache_lookup: bool = field(3)
    action_digest: Digest = field(6)
    digest_function: int = field(9)


class ExecuteOperationMetadata(Message):
    stage: int = field(1)
    action_digest: Digest = field(2)
    partial_execution_metadata: ExecutedActionMetadata = field(5)


class ExecuteResponse(Message):
    result: ActionResult = field(1)
    cached_result: bool = field(2)
    status: Status = field(3)


class Operation(Message):
    name: str = field(1)
    metadata: Packed = field(2)
    done: bool = field(3)
    error: Status = field(4)
    response: Packed = field(5)


class Operations(Message):
    operations: list[Operation] = field(1)


class BlobList(Message):
    """To find, read or fetch; and the answer to FindMissingBlobs."""

    instance_name: str = field(1)
    digests: list[Digest] = field(2)


class BlobData(Message):
    digest: Digest = field(1)
    data: bytes = field(2)
    status: Status = field(3)


class BlobUpload(Message):
    digest: Digest = field(1)
    data: bytes = field(2)
    compressor: int = field(3)


class BlobStatus(Message):
    digest: Digest = field(1)
    status: Status = field(2)


class BatchUpdateBlobsRequest(Message):
    instance_name: str = field(1)
    requests: list[BlobUpload] = field(2)


class BlobStatuses(Message):
    responses: list[BlobStatus] = field(1)


class BatchReadBlobsResponse(Message):
    responses: list[BlobData] = field(1)


class GetTreeRequest(Message):
    instance_name: str = field(1)
    root_digest: Digest = field(2)
    page_size: int = field(3)
    page_token: str = field(4)


class GetTreeResponse(Message):
    directories: list[bytes] = field(1)
    next_page_token: str = field(2)


class ReadRequest(Message):
    resource_name: str = field(1)
    read_offset: Int64 = field(2)
    read_limit: Int64 = field(3)


class ReadResponse(Message):
    data: bytes = field(10)


class WriteRequest(Message):
    resource_name: str = field(1)
    write_offset: Int64 = field(2)
    finish_write: bool = field(3)
    data: bytes = field(10)


class WriteResponse(Message):
    committed_size: Int64 = field(1)
    complete: bool = field(2)
    """Only in the answer to QueryWriteStatus."""


class SemVer(Message):
    major: int = field(1)
    minor: int = field(2)


class UpdateCapabilities(Message):
    update_enabled: bool = field(1)


class CacheCapabilities(Message):
    digest_functions: list[int] = field(1)
    action_cache_update_capabilities: UpdateCapabilities = field(2)
    max_batch_total_size_bytes: Int64 = field(4)
    symlink_absolute_path_strategy: int = field(5)
    supported_compressors: list[int] = field(6)
    supported_batch_update_compressors: list[int] = field(7)


class ExecutionCapabilities(Message):
    digest_function: int = field(1)
    exec_enabled: bool = field(2)
    supported_node_properties: list[str] = field(4)
    digest_functions: list[int] = field(5)


class ServerCapabilities(Message):
    cache_capabilities: CacheCapabilities = field(1)
    execution_capabilities: ExecutionCapabilities = field(2)
    low_api_version: SemVer = field(4)
    high_api_version: SemVer = field(5)
    spawnfs_platform_properties: list[str] = field(7301)
    """Our own field, which other clients skip: those that this server honours, or else refuses."""


class RequestMetadata(Message):
    tool_details: Pair = field(1)
    tool_invocation_id: str = field(3)
    action_mnemonic: str = field(5)
    target_id: str = field(6)
    configuration_id: str = field(7)


class LocalServerDetails(Message):
    hostname: str = field(1)
    storage_root: str = field(3)


class Dropped(Message):
    """Our own. Its paths are bytes, since one that is no output need not be UTF-8."""

    edited: list[bytes] = field(1)
    removed: list[bytes] = field(2)
    undeclared: list[bytes] = field(3)
