"""A farm on a Unix socket: BuildGrid's server, and a bot for each of its instances."""

import contextlib
import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from tests.support.host import unavailable
from tests.support.project import eventually

INSTANCES = ("", "team/linux")
_ENVIRONMENT = Path(sys.prefix, "share/buildgrid")
_RUNNER = Path(sysconfig.get_path("scripts"), "spawnfs-runner")
_BOT = Path(__file__).with_name("buildgrid_bot.py")

# An SQL connection with an empty address is a temporary SQLite file. The intervals are a second by
# default, which each action would wait for several times.
_INSTANCE = """
  - name: "{name}"
    services:
      - !cas
        storage: &blobs{n} !disk-storage {{path: "{blobs}"}}
      - !bytestream {{storage: *blobs{n}}}
      - !action-cache
        cache: &results{n} !lru-action-cache {{storage: *blobs{n}, max-cached-refs: 1000}}
      - !execution
        scheduler: !sql-scheduler
          sql: !sql-connection {{connection-string: "", connection-timeout: 60}}
          storage: *blobs{n}
          action-cache: *results{n}
          poll-interval: 0.05
          bot-poll-interval: 0.05
          assigners:
            - !priority-age-assigner {{interval: 0.05, jitter-factor: 0.01, failure-backoff: 0.05}}
"""


class Farm:
    """The instances share nothing."""

    def __init__(self, directory):
        self._directory = directory
        self.url = f"unix:{directory}/socket"

    def evict_all(self):
        for path in list(self._directory.glob("blobs*/cas/objects/*/*")):
            path.unlink()

    def configuration(self):
        channel = f'!channel {{address: "{self.url}", insecure-mode: true}}'
        return f"server: [{channel}]\nthread-pool-size: 32\ninstances:" + "".join(
            _INSTANCE.format(n=n, name=name, blobs=self._directory / f"blobs{n}")
            for n, name in enumerate(INSTANCES)
        )


@contextlib.contextmanager
def _running(directory, *arguments):
    """What the process prints goes to pytest, which shows it beside a failure."""
    # -P keeps the modules beside the bot from hiding any of the same name.
    command = [_ENVIRONMENT / "bin/python", "-P", *arguments]
    with subprocess.Popen(command, env={**os.environ, "TMPDIR": str(directory)}) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def buildgrid(home):
    """The runners use the daemon of `home`."""
    if not (_ENVIRONMENT / "installed").exists():
        unavailable("run `scripts/system-packages test`, which installs BuildGrid")
    with contextlib.ExitStack() as stack:
        # A socket's path is limited.
        top = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="spawnfs-", dir="/tmp")))
        farm, ready = Farm(top), top / "pid"
        (top / "server.yml").write_text(farm.configuration())
        start = [_ENVIRONMENT / "bin/bgd", "server", "start", f"--pid-file={ready}"]
        server = stack.enter_context(_running(top, *start, top / "server.yml"))
        for name in INSTANCES:
            stack.enter_context(_running(top, _BOT, farm.url, name, _RUNNER, f"--home={home}"))
        eventually(lambda: ready.exists() or server.poll() is not None, patience=120)
        assert server.poll() is None, "BuildGrid did not start"
        yield farm
