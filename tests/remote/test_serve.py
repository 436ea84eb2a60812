"""`spawnfs serve`."""

import os
import stat
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest

import spawnfs
from tests.project import eventually, processes_of, sh
from tests.remote.servers import Served


@pytest.mark.user
def test_a_life_on_a_private_socket(alone, sockets):
    alone.needs("fuse-cached", "linux-sandbox")
    path = sockets / "new/s"
    with Served(alone, f"unix:{path}", sockets) as served:
        assert served.lines[0] == f"build --remote_executor=unix://{path}"
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        assert stat.S_IMODE(served.cache.stat().st_mode) == 0o700
        alone.defaults = {"remote_executor": served.url}
        assert alone.output(sh("echo 1")) == "1\n"

        assert "already listens" in alone.cli("serve", f"--listen=unix:{path}").stderr
        other = alone.cli("serve", f"--listen=unix:{sockets}/t", f"--cache_base={sockets}")
        assert "another server uses" in other.stderr

        assert "serving (linux-sandbox with fuse-cached)" in served.process.stderr.readline()
        served.engines()[0].kill()
        assert "starting the engine again" in served.process.stderr.readline()
        assert alone.one(sh("echo 1"), remote_retries=10).details["cache_hit"]
        spawnfs.stop_daemon(home=alone.home)
        assert alone.output(sh("echo 2")) == "2\n"
    assert not path.exists()
    assert processes_of(sockets) == []


def test_killing_it_ends_the_engine_and_the_actions(project, sockets):
    project.needs("fuse-cached", "linux-sandbox")
    marker = f"600.{uuid.uuid4().int % 10**9}"
    with Served(project, f"unix:{sockets}/s", sockets) as served:
        spawn = f'{{"argv": ["sleep", "{marker}"]}}'
        project.write({"spawn.json": spawn})
        flags = [f"--remote_executor={served.url}", "--remote_retries=0"]
        with project.start("run", *flags, "spawn.json") as client:
            eventually(lambda: processes_of(marker))
            served.process.kill()
            assert client.wait() == 125
    assert processes_of(marker, patience=30) == processes_of(sockets, patience=30) == []


def test_the_cache_is_bounded_and_hidden_from_actions(project):
    project.needs("fuse-cached", "linux-sandbox")
    # Not in /tmp, which every sandbox hides anyway.
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as top,
        Served(project, f"unix:{top}/s", Path(top), "--cache_size=8M") as served,
    ):
        project.defaults = {"remote_executor": served.url}
        for number in range(12):
            project.output(sh(f"head -c 1M /dev/urandom > o # {number}", outputs=["o"]))
        blobs = served.cache / "cas/objects"
        assert 0 < sum(path.stat().st_size for path in blobs.glob("*/*")) <= 8 << 20
        assert project.output(sh(f"ls {blobs}; [ -S {top}/s ] || echo no socket")) == "no socket\n"


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--listen=nonsense", "not unix:PATH or HOST:PORT"),
        (f"--listen=unix:/tmp/{'x' * 120}", "at most 103 bytes"),
        ("--listen=unix:{sockets}/file", "is not a socket"),
        ("--cache_size=lots", "not a size"),
        ("--engine_arg=--no-such-option", "the engine did not start"),
    ],
)
def test_refusals(project, sockets, flag, message):
    (sockets / "file").write_text("kept")
    flags = [f"--listen=unix:{sockets}/s", f"--cache_base={sockets}", flag.format(sockets=sockets)]
    done = project.cli("serve", *flags)
    assert done.returncode == 125 and message in done.stderr
    assert (sockets / "file").read_text() == "kept"


@pytest.mark.parametrize(
    ("absent", "arguments"),
    [
        ("grpc", ["serve", "--listen=unix:{sockets}/s"]),
        ("grpc", ["run", "--remote_executor=unix:{sockets}/s", "--", "true"]),
        ("buildstream", ["serve", "--listen=unix:{sockets}/s"]),
    ],
)
def test_without_the_extra(project, sockets, absent, arguments):
    script = f"import sys; sys.modules[{absent!r}] = None; from spawnfs.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", script, *(word.format(sockets=sockets) for word in arguments)],
        env={**os.environ, "SPAWNFS_HOME": str(project.home), "PATH": str(sockets)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 125 and "pip install '.[remote]'" in done.stderr
