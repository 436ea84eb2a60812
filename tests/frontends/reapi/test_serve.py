"""`spawnfs serve`."""

import itertools
import os
import re
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

import spawnfs
from spawnfs.base.reapi import messages, pb
from spawnfs.cli import serve
from tests.support.host import require_engine
from tests.support.project import Project, eventually, processes_of, sh, sleep_marker
from tests.support.reapi.raw import Raw, named
from tests.support.reapi.servers import Served


@pytest.mark.user
def test_a_life_on_a_private_socket(alone, sockets, engine):
    alone.needs("fuse-cached", "linux-sandbox")
    path = sockets / "new/s"
    with Served(alone, f"unix:{path}", sockets, engine, "--cache_results") as served:
        assert served.lines[0] == f"build --remote_executor=unix://{path}"
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        assert stat.S_IMODE(served.cache.stat().st_mode) == 0o700
        alone.defaults = {"remote_executor": served.url}
        assert alone.output(sh("echo 1")) == "1\n"

        assert "already listens" in alone.cli("serve", f"--listen=unix:{path}").stderr
        other = alone.cli("serve", f"--listen=unix:{sockets}/t", f"--cache_base={sockets}")
        assert "another server uses" in other.stderr

        assert "serving (linux-sandbox with fuse-cached)" in served.process.stderr.readline()
        assert len(served.engines()) == ("buildbox" in engine)
        for running in served.engines():
            assert running.rlimit(psutil.RLIMIT_NOFILE)[0] < 1024 + 32 * os.cpu_count()
            running.kill()
            assert "starting the engine again" in served.process.stderr.readline()
        assert alone.one(sh("echo 1"), remote_retries=10).details["cache_hit"]
        spawnfs.stop_daemon(home=alone.home)
        assert alone.output(sh("echo 2")) == "2\n"
    assert not path.exists()
    assert processes_of(sockets) == []


def test_killing_it_ends_the_engine_and_the_actions(project, sockets, engine):
    project.needs("fuse-cached", "linux-sandbox")
    marker = sleep_marker()
    with Served(project, f"unix:{sockets}/s", sockets, engine) as served:
        spawn = f'{{"argv": ["sleep", "{marker}"]}}'
        project.write({"spawn.json": spawn})
        flags = [f"--remote_executor={served.url}", "--remote_retries=0"]
        with project.start("run", *flags, "spawn.json") as client:
            eventually(lambda: processes_of(marker))
            served.process.kill()
            assert client.wait() == 125
    assert processes_of(marker, patience=30) == processes_of(sockets, patience=30) == []


def test_the_cache_is_bounded_and_hidden_from_actions(project, engine):
    project.needs("fuse-cached", "linux-sandbox")
    # Not in /tmp, which every sandbox hides anyway.
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as top,
        Served(project, f"unix:{top}/s", Path(top), "--cache_size=8M", engine) as served,
    ):
        project.defaults = {"remote_executor": served.url}
        for number in range(12):
            project.output(sh(f"head -c 1M /dev/urandom > o # {number}", outputs=["o"]))
        blobs = served.cache / "cas/objects"
        assert 0 < sum(path.stat().st_size for path in blobs.glob("*/*")) <= 8 << 20
        assert project.output(sh(f"ls {blobs}; [ -S {top}/s ] || echo no socket")) == "no socket\n"


def test_by_default_it_listens_in_the_home_and_needs_no_buildstream(sockets):
    project = Project(sockets / "cwd", sockets / "home").needs("fuse-cached", "linux-sandbox")
    project.write({"buildstream.py": "raise ImportError"})  # `python -m` looks here first.
    try:
        with Served(project, None, sockets) as served:
            assert served.url == f"unix://{project.home}/state/serve.sock"
            assert project.output(sh("echo 1"), remote_executor=served.url) == "1\n"
            assert served.engines() == [] and "no action" in project.cli("actions").stdout
    finally:
        spawnfs.stop_daemon(home=project.home)


def test_each_engine_takes_over_the_others_cache(project, sockets):
    require_engine()
    spawns, hits = [], []
    for engine in ("buildbox", "embedded", "buildbox"):
        spawns.append(sh("cat /proc/sys/kernel/random/uuid > $0", outputs=[f"o{len(spawns)}"]))
        spawns[-1].argv.append(spawns[-1].outputs[0])
        flags = [f"--engine={engine}", "--cache_results"]
        with Served(project, f"unix:{sockets}/s", sockets, *flags) as served:
            results = project.run(spawns, remote_executor=served.url)
        hits.append([result.details["cache_hit"] for result in results])
        assert {result.status for result in results} == {"ok"}
    assert hits == [[False], [True, False], [True, True, False]]


def test_results_are_cached_only_on_request(project, sockets, host, engine):
    """A host's tool is no part of an action's key."""

    def twice(spawn, *flags):
        with Served(project, f"unix:{sockets}/s", sockets, engine, *flags) as served:
            for _ in range(2):
                (host / "file").write_text(str(next(versions)))
                yield project.output(spawn, remote_executor=served.url)

    versions = itertools.count(1)
    kept, unkept = (sh(f"cat {host}/file # {name}") for name in "ab")
    assert [*twice(unkept)] == ["1", "2"]
    assert [*twice(unkept, "--cache_results")] == ["3", "3"]
    assert [*twice(kept, "--cache_results")] == ["5", "5"]
    assert [*twice(unkept)] == ["7", "8"]
    assert [*twice(kept, "--cache_results")] == ["5", "5"]
    assert len(list(sockets.glob("engine/actioncache/objects/*/*"))) == 2


def test_without_caching_a_clients_own_result_is_not_kept(project, sockets, engine):
    action, result = named(b"action"), pb.ActionResult(stdout_raw=b"x").SerializeToString()
    with Served(project, f"unix:{sockets}/s", sockets, engine) as served, Raw(served.url) as raw:
        update = pb.UpdateActionResultRequest(action_digest=action, action_result=result)
        assert raw.call(messages.UPDATE_ACTION_RESULT, update).stdout_raw == b"x"
    assert not list(served.cache.glob("actioncache/objects/*/*"))


def test_a_cache_directory_that_the_user_made_is_closed_to_others(project, sockets):
    (sockets / "engine").mkdir(0o755)
    with Served(project, f"unix:{sockets}/s", sockets) as served:
        assert stat.S_IMODE(served.cache.stat().st_mode) == 0o700


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--listen=nonsense", "not unix:PATH or HOST:PORT"),
        (f"--listen=unix:/tmp/{'x' * 120}", "at most 103 bytes"),
        ("--listen=unix:{sockets}/file", "is not a socket"),
        ("--engine_arg=--bind=127.0.0.1:1", "use --listen"),
        ("--cache_size=lots", "not a size"),
        ("--engine_arg=--no-such-option", "the engine did not start"),
        ("--engine_arg=--verbose --engine=embedded", "is for --engine=buildbox"),
        ("--engine=buildbox --workspace=.", "is for the embedded endpoint"),
        ("--workspace={sockets}/file", "is a file"),
    ],
)
def test_refusals(project, sockets, flag, message):
    (sockets / "file").write_text("kept")
    flags = [f"--listen=unix:{sockets}/s", f"--cache_base={sockets}"]
    done = project.cli("serve", *flags, *flag.format(sockets=sockets).split())
    assert done.returncode == 125 and message in done.stderr
    assert (sockets / "file").read_text() == "kept"


def test_without_the_extra(project, sockets):
    script = "import sys; sys.modules['buildstream'] = None; from spawnfs.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", script, "serve", f"--listen=unix:{sockets}/s", "--engine=buildbox"],
        env={**os.environ, "SPAWNFS_HOME": str(project.home), "PATH": str(sockets)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 125 and "pip install '.[remote]'" in done.stderr


def test_the_help_names_each_stager_that_is_accepted(project):
    refused = project.cli("serve", "--stager=symlink").stderr
    accepted = refused.partition("must be one of ")[2].strip().split(", ")
    (option,) = [each for each in serve.command.params if each.name == "stager"]
    assert re.split(", | or ", option.help.partition(".")[0]) == accepted
