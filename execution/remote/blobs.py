"""Moving blobs to and from a server: small ones in batches, large ones as streams, all checked."""

import functools
import hashlib
import io
import threading
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import BinaryIO, TypeAlias, TypeVar

from spawnfs.base import limits
from spawnfs.base.errors import InputError, SpawnfsError
from spawnfs.base.protobufs import Message
from spawnfs.base.reapi import messages, pb
from spawnfs.base.reapi.digests import Digest, digest_field, digest_of
from spawnfs.base.reapi.messages import Code, Method, StatusError, check_status, missing_blobs
from spawnfs.execution.remote.channel import SLOWEST_BYTES_PER_SECOND, Caller

Blobs: TypeAlias = dict[Digest, bytes | str]
"""The contents of each, or the path of a file that has them."""
Place: TypeAlias = Callable[[Digest], str]

# gRPC servers refuse messages over 4 MiB, whatever their capabilities say.
_MESSAGE_BYTES = 4 * limits.MIB - 4096
_M = TypeVar("_M", bound=Message)
_ENTRY_BYTES = 96
_CHUNK_BYTES = limits.MIB


def corrupt(digest: Digest, where: str) -> StatusError:
    return StatusError(
        Code.DATA_LOSS, f"the blob {digest} is corrupt: {where} does not match its digest"
    )


def get_capabilities(caller: Caller) -> pb.ServerCapabilities:
    found = caller.call(messages.GET_CAPABILITIES, pb.Named(name=caller.instance))
    functions = found.cache_capabilities.digest_functions
    if functions and messages.SHA256 not in functions:
        raise SpawnfsError(f"{caller.channel.endpoint.url} does not take SHA-256 digests")
    return found


def _grouped(digests: Iterable[Digest], limit: int, *, data: bool) -> Iterator[list[Digest]]:
    group: list[Digest] = []
    total = 0
    for digest in digests:
        size = _ENTRY_BYTES + (digest.size if data else 0)
        if group and total + size > limit:
            yield group
            group, total = [], 0
        group.append(digest)
        total += size
    if group:
        yield group


def _open(source: bytes | str) -> BinaryIO:
    return io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb")


def _changed(source: bytes | str) -> SpawnfsError:
    return SpawnfsError(f"{source!r} changed while it was being uploaded")


class Transfer:
    """One action's use of a server's store. The empty blob never travels."""

    def __init__(self, caller: Caller, capabilities: pb.ServerCapabilities) -> None:
        self.caller = caller
        stated = capabilities.cache_capabilities.max_batch_total_size_bytes
        self._limit = min(stated, _MESSAGE_BYTES) if stated > 0 else _MESSAGE_BYTES

    def ask_about(self, method: Method[_M], digests: Iterable[Digest]) -> Iterator[_M]:
        for group in _grouped(digests, _MESSAGE_BYTES, data=False):
            yield self.caller.call(method, self._listed(group))

    def _listed(self, digests: Iterable[Digest]) -> pb.BlobList:
        return pb.BlobList(
            instance_name=self.caller.instance, digests=list(map(digest_field, digests))
        )

    def _resource(self, name: str) -> str:
        return "/".join(filter(None, (self.caller.instance, name)))

    def _deadline(self, digest: Digest) -> float:
        timeout = self.caller.channel.endpoint.timeout
        return timeout and timeout + digest.size / SLOWEST_BYTES_PER_SECOND

    def _is_small(self, digest: Digest) -> bool:
        return digest.size + _ENTRY_BYTES <= self._limit

    def missing(self, digests: Iterable[Digest]) -> set[Digest]:
        replies = self.ask_about(messages.FIND_MISSING_BLOBS, (d for d in digests if d.size))
        return {Digest(d.hash, d.size_bytes) for reply in replies for d in reply.digests}

    def upload(self, blobs: Mapping[Digest, bytes | str]) -> None:
        """Sends those that the server lacks."""
        lacking = self.missing(blobs)
        wanted = [digest for digest in blobs if digest in lacking]
        for group in _grouped(filter(self._is_small, wanted), self._limit, data=True):
            batch = {digest: blobs[digest] for digest in group}
            self.caller.retrying("BatchUpdateBlobs", functools.partial(self._send_batch, batch))
        for digest in wanted:
            if not self._is_small(digest):
                self.caller.retrying("Write", functools.partial(self._send, digest, blobs[digest]))

    def _send_batch(self, batch: Blobs) -> None:
        """Takes what has arrived out of `batch`, so that a retry sends only the rest."""
        request = pb.BatchUpdateBlobsRequest(instance_name=self.caller.instance)
        for digest, source in batch.items():
            with _open(source) as file:
                data = file.read(digest.size + 1)
            if digest_of(data) != digest:
                raise _changed(source)
            request.requests.append(pb.BlobUpload(digest=digest_field(digest), data=data))
        responses = self.caller.once(messages.BATCH_UPDATE_BLOBS, request).responses
        for each in responses:
            if not each.status.code:
                batch.pop(Digest(each.digest.hash, each.digest.size_bytes), None)
        for each in responses:
            check_status(each.status, f"blob {each.digest.hash}: ")
        if batch:
            raise StatusError(Code.INTERNAL, f"no word of the blob {next(iter(batch))}")

    def _send(self, digest: Digest, source: bytes | str) -> None:
        name = self._resource(f"uploads/{uuid.uuid4()}/blobs/{digest}")
        step, changed = min(_CHUNK_BYTES, max(self._limit, 1 << 14)), threading.Event()

        # Runs on a thread of gRPC's, which would log an exception and lose it.
        def requests(file: BinaryIO) -> Iterator[pb.WriteRequest]:
            hasher = hashlib.sha256()
            for offset in range(0, digest.size, step):
                try:
                    data = file.read(min(step, digest.size - offset))
                except (OSError, ValueError):
                    return
                hasher.update(data)
                last = offset + step >= digest.size
                if not data or (last and hasher.hexdigest() != digest.hash):
                    changed.set()
                    return
                yield pb.WriteRequest(
                    resource_name=name, write_offset=offset, data=data, finish_write=last
                )

        with _open(source) as file:
            channel = self.caller.channel
            call = channel.start(messages.WRITE, requests(file), self._deadline(digest))
            try:
                with self.caller.watching(call, size=digest.size):
                    committed = call.result().committed_size
                if committed != digest.size:
                    raise StatusError(Code.ABORTED, f"only {committed} bytes of {digest} arrived")
            except StatusError:
                if changed.is_set():
                    raise _changed(source) from None
                raise

    def read(self, digest: Digest, limit: int = limits.MESSAGE_BYTES) -> bytes:
        """One blob, in memory."""
        if digest.size > limit:
            raise InputError(f"the blob {digest} is over {limit // limits.MIB} MiB, the limit here")
        if not digest.size:
            return b""
        buffer = io.BytesIO()
        self._receive(digest, buffer)
        return buffer.getvalue()

    def download(self, digests: Collection[Digest], place: Place) -> None:
        """Writes each to a new file at its `place`. After an error, none of those may be used."""
        small = (digest for digest in digests if digest.size and self._is_small(digest))
        for group in _grouped(small, self._limit, data=True):
            attempt = functools.partial(self._receive_batch, set(group), place)
            self.caller.retrying("BatchReadBlobs", attempt)
        for digest in digests:
            if not digest.size or not self._is_small(digest):
                with open(place(digest), "xb") as file:
                    if digest.size:
                        self._receive(digest, file)

    def _receive_batch(self, wanted: set[Digest], place: Place) -> None:
        size = sum(digest.size for digest in wanted)
        reply = self.caller.once(messages.BATCH_READ_BLOBS, self._listed(wanted), size)
        for each in reply.responses:
            digest = Digest(each.digest.hash, each.digest.size_bytes)
            if digest not in wanted:
                continue
            if each.status.code == Code.NOT_FOUND:
                raise missing_blobs([digest])
            check_status(each.status, f"blob {digest}: ")
            if digest_of(each.data) != digest:
                raise corrupt(digest, "what the server sent")
            with open(place(digest), "xb") as file:
                file.write(each.data)
            wanted.remove(digest)
        if wanted:
            raise StatusError(Code.INTERNAL, f"no word of the blob {min(wanted)}")

    def _receive(self, digest: Digest, file: BinaryIO) -> None:
        hasher, name = hashlib.sha256(), self._resource(f"blobs/{digest}")

        def resume() -> None:
            request = pb.ReadRequest(resource_name=name, read_offset=file.tell())
            call = self.caller.channel.stream(messages.READ, request, self._deadline(digest))
            try:
                with self.caller.watching(call, size=digest.size):
                    for chunk in call:
                        hasher.update(chunk.data)
                        file.write(chunk.data)
                        if file.tell() > digest.size:
                            break
            except StatusError as error:
                raise missing_blobs([digest]) if error.code == Code.NOT_FOUND else error from None
            if Digest(hasher.hexdigest(), file.tell()) != digest:
                raise corrupt(digest, "what the server sent")

        self.caller.retrying("Read", resume)
