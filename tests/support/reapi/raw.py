"""A client that says exactly what a test tells it to, right or wrong."""

import contextlib

from spawnfs.base.reapi import messages, pb
from spawnfs.base.reapi.digests import digest_field, digest_of
from spawnfs.base.reapi.messages import Code, StatusError
from spawnfs.execution.remote.channel import Caller, Channel, Endpoint
from tests.support.reapi.trees import Blobs


def named(data):
    return digest_field(digest_of(data))


class Raw(contextlib.AbstractContextManager):
    def __init__(self, url, instance="", headers=()):
        self.instance = instance
        self.channel = Channel(Endpoint(url, instance, headers))
        self._caller = Caller(self.channel)

    def __exit__(self, *_):
        self.channel.close()

    def call(self, method, request):
        return self._caller.once(method, request)

    def stream(self, method, request):
        call = self.channel.stream(method, request, 60)
        with self._caller.watching(call):
            return list(call)

    def missing(self, *contents):
        """Those of `contents` that the server asks for."""
        request = pb.BlobList(instance_name=self.instance, digests=list(map(named, contents)))
        lacking = self.call(messages.FIND_MISSING_BLOBS, request).digests
        return [data for data in contents if named(data) in lacking]

    def put(self, *uploads):
        """Each is bytes or a BlobUpload. Gives their statuses."""
        requests = [
            pb.BlobUpload(digest=named(each), data=each) if isinstance(each, bytes) else each
            for each in uploads
        ]
        reply = self.call(
            messages.BATCH_UPDATE_BLOBS, pb.BatchUpdateBlobsRequest(requests=requests)
        )
        return [Code(each.status.code) for each in reply.responses]

    def start_write(self, resource, chunks, *, finish=True):
        def requests():
            offset = 0
            for chunk in chunks:
                yield pb.WriteRequest(resource_name=resource, write_offset=offset, data=chunk)
                offset += len(chunk)
            if finish:
                yield pb.WriteRequest(write_offset=offset, finish_write=True)

        return self.channel.start(messages.WRITE, requests(), 60)

    def write(self, resource, chunks, **how):
        call = self.start_write(resource, chunks, **how)
        with self._caller.watching(call):
            return call.result().committed_size

    def read(self, resource, **fields):
        request = pb.ReadRequest(resource_name=resource, **fields)
        return b"".join(each.data for each in self.stream(messages.READ, request))

    def action(self, script, inputs=None, *, without=(), action=None, **command):
        """Uploads what the server lacks, and gives the request that runs it."""
        blobs = Blobs()
        message = blobs.action(script, inputs, action, **command)
        digest = blobs.add(message)
        self.uploaded = [data for data in self.missing(*blobs.values()) if data not in without]
        assert set(self.put(*self.uploaded)) <= {Code.OK}
        return pb.ExecuteRequest(instance_name=self.instance, action_digest=digest)

    def execute(self, request):
        *_, last = self.stream(messages.EXECUTE, request)
        assert last.done
        return pb.ExecuteResponse.FromString(last.response.value)

    def run(self, *arguments, **more):
        return self.execute(self.action(*arguments, **more))

    def output(self, *arguments, **more):
        return self.printed(self.run(*arguments, **more))

    def printed(self, response):
        assert (response.status.code, response.result.exit_code) == (0, 0), response
        digest = response.result.stdout_digest
        return self.read(f"blobs/{digest.hash}/{digest.size_bytes}")


def code_of(call):
    try:
        call()
    except StatusError as error:
        return error.code
    return Code.OK


def asked_again(response):
    """The blobs that a response tells its client to upload."""
    status = response.status
    assert status.code == Code.FAILED_PRECONDITION, response
    error = StatusError(status.code, status.message, status.details)
    return [each.subject for each in error.detail(pb.PreconditionFailure).violations]
