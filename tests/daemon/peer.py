"""A client of the daemon, written from docs/protocol.md alone."""

import socket
import struct

import msgpack

import spawnfs
from spawnfs.base.services.service import short_address


class Peer(socket.socket):
    def __init__(self, project, hello=True):
        super().__init__(socket.AF_UNIX)
        spawnfs.start_daemon(home=project.home)
        self.settimeout(60)
        with short_address(str(project.home / "state/daemon.sock")) as address:
            self.connect(address)
        if hello:
            assert self.ask(op="hello", version=1)["version"] == 1

    def reply(self):
        with self.makefile("rb", buffering=0) as stream:
            (size,) = struct.unpack(">I", stream.read(4))
            body = b""
            while len(body) < size:
                body += stream.read(size - len(body))
        return msgpack.unpackb(body)

    def raw(self, body):
        self.sendall(struct.pack(">I", len(body)) + body)
        return self.reply()

    def ask(self, **request):
        return self.raw(msgpack.packb(request))
