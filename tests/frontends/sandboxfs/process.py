"""The real `sandboxfs` command, as a client sees it."""

import json
import os
import select
import subprocess

from spawnfs.bench.bazel.offline import sandboxfs_program
from tests.support.host import mounts_under
from tests.support.project import eventually


def run(*arguments):
    return subprocess.run(
        [sandboxfs_program(), *arguments], input="", capture_output=True, text=True, timeout=60
    )


def mapping(path, target, writable=False):
    return {"path": path, "underlying_path": str(target), "writable": writable}


class Sandboxfs(subprocess.Popen):
    def __init__(self, path, *flags, env=None):
        self.path = path
        super().__init__(
            [sandboxfs_program(), *flags, path],
            env={"PATH": os.environ["PATH"], **(env or {})},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    def wait_until_mounted(self):
        eventually(lambda: self.poll() is not None or os.path.ismount(self.path))
        assert self.poll() is None, self.stderr.read()

    def is_mounted(self):
        return bool(mounts_under(self.path))

    def send(self, request):
        self.stdin.write(request if isinstance(request, bytes) else json.dumps(request).encode())
        self.stdin.flush()

    def reply(self):
        return json.loads(self.stdout.readline())

    def ask(self, request):
        self.send(request)
        assert select.select([self.stdout], [], [], 60)[0], "no reply came"
        return self.reply()

    def create(self, name, *mappings):
        reply = self.ask({"CreateSandbox": {"id": name, "mappings": mappings}})
        assert reply == {"id": name, "error": None}
        return self.path / name

    def destroy(self, name):
        assert self.ask({"DestroySandbox": name}) == {"id": name, "error": None}
