"""Views of `fuse-direct` that the test itself uses, with no command and no sandbox."""

import collections
import contextlib
import os
import tempfile
from pathlib import Path

from spawnfs.base.home import Home
from spawnfs.daemon import wire
from spawnfs.daemon.client import DaemonClient
from spawnfs.vfs.manifest import build_tree


class Views(contextlib.AbstractContextManager):
    def __init__(self, project):
        self.project = project.needs("fuse-direct")
        self.client = DaemonClient.open(Home(project.home))
        self.scratch = self.report = None
        """Of the last view."""

    def __exit__(self, *_):
        self.client.close()

    def new_scratch(self):
        return Path(tempfile.mkdtemp(dir=self.project.root.parent))

    @contextlib.contextmanager
    def showing(self, inputs, scratch=None, *, as_set=False, checked=True, faults=0):
        tree, sets = build_tree(inputs, str(self.project.root)), ()
        if as_set:
            sets = (wire.pack(tree).hex(),)
            self.client.call(wire.DefineSet(sets[0], tree))
        self.scratch = scratch or self.new_scratch()
        own = {} if as_set else tree
        view = self.client.call(wire.CreateView("fuse-direct", own, sets, "b", str(self.scratch)))
        try:
            yield Path(view["path"])
            if checked:
                self.report = self.client.call(wire.CheckView(view["view"]))
                assert len(self.report["faults"]) == faults, self.report
        finally:
            self.client.call(wire.DestroyView(view["view"]))

    def status(self):
        return self.client.call(wire.GetStatus())

    @contextlib.contextmanager
    def counting(self):
        """Gives the requests that were made within the block, once that has ended."""
        spent, before = collections.Counter(), self._requests()
        yield spent
        spent.update(self._requests() - before)

    def _requests(self):
        return collections.Counter(self.status()["requests"].get("fuse-direct", {}))


def described(top, names=None):
    """Each path below `top` with its mode, links and contents: by listing, or by asking `names`."""
    found = {}
    for path in top.rglob("*") if names is None else (top / name for name in names):
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            status = path.lstat()
            if path.is_symlink():
                details = (os.readlink(path), status.st_nlink)
            else:
                details = (path.read_bytes(), status.st_nlink) if path.is_file() else ()
            found[str(path.relative_to(top))] = (oct(status.st_mode), *details)
    return found
