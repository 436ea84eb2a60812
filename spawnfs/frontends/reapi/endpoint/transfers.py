"""The calls that move blobs: ContentAddressableStorage and ByteStream."""

import contextlib
import hashlib
import itertools
import os
import re
import socket
import types
from collections.abc import Callable, Iterator
from typing import Any

import zstandard

from spawnfs.base import limits
from spawnfs.base.errors import InputError, SpawnfsError, quote
from spawnfs.base.protobufs import parse
from spawnfs.base.reapi import pb
from spawnfs.base.reapi.digests import Digest, checked_digest, checked_digests, digest_field
from spawnfs.base.reapi.messages import Code, StatusError
from spawnfs.frontends.reapi.action import status_of
from spawnfs.frontends.reapi.endpoint.contents import Contents
from spawnfs.frontends.reapi.endpoint.instance import CallContext, Instances

ZSTD = 1
# Clients refuse messages over 4 MiB. The rest is for what surrounds each blob.
BATCH_BYTES = 3 * limits.MIB
_CHUNK = limits.MIB // 2
_ZSTD_WINDOW = 32 * limits.MIB
_BLOB = r"(?:blobs|compressed-blobs/(?P<compressor>[^/]+))/(?P<hash>[^/]+)/(?P<size>\d{1,18})"
_TO_READ = re.compile(rf"(?:.*/)?{_BLOB}", re.DOTALL)
_TO_WRITE = re.compile(rf"(?:.*/)?uploads/[^/]+/{_BLOB}(?:/.*)?", re.DOTALL)


def _resource(pattern: re.Pattern[str], name: str) -> tuple[Digest, bool]:
    """The blob, and whether it travels compressed."""
    found = pattern.fullmatch(name)
    if found is None:
        raise InputError(f"{quote(name)} does not name a blob by its SHA-256 and its size")
    if found["compressor"] not in (None, "zstd"):
        raise InputError(f"the compressor {quote(found['compressor'])} is not supported; use zstd")
    digest = checked_digest(pb.Digest(hash=found["hash"], size_bytes=int(found["size"])))
    return digest, bool(found["compressor"])


class Transfers:
    def __init__(self, contents: Contents, instances: Instances) -> None:
        self._contents = contents
        self._instances = instances

    def find_missing(self, request: pb.BlobList, client: CallContext) -> pb.BlobList:
        workspaces = self._instances(request.instance_name).workspaces
        digests = checked_digests(request.digests)
        lacking = self._contents.missing(digests, workspaces, client.metadata().tool_invocation_id)
        return pb.BlobList(digests=list(map(digest_field, lacking)))

    @contextlib.contextmanager
    def _receiving(self, digest: Digest, compressed: bool) -> Iterator[Callable[[bytes], int]]:
        with self._contents.store.receiving(digest) as write:
            if not compressed:
                yield write
                return
            # It writes piece by piece, so a frame that expands without end is stopped at the size.
            sink: Any = types.SimpleNamespace(write=write)
            decompressor = zstandard.ZstdDecompressor(max_window_size=_ZSTD_WINDOW)
            try:
                yield decompressor.stream_writer(sink).write
            except zstandard.ZstdError as error:
                raise InputError(f"the blob {digest} is not valid zstd: {error}") from None

    def batch_update(self, request: pb.BatchUpdateBlobsRequest, _: CallContext) -> pb.BlobStatuses:
        reply = pb.BlobStatuses()
        for each in request.requests:
            status = pb.Status()
            try:
                if each.compressor not in (0, ZSTD):
                    raise InputError(f"compressor {each.compressor} is not supported; use zstd")
                with self._receiving(checked_digest(each.digest), bool(each.compressor)) as write:
                    write(each.data)
            except (SpawnfsError, OSError) as error:
                status = status_of(error).status()
            reply.responses.append(pb.BlobStatus(digest=each.digest, status=status))
        return reply

    def batch_read(self, request: pb.BlobList, _: CallContext) -> pb.BatchReadBlobsResponse:
        if sum(max(0, each.size_bytes) for each in request.digests) > BATCH_BYTES:
            raise InputError(f"a batch may hold {BATCH_BYTES:,} bytes; read larger ones as streams")
        reply = pb.BatchReadBlobsResponse()
        for each in request.digests:
            try:
                data, status = self._contents.read(checked_digest(each)), pb.Status()
            except (SpawnfsError, OSError) as error:
                data, status = b"", status_of(error).status()
            reply.responses.append(pb.BlobData(digest=each, data=data, status=status))
        return reply

    def local_details(self, _request: pb.Named, _: CallContext) -> pb.LocalServerDetails:
        """BuildBox's call, by which a `spawnfs-runner` on this host reads the store in place."""
        root = os.path.dirname(self._contents.store.blobs)
        return pb.LocalServerDetails(hostname=socket.gethostname(), storage_root=root)

    def fetch_missing(self, request: pb.BlobList, _: CallContext) -> pb.BlobStatuses:
        """Such a runner knows no workspace, so it has blobs that lie in one copied to the store."""
        contents = self._contents
        for digest in map(checked_digest, request.digests):
            if digest.size and not (contents.missing([digest]) or contents.store.find(digest)):
                with contents.open(digest) as file:
                    contents.store.copy(digest, file.name)
        return pb.BlobStatuses()

    def get_tree(self, request: pb.GetTreeRequest, _: CallContext) -> Iterator[pb.GetTreeResponse]:
        """A page's token is the number of directories before it."""
        if not re.fullmatch(r"\d{0,18}", request.page_token):
            raise InputError(f"{quote(request.page_token)} is not a page token of this server's")
        sent, page, size = int(request.page_token or 0), list[bytes](), 0
        for data in itertools.islice(self._below(checked_digest(request.root_digest)), sent, None):
            if page and (len(page) == request.page_size or size + len(data) > BATCH_BYTES):
                sent += len(page)
                yield pb.GetTreeResponse(directories=page, next_page_token=str(sent))
                page, size = [], 0
            page.append(data)
            size += len(data)
        yield pb.GetTreeResponse(directories=page)

    def _below(self, root: Digest) -> Iterator[bytes]:
        """As the API asks, a directory that is not here is left out, unless it is the root."""
        pending, seen = [root], {root}
        while pending:
            digest = pending.pop()
            if digest == root or not self._contents.missing([digest]):
                yield (data := self._contents.read(digest))
                below = {checked_digest(n.digest) for n in parse(pb.Directory, data).directories}
                pending += sorted(below - seen)
                seen |= below

    def write(self, requests: Iterator[pb.WriteRequest], _: CallContext) -> pb.WriteResponse:
        first = next(requests, pb.WriteRequest())
        offset, (digest, compressed) = 0, _resource(_TO_WRITE, first.resource_name)
        with self._receiving(digest, compressed) as write:
            for each in itertools.chain([first], requests):
                if each.write_offset != offset:
                    raise InputError(
                        f"the upload of {digest} is at byte {offset}, not {each.write_offset}"
                    )
                data = each.data
                write(data)
                offset += len(data)
                if each.finish_write:
                    return pb.WriteResponse(committed_size=offset)
            raise InputError(f"the upload of {digest} ended before it was finished")

    def query_write_status(self, request: pb.Named, _: CallContext) -> pb.WriteResponse:
        """Nothing is kept of an upload that broke off, so it starts again."""
        digest, compressed = _resource(_TO_WRITE, request.name)
        if self._contents.missing([digest]):
            return pb.WriteResponse()
        return pb.WriteResponse(committed_size=-1 if compressed else digest.size, complete=True)

    def read(self, request: pb.ReadRequest, _: CallContext) -> Iterator[pb.ReadResponse]:
        digest, compressed = _resource(_TO_READ, request.resource_name)
        start, limit = request.read_offset, request.read_limit
        if not 0 <= start <= digest.size:
            raise StatusError(Code.OUT_OF_RANGE, f"the blob {digest} has no byte {start}")
        if limit < 0 or (limit and compressed):
            raise InputError("a read's limit cannot be negative, and a compressed read has none")
        chunks = self._chunks(digest, start, start + limit if limit else digest.size)
        for data in _compressed(chunks) if compressed else chunks:
            yield pb.ReadResponse(data=data)

    def _chunks(self, digest: Digest, start: int, end: int) -> Iterator[bytes]:
        """The last is held back until the whole file has matched its digest."""
        hasher, held = hashlib.sha256(), b""
        with self._contents.open(digest) as file:
            for offset in range(0, digest.size, _CHUNK):
                data = file.read(min(_CHUNK, digest.size - offset))
                hasher.update(data)
                if wanted := data[max(0, start - offset) : max(0, end - offset)]:
                    if held:
                        yield held
                    held = wanted
        if hasher.hexdigest() != digest.hash:
            raise self._contents.spoilt(digest, file)
        yield held


def _compressed(chunks: Iterator[bytes]) -> Iterator[bytes]:
    compressor = zstandard.ZstdCompressor(level=1).compressobj()
    yield from filter(None, map(compressor.compress, chunks))
    yield compressor.flush()
