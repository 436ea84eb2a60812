"""The messages of Bazel's worker_protocol.proto.

Its strings are declared as bytes, which are the same on the wire and need not be UTF-8.
"""

from spawnfs.base.protobufs import Message, field


class Input(Message):
    path: bytes = field(1)
    digest: bytes = field(2)


class WorkRequest(Message):
    arguments: list[bytes] = field(1)
    inputs: list[Input] = field(2)
    request_id: int = field(3)
    cancel: bool = field(4)
    sandbox_dir: str = field(6)


class WorkResponse(Message):
    exit_code: int = field(1)
    output: bytes = field(2)
    request_id: int = field(3)
    was_cancelled: bool = field(4)
