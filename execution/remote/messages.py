"""The messages that we use, by their field numbers in remote-apis, googleapis and BuildBox."""

import enum
import hashlib
from collections.abc import Collection
from typing import Any

from google.protobuf.message import DecodeError

from spawnfs.daemon.merkle import DIRECTORY_MESSAGES, Digest
from spawnfs.daemon.protobufs import declare
from spawnfs.vfs.errors import InputError, SpawnfsError

SHA256 = 1
_STEPS = ("worker", "input_fetch", "execution", "output_upload")
_BLOB_LIST = {1: "string instance_name", 2: "repeated Digest digests"}

pb = declare(
    "reapi",
    {
        **DIRECTORY_MESSAGES,
        "Empty": {},
        "Any": {1: "string type_url", 2: "bytes value"},
        "Time": {1: "int64 seconds", 2: "int32 nanos"},  # Both Timestamp and Duration.
        "Pair": {1: "string name", 2: "string value"},
        "Named": {1: "string name"},  # Any request that holds only an operation or an instance.
        "Status": {1: "int32 code", 2: "string message", 3: "repeated Any details"},
        "RetryInfo": {1: "Time retry_delay"},
        "Violation": {1: "string type", 2: "string subject"},
        "PreconditionFailure": {1: "repeated Violation violations"},
        "Platform": {1: "repeated Pair properties"},
        "Action": {
            1: "Digest command_digest",
            2: "Digest input_root_digest",
            6: "Time timeout",
            7: "bool do_not_cache",
            10: "Platform platform",
        },
        "Command": {
            1: "repeated string arguments",
            2: "repeated Pair environment_variables",
            3: "repeated string output_files",
            4: "repeated string output_directories",
            5: "Platform platform",
            6: "string working_directory",
            7: "repeated string output_paths",
            9: "int32 output_directory_format",
        },
        "Tree": {1: "bytes root", 2: "repeated bytes children"},  # Unparsed, to hash as they came.
        "OutputFile": {1: "string path", 2: "Digest digest", 4: "bool is_executable"},
        "OutputDirectory": {
            1: "string path",
            3: "Digest tree_digest",
            5: "Digest root_directory_digest",
        },
        "OutputSymlink": {1: "string path", 2: "string target"},
        "ExecutedActionMetadata": {
            1: "string worker",
            **{3 + 2 * n: f"Time {step}_start" for n, step in enumerate(_STEPS)},
            **{4 + 2 * n: f"Time {step}_completed" for n, step in enumerate(_STEPS)},
        },
        "ActionResult": {
            2: "repeated OutputFile output_files",
            3: "repeated OutputDirectory output_directories",
            4: "int32 exit_code",
            5: "bytes stdout_raw",
            6: "Digest stdout_digest",
            7: "bytes stderr_raw",
            8: "Digest stderr_digest",
            9: "ExecutedActionMetadata execution_metadata",
            10: "repeated OutputSymlink output_file_symlinks",
            11: "repeated OutputSymlink output_directory_symlinks",
            12: "repeated OutputSymlink output_symlinks",
        },
        "GetActionResultRequest": {1: "string instance_name", 2: "Digest action_digest"},
        "ExecuteRequest": {
            1: "string instance_name",
            3: "bool skip_cache_lookup",
            6: "Digest action_digest",
        },
        "ExecuteResponse": {1: "ActionResult result", 2: "bool cached_result", 3: "Status status"},
        "Operation": {1: "string name", 3: "bool done", 4: "Status error", 5: "Any response"},
        "BlobList": _BLOB_LIST,  # To find, read or fetch; and the answer to FindMissingBlobs.
        "BlobData": {1: "Digest digest", 2: "bytes data", 3: "Status status"},
        "BlobStatus": {1: "Digest digest", 2: "Status status"},
        "BatchUpdateBlobsRequest": {1: "string instance_name", 2: "repeated BlobData requests"},
        "BlobStatuses": {1: "repeated BlobStatus responses"},
        "BatchReadBlobsResponse": {1: "repeated BlobData responses"},
        "ReadRequest": {1: "string resource_name", 2: "int64 read_offset"},
        "ReadResponse": {10: "bytes data"},
        "WriteRequest": {
            1: "string resource_name",
            2: "int64 write_offset",
            3: "bool finish_write",
            10: "bytes data",
        },
        "WriteResponse": {1: "int64 committed_size"},
        "SemVer": {1: "int32 major", 2: "int32 minor"},
        "CacheCapabilities": {
            1: "repeated int32 digest_functions",
            4: "int64 max_batch_total_size_bytes",
        },
        "ExecutionCapabilities": {2: "bool exec_enabled"},
        "ServerCapabilities": {
            1: "CacheCapabilities cache_capabilities",
            2: "ExecutionCapabilities execution_capabilities",
            5: "SemVer high_api_version",
        },
        "RequestMetadata": {1: "Pair tool_details", 3: "string tool_invocation_id"},
        "LocalServerDetails": {1: "string hostname", 3: "string storage_root"},
    },
)

_V2 = "build.bazel.remote.execution.v2"
_LOCAL = "build.buildgrid.LocalContentAddressableStorage"
METHODS = {
    "GetCapabilities": (f"{_V2}.Capabilities", pb.ServerCapabilities),
    "GetActionResult": (f"{_V2}.ActionCache", pb.ActionResult),
    "FindMissingBlobs": (f"{_V2}.ContentAddressableStorage", pb.BlobList),
    "BatchUpdateBlobs": (f"{_V2}.ContentAddressableStorage", pb.BlobStatuses),
    "BatchReadBlobs": (f"{_V2}.ContentAddressableStorage", pb.BatchReadBlobsResponse),
    "Execute": (f"{_V2}.Execution", pb.Operation),
    "WaitExecution": (f"{_V2}.Execution", pb.Operation),
    "CancelOperation": ("google.longrunning.Operations", pb.Empty),
    "Read": ("google.bytestream.ByteStream", pb.ReadResponse),
    "Write": ("google.bytestream.ByteStream", pb.WriteResponse),
    "GetLocalServerDetails": (_LOCAL, pb.LocalServerDetails),
    "FetchMissingBlobs": (_LOCAL, pb.BlobStatuses),
}
"""The service of each method, and the type of its response."""


class Code(enum.IntEnum):
    OK = 0
    CANCELLED = 1
    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    ALREADY_EXISTS = 6
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    ABORTED = 10
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14
    DATA_LOSS = 15
    UNAUTHENTICATED = 16


class StatusError(SpawnfsError):
    """A failure with a code of the API's, from either end."""

    def __init__(self, code: int, message: str, details: Collection[Any] = ()) -> None:
        super().__init__(message)
        self.code = Code(code) if 0 <= code < len(Code) else Code.UNKNOWN
        self.details = list(details)

    def status(self) -> Any:
        message = str(self).encode(errors="backslashreplace").decode()
        return pb.Status(code=self.code, message=message, details=self.details)

    def detail(self, name: str) -> Any:
        """The first `google.rpc` detail of this type, or an empty one."""
        found = (d.value for d in self.details if d.type_url.endswith(f"/google.rpc.{name}"))
        return parse(name, next(found, b""))


def check_status(status: Any, prefix: str = "") -> None:
    if status.code:
        raise StatusError(status.code, prefix + status.message, status.details)


def missing_blobs(digests: Collection[Digest]) -> StatusError:
    """The error that tells a client to upload these and try again."""
    first = sorted(digests)[:20]
    failure = pb.PreconditionFailure(
        violations=[{"type": "MISSING", "subject": f"blobs/{digest}"} for digest in first]
    )
    kind = "type.googleapis.com/google.rpc.PreconditionFailure"
    more = f", and {len(digests) - 1} more" if len(digests) > 1 else ""
    return StatusError(
        Code.FAILED_PRECONDITION,
        f"the blob {first[0]} is missing from the store{more}",
        [pb.Any(type_url=kind, value=failure.SerializeToString())],
    )


def lacks_blobs(error: StatusError) -> bool:
    violations = error.detail("PreconditionFailure").violations
    return error.code == Code.FAILED_PRECONDITION and any(v.type == "MISSING" for v in violations)


def parse(kind: str, data: bytes) -> Any:
    try:
        return getattr(pb, kind).FromString(data)
    except DecodeError:
        raise InputError(f"a malformed {kind} message, of {len(data)} bytes") from None


def digest_of(data: bytes) -> Digest:
    return Digest(hashlib.sha256(data).hexdigest(), len(data))


def digest_field(digest: Digest) -> dict[str, object]:
    return {"hash": digest.hash, "size_bytes": digest.size}


def time_field(seconds: float) -> dict[str, int]:
    return {"seconds": int(seconds), "nanos": int(seconds % 1 * 1e9)}


def seconds_of(time: Any) -> float:
    return float(time.seconds + time.nanos / 1e9)


def utf8(text: str, what: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError(f"{what} {text!r} is not UTF-8, which remote execution needs") from None
    return text
