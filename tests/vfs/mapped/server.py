"""A mapped filesystem in a process of its own, as pyfuse3 allows one mount for each."""

import contextlib
import multiprocessing.connection
import os
import subprocess
import sys

from spawnfs.base.errors import SpawnfsError, UnavailableError
from spawnfs.vfs.mapped.filesystem import MappedFilesystem
from spawnfs.vfs.mapped.mount import mount_mapped
from spawnfs.vfs.mapped.view import FOREVER, MappedView
from spawnfs.vfs.mounting import unmount
from spawnfs.vfs.report import ViewReport


class Remote:
    """Calls the methods of `_Served` in the other process."""

    def __init__(self, path, connection):
        self.path = path
        self._connection = connection

    def __getattr__(self, method):
        def call(*arguments, **options):
            self._connection.send((method, arguments, options))
            result = self._connection.recv()
            if isinstance(result, Exception):
                raise result
            return result

        return call


@contextlib.contextmanager
def serve(path, binding="pyfuse3"):
    from tests.support.host import unavailable

    path.mkdir()
    ours, theirs = multiprocessing.Pipe()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, __file__, str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            env={**os.environ, "SPAWNFS_FUSE_BINDING": binding},
            umask=0o077,
        )
    try:
        remote = Remote(path, ours)
        try:
            remote.start(str(path))
        except UnavailableError as error:
            unavailable(str(error))
        yield remote
    finally:
        ours.close()
        try:
            assert process.wait(20) == 0
        finally:
            process.kill()
            unmount(str(path))


class _Served:
    mount = None

    def start(self, path):
        self.fs = MappedFilesystem(frozenset([path]), ttl=60)
        self.mount = mount_mapped(path, self.fs)

    def add_spawn(self, name, tree, scratch, audit=False):
        view = MappedView(self.fs.shared, FOREVER, private=True, report=ViewReport.start(audit))
        self.fs.add_view(name, view, tree, str(scratch))

    def add_lasting(self, name, tree):
        self.fs.add_view(name, MappedView(self.fs.shared, 0), tree)

    def add_verbatim(self, name, tree):
        self.fs.add_view(name, MappedView(self.fs.shared, 60, verbatim=True), tree)

    def change(self, name, tree):
        return self.fs.change_view(name, tree)

    def remove(self, name):
        return self.fs.remove_view(name)

    def forget(self, view, name):
        """As memory pressure would make the kernel do."""
        self.fs.shared.kernel.drop_entry(self.fs.root.views[view], name)

    def requests(self, kind):
        return self.mount.request_counts().get(kind, 0)

    def inodes_below(self, name):
        """How many files and directories on disk the kernel holds inside this view."""
        root, held = self.fs.root.views[name], self.mount._operations.inodes.copy().values()
        return sum(getattr(node, "view", None) is root.view and node is not root for node in held)

    def inodes(self):
        return self.mount.inode_count()


def _main():
    served = _Served()
    connection = multiprocessing.connection.Connection(int(sys.argv[1]))
    with contextlib.suppress(EOFError):
        while True:
            method, arguments, options = connection.recv()
            try:
                connection.send(getattr(served, method)(*arguments, **options))
            except SpawnfsError as error:
                connection.send(error)
    if served.mount is not None:
        served.mount.close()


if __name__ == "__main__":
    _main()
