"""Running the same script under each stager and each strategy."""

import contextlib
import dataclasses
import os
import shutil
import stat
import subprocess
import uuid

import pytest

from spawnfs import Spawn
from spawnfs.staging.stagers.registry import STAGERS
from spawnfs.vfs.mounting import unmount
from tests.execution.workers.spawns import BARE_PYTHON, TOOL
from tests.support.host import unavailable
from tests.support.project import sh

FUSE = ["fuse-cached", "fuse-direct", "fuse"]
WORKERS = ["worker", "sandboxed-worker"]
REMOTE = ["remote", "dynamic"]
ROUTES = [*STAGERS, "local", *WORKERS, *REMOTE]
LANDINGS = ["fuse-cached", "local", "sandboxed-worker", "remote"]
"""One way for each route by which outputs reach the execroot."""


def only(*routes):
    return pytest.mark.parametrize("route", routes, indirect=True)


class Route:
    def __init__(self, project, name, request):
        self.project = project
        self.name = name
        self.root = project.root
        self.write, self.read = project.write, project.read
        if name in WORKERS:
            project.needs("fuse", "linux-sandbox")
            project.defaults = {"worker_sandboxing": name != "worker"}
        elif name in REMOTE:
            url = request.getfixturevalue("server").url
            project.defaults = {"remote_executor": url, "spawn_strategy": [name]}
        else:
            project.using(*(("auto", "local") if name == "local" else (name, "linux-sandbox")))

    def spawn(self, script, inputs=(), **fields):
        """A script of None stands for a program that does not exist."""
        inputs = inputs if isinstance(inputs, dict) else {path: path for path in inputs}
        if self.name not in WORKERS:
            # The server would answer from its cache.
            spawn = sh(f"{script} # {uuid.uuid4()}", inputs=inputs, **fields)
            return spawn if script else dataclasses.replace(spawn, argv=["no-such-tool"])
        tool = [*BARE_PYTHON, "-c", TOOL.read_text()] if script else ["no-such-tool"]
        return Spawn(
            [*tool, "@flags"],
            inputs={"flags": {"content": script or ""}, **inputs},
            requirements={"supports-workers": "1"},
            **fields,
        )

    def run(self, script, options=None, **fields):
        return self.project.one(self.spawn(script, **fields), **(options or {}))

    def said(self, script, options=None, **fields):
        result = self.run(script, options, **fields)
        assert result.status == "ok", result
        return (result.stderr if self.name in WORKERS else result.stdout).decode()


def fingerprints(root):
    """Each path below `root`, with all that a user would miss if it changed."""
    found, pending = {}, [root]
    while pending:
        for path in pending.pop().iterdir():
            status = path.lstat()
            if stat.S_ISDIR(status.st_mode):
                pending.append(path)
                details = ()
            else:
                data = os.readlink(path) if path.is_symlink() else path.read_bytes()
                details = (data, status.st_ino, status.st_mtime_ns)
            found[str(path.relative_to(root))] = (oct(status.st_mode), *details)
    return found


@contextlib.contextmanager
def mounted(source, point):
    bindfs = shutil.which("bindfs") or unavailable("bindfs is not installed")
    point.mkdir(parents=True, exist_ok=True)
    options = "attr_timeout=0,entry_timeout=0"
    subprocess.run([bindfs, "--no-allow-other", "-o", options, source, point], check=True)
    descriptor = os.open(point, os.O_PATH)
    try:
        yield
    finally:
        place = os.readlink(f"/proc/self/fd/{descriptor}")  # A faulty run may have moved it.
        os.close(descriptor)
        assert unmount(place)


def wait_for(path):
    return f"until [ -e {path} ]; do sleep 0.05; done"
