"""The methods and statuses of the Remote Execution API, and its fields as Python values."""

import enum
from collections.abc import Collection
from typing import Generic, NamedTuple, TypeVar

from spawnfs.base.errors import InputError, SpawnfsError
from spawnfs.base.protobufs import Message, parse
from spawnfs.base.reapi import pb
from spawnfs.base.reapi.digests import Digest

SHA256 = 1
METADATA_HEADER = "build.bazel.remote.execution.v2.requestmetadata-bin"
DETAILS_HEADER = "grpc-status-details-bin"
_V2 = "build.bazel.remote.execution.v2"
_OPERATIONS = "google.longrunning.Operations"
_BYTES = "google.bytestream.ByteStream"
_LOCAL = "build.buildgrid.LocalContentAddressableStorage"
_CAS = f"{_V2}.ContentAddressableStorage"
_MOST_MISSING = 40_000
"""As many as fit in 4 MiB. A client would drop a larger response, and learn of none."""
_Response = TypeVar("_Response", bound=Message)


class Method(NamedTuple, Generic[_Response]):
    name: str
    service: str
    response: type[_Response]


GET_CAPABILITIES = Method("GetCapabilities", f"{_V2}.Capabilities", pb.ServerCapabilities)
GET_ACTION_RESULT = Method("GetActionResult", f"{_V2}.ActionCache", pb.ActionResult)
UPDATE_ACTION_RESULT = Method("UpdateActionResult", f"{_V2}.ActionCache", pb.ActionResult)
FIND_MISSING_BLOBS = Method("FindMissingBlobs", _CAS, pb.BlobList)
BATCH_UPDATE_BLOBS = Method("BatchUpdateBlobs", _CAS, pb.BlobStatuses)
BATCH_READ_BLOBS = Method("BatchReadBlobs", _CAS, pb.BatchReadBlobsResponse)
GET_TREE = Method("GetTree", _CAS, pb.GetTreeResponse)
EXECUTE = Method("Execute", f"{_V2}.Execution", pb.Operation)
WAIT_EXECUTION = Method("WaitExecution", f"{_V2}.Execution", pb.Operation)
CANCEL_OPERATION = Method("CancelOperation", _OPERATIONS, pb.Empty)
GET_OPERATION = Method("GetOperation", _OPERATIONS, pb.Operation)
LIST_OPERATIONS = Method("ListOperations", _OPERATIONS, pb.Operations)
READ = Method("Read", _BYTES, pb.ReadResponse)
WRITE = Method("Write", _BYTES, pb.WriteResponse)
QUERY_WRITE_STATUS = Method("QueryWriteStatus", _BYTES, pb.WriteResponse)
GET_LOCAL_SERVER_DETAILS = Method("GetLocalServerDetails", _LOCAL, pb.LocalServerDetails)
FETCH_MISSING_BLOBS = Method("FetchMissingBlobs", _LOCAL, pb.BlobStatuses)


Code = enum.IntEnum(
    "Code",
    "OK CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND ALREADY_EXISTS "
    "PERMISSION_DENIED RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED OUT_OF_RANGE UNIMPLEMENTED "
    "INTERNAL UNAVAILABLE DATA_LOSS UNAUTHENTICATED",
    start=0,
)


class Stage(enum.IntEnum):
    QUEUED = 2
    EXECUTING = 3
    COMPLETED = 4


class StatusError(SpawnfsError):
    """A failure with a code of the API's, from either end."""

    def __init__(self, code: int, message: str, details: Collection[pb.Packed] = ()) -> None:
        super().__init__(message)
        self.code = Code(code) if 0 <= code < len(Code) else Code.UNKNOWN
        self.details = list(details)

    def status(self) -> pb.Status:
        message = str(self).encode(errors="backslashreplace").decode()
        return pb.Status(code=self.code, message=message, details=self.details)

    def detail(self, kind: type[_Response]) -> _Response:
        """The first `google.rpc` detail of this type, or an empty one."""
        suffix = f"/google.rpc.{kind.__name__}"
        return parse(
            kind, next((d.value for d in self.details if d.type_url.endswith(suffix)), b"")
        )


def check_status(status: pb.Status, prefix: str = "") -> None:
    if status.code:
        raise StatusError(status.code, prefix + status.message, status.details)


def missing_blobs(digests: Collection[Digest]) -> StatusError:
    """The error that tells a client to upload these and try again."""
    first = sorted(digests)[:_MOST_MISSING]
    failure = pb.PreconditionFailure(
        violations=[pb.Violation(type="MISSING", subject=f"blobs/{digest}") for digest in first]
    )
    kind = "type.googleapis.com/google.rpc.PreconditionFailure"
    more = f", and {len(digests) - 1} more" if len(digests) > 1 else ""
    return StatusError(
        Code.FAILED_PRECONDITION,
        f"the blob {first[0]} is missing from the store{more}",
        [pb.Packed(type_url=kind, value=failure.SerializeToString())],
    )


def lacks_blobs(error: StatusError) -> bool:
    violations = error.detail(pb.PreconditionFailure).violations
    return error.code == Code.FAILED_PRECONDITION and any(v.type == "MISSING" for v in violations)


def packed(message: Message) -> pb.Packed:
    kind = f"type.googleapis.com/{_V2}.{type(message).__name__}"
    return pb.Packed(type_url=kind, value=message.SerializeToString())


def time_field(seconds: float) -> pb.Time:
    return pb.Time(seconds=int(seconds), nanos=int(seconds % 1 * 1e9))


def seconds_of(time: pb.Time) -> float:
    return time.seconds + time.nanos / 1e9


def utf8(text: str, what: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError(f"{what} {text!r} is not UTF-8, which remote execution needs") from None
    return text
