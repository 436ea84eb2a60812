"""The endpoint's gRPC server: its methods and its threads."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

import grpc

from spawnfs.base.cancel import Cancel
from spawnfs.base.errors import SpawnfsError
from spawnfs.base.protobufs import Message, parse
from spawnfs.base.reapi import messages, pb
from spawnfs.base.reapi.messages import SHA256, Method
from spawnfs.frontends.reapi.endpoint.contents import Contents
from spawnfs.frontends.reapi.endpoint.execution import ExecutionService
from spawnfs.frontends.reapi.endpoint.instance import CallContext, Instances
from spawnfs.frontends.reapi.endpoint.queue import Queue
from spawnfs.frontends.reapi.endpoint.transfers import BATCH_BYTES, ZSTD, Transfers
from spawnfs.frontends.reapi.grpc_server import new_server, refuse
from spawnfs.frontends.reapi.properties import add_abilities

_ABSOLUTE_LINKS_ALLOWED = 2
_CAPABILITIES = pb.ServerCapabilities(
    cache_capabilities=pb.CacheCapabilities(
        digest_functions=[SHA256],
        action_cache_update_capabilities=pb.UpdateCapabilities(update_enabled=True),
        max_batch_total_size_bytes=BATCH_BYTES,
        symlink_absolute_path_strategy=_ABSOLUTE_LINKS_ALLOWED,
        supported_compressors=[ZSTD],
        supported_batch_update_compressors=[ZSTD],
    ),
    execution_capabilities=pb.ExecutionCapabilities(
        digest_function=SHA256, digest_functions=[SHA256], exec_enabled=True
    ),
    low_api_version=pb.SemVer(major=2, minor=0),
    high_api_version=pb.SemVer(major=2, minor=3),
)
add_abilities(_CAPABILITIES)
_THREADS = {"short": 16, "upload": 32, "download": 32, "action": 4096}
"""By kind of call, so that neither stalled uploads nor queued actions hold up the others."""
_STOP_SECONDS = 10
_CLOCKS_DIFFER = 0.5
"""A client hangs up at its deadline, which the server reckons to be a little later."""
_Serve: TypeAlias = Callable[[Any, CallContext], Any]
_Row: TypeAlias = tuple[Method[Any], _Serve, type[Message]]


def _client(context: Any) -> CallContext:
    def metadata() -> pb.RequestMetadata:
        headers = dict(context.invocation_metadata())
        return parse(pb.RequestMetadata, headers.get(messages.METADATA_HEADER, b""))

    def hung_up() -> Cancel:
        ended = Cancel()
        if not context.add_callback(ended.set):
            ended.set()
        return ended

    return CallContext(metadata, hung_up, lambda: context.time_remaining() < _CLOCKS_DIFFER)


def _handler(serve: _Serve, kind: type[Message], shape: str, pool: ThreadPoolExecutor) -> Any:
    def one(request: Any, context: Any) -> Any:
        try:
            if shape == "stream_unary":
                return serve(map(functools.partial(parse, kind), request), _client(context))
            return serve(parse(kind, request), _client(context))
        except (SpawnfsError, OSError) as error:
            refuse(context, error)

    def many(request: bytes, context: Any) -> Iterator[Message]:
        try:
            yield from serve(parse(kind, request), _client(context))
        except (SpawnfsError, OSError) as error:
            refuse(context, error)

    behaviour: Any = many if shape == "unary_stream" else one
    behaviour.experimental_thread_pool = pool
    make = getattr(grpc, f"{shape}_rpc_method_handler")
    return make(behaviour, response_serializer=lambda each: each.SerializeToString())


class _Methods(grpc.GenericRpcHandler):  # type: ignore[misc]
    def __init__(
        self, blobs: Transfers, run: ExecutionService, pools: dict[str, ThreadPoolExecutor]
    ):
        short: list[_Row] = [
            (messages.GET_CAPABILITIES, lambda *_: _CAPABILITIES, pb.Named),
            (messages.FIND_MISSING_BLOBS, blobs.find_missing, pb.BlobList),
            (messages.BATCH_UPDATE_BLOBS, blobs.batch_update, pb.BatchUpdateBlobsRequest),
            (messages.BATCH_READ_BLOBS, blobs.batch_read, pb.BlobList),
            (messages.QUERY_WRITE_STATUS, blobs.query_write_status, pb.Named),
            (messages.GET_LOCAL_SERVER_DETAILS, blobs.local_details, pb.Named),
            (messages.FETCH_MISSING_BLOBS, blobs.fetch_missing, pb.BlobList),
            (messages.GET_ACTION_RESULT, run.get_result, pb.GetActionResultRequest),
            (messages.UPDATE_ACTION_RESULT, run.update_result, pb.UpdateActionResultRequest),
            (messages.GET_OPERATION, run.get_operation, pb.Named),
            (messages.LIST_OPERATIONS, run.list_operations, pb.Named),
            (messages.CANCEL_OPERATION, run.cancel_operation, pb.Named),
        ]
        table: dict[tuple[str, str], list[_Row]] = {
            ("short", "unary_unary"): short,
            ("upload", "stream_unary"): [(messages.WRITE, blobs.write, pb.WriteRequest)],
            ("download", "unary_stream"): [
                (messages.READ, blobs.read, pb.ReadRequest),
                (messages.GET_TREE, blobs.get_tree, pb.GetTreeRequest),
            ],
            ("action", "unary_stream"): [
                (messages.EXECUTE, run.execute, pb.ExecuteRequest),
                (messages.WAIT_EXECUTION, run.wait, pb.Named),
            ],
        }
        self._handlers = {
            f"/{method.service}/{method.name}": _handler(serve, kind, shape, pools[pool])
            for (pool, shape), rows in table.items()
            for method, serve, kind in rows
        }

    def service(self, details: Any) -> Any:
        return self._handlers.get(details.method)


@contextlib.contextmanager
def endpoint(
    target: str, contents: Contents, instances: Instances, log: Callable[[str], None],
    *, socket_path: str | None, binding: contextlib.AbstractContextManager[object],
) -> Iterator[None]:  # fmt: skip
    """Serves at gRPC's `target` within the block. At its end all actions are cancelled.

    The socket is made within `binding`, which ends before any call is served.
    """
    queue = Queue()
    pools = {kind: ThreadPoolExecutor(threads, kind) for kind, threads in _THREADS.items()}
    execution = ExecutionService(contents, instances, queue, socket_path, log)
    methods = _Methods(Transfers(contents, instances), execution, pools)
    with binding:
        server = new_server(target, methods, pools["short"])
    server.start()
    try:
        yield
    finally:
        stopped: threading.Event = server.stop(0)
        queue.cancel_all(_STOP_SECONDS)
        stopped.wait(_STOP_SECONDS)
        for pool in pools.values():
            pool.shutdown(wait=False, cancel_futures=True)
