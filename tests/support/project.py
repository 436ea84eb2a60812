"""An execroot and a home, and the ways to run spawns in them."""

import contextlib
import functools
import json
import os
import stat
import subprocess
import sys
import time
import uuid

import psutil

import spawnfs
from spawnfs import Options, Spawn, SpawnfsError
from spawnfs.execution.runtime import Runtime
from spawnfs.staging.area import try_lock
from tests.support.host import PYTHON, unavailable
from tests.support.kernels import FIRST_LINUX, SLOWNESS, require_linux

SPAWNFS = [sys.executable, "-m", "spawnfs"]
# bash, as it can open a TCP connection by itself.
CONNECT = "bash -c 'exec 3<>/dev/tcp/127.0.0.1/{port}'"


def sh(script, **fields):
    return Spawn(["/bin/sh", "-ec", script], **fields)


def eventually(condition, patience=30):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + patience * SLOWNESS
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


def processes_of(marker, patience=0, word=None):
    """The live processes that have `marker` within an argument, and `word` as a whole one.

    Choose among them with `word`: any may have ended by the time that a caller asks it more.
    """

    def matches(words):
        return any(str(marker) in each for each in words) and (word is None or word in words)

    deadline = time.monotonic() + patience
    while True:
        found = [process for process, words in _candidates(marker) if matches(words)]
        if not found or time.monotonic() >= deadline:
            return found
        time.sleep(0.02)


def _candidates(marker):
    """Processes with their arguments. Tests poll this, and psutil is slow to describe them all."""
    for pid in psutil.pids():
        with contextlib.suppress(OSError, psutil.Error):
            if sys.platform == "linux":
                with open(f"/proc/{pid}/cmdline", "rb", buffering=0) as file:
                    if os.fsencode(str(marker)) not in file.read():
                        continue
            process = psutil.Process(pid)
            yield process, process.cmdline()


def sleep_marker(seconds=600):
    """A duration by which `processes_of` finds one `sleep`."""
    return f"{seconds:.1f}{uuid.uuid4().int % 10**9}"


def has_ended(process):
    """Its descriptors too. It is a zombie before its other threads go, and has one thread before
    that one has closed them."""
    try:
        return (process.status(), process.num_threads()) == (psutil.STATUS_ZOMBIE, 1)
    except psutil.NoSuchProcess:
        return True


def snapshot(root):
    """Each path below `root`: None for a directory, ("link", target), or (bytes, executable)."""
    found = {}
    for directory, directories, files in os.walk(root):
        for name in directories + files:
            path = os.path.join(directory, name)
            mode = os.lstat(path).st_mode
            if stat.S_ISLNK(mode):
                value = ("link", os.readlink(path))
            elif stat.S_ISDIR(mode):
                value = None
            else:
                with open(path, "rb") as file:
                    value = (file.read(), bool(mode & 0o100))
            found[os.path.relpath(path, root)] = value
    return found


@functools.cache
def _obstacle(home, stager, backend):
    try:
        with Runtime(Options(home=home), lambda _: None) as runtime:
            runtime.prober.stager(stager, runtime.prober.backend(backend))
    except SpawnfsError as error:
        return str(error)
    return None


class Project:
    def __init__(self, root, home):
        self.root = root
        self.home = home
        self.defaults = {}
        root.mkdir(parents=True, exist_ok=True)

    def needs(self, stager="copy", backend="processwrapper-sandbox"):
        """Skips, or in CI fails, if this host cannot run the pair."""
        if reason := _obstacle(self.home, stager, backend):
            for name in filter(FIRST_LINUX.get, (stager, backend)):
                require_linux(FIRST_LINUX[name], name)
            unavailable(reason)
        return self

    def using(self, stager, backend="sandboxed"):
        self.defaults = {"stager": stager, "spawn_strategy": [backend]}
        return self if backend == "local" else self.needs(stager, backend)

    def write(self, files):
        for name, data in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data if isinstance(data, bytes) else data.encode())

    def read(self, name):
        return (self.root / name).read_text()

    def options(self, **options):
        return Options(**{"execroot": self.root, "home": self.home, **self.defaults, **options})

    def run(self, spawns, **options):
        return spawnfs.run(spawns, self.options(**options))

    def one(self, spawn, **options):
        (result,) = self.run(spawn, **options)
        return result

    def output(self, spawn, **options):
        """The standard output of a spawn that must succeed."""
        result = self.one(spawn, **options)
        assert result.status == "ok", result
        return os.fsdecode(result.stdout)

    def leftovers(self):
        """The directories of runs that have ended. A worker pool's, still in use, do not count."""
        found = []
        for path in self.home.glob("state/sandboxes/run-*"):
            if (lock := try_lock(str(path))) is not None:
                os.close(lock)
                found.append(path)
        return found

    def status(self):
        return spawnfs.daemon_status(home=self.home)

    def start(self, *arguments, prefix=(), env=None, **popen):
        """The command line, in the background."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.PIPE}
        return subprocess.Popen(
            [*prefix, *SPAWNFS, *map(str, arguments)],
            cwd=self.root,
            env={**os.environ, "SPAWNFS_HOME": str(self.home), **(env or {})},
            **{"errors": "surrogateescape", **pipes, **popen},
        )

    def cli(self, *arguments, stdin=None, **how):
        """`stdin` is text, or a value to send as JSON."""
        text = stdin if stdin is None or isinstance(stdin, str) else json.dumps(stdin)
        with self.start(*arguments, **how) as process:
            out, err = process.communicate(text)
        assert "Traceback" not in err, err
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def python(script, **fields):
    return Spawn([PYTHON, "-I", "-c", script], **fields)
