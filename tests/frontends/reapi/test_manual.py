"""The commands of docs/remote.md, as they are written there."""

import contextlib
import json
import os
import shlex
import shutil
import stat
import subprocess

import pytest

from spawnfs.frontends.reapi.address import Address
from spawnfs.frontends.reapi.runner.buildbox import find_engine
from tests.frontends.reapi.runner.test_runner import Worker
from tests.frontends.reapi.test_access import as_a_stranger
from tests.support.manual import blocks, commands
from tests.support.project import eventually

PAGE = "docs/remote.md"
(SERVE,), TOKEN, STRATEGIES, (ENGINE, WORKER) = commands(PAGE)
(BAZELRC,) = blocks(PAGE, "text")

pytestmark = pytest.mark.slow


@contextlib.contextmanager
def ended(process):
    with process:
        try:
            yield process
        finally:
            process.terminate()
            process.communicate()


def test_serve(typed, alone):
    alone.write({"a": "text"})
    with ended(alone.start(*shlex.split(SERVE)[1:])) as server:
        printed = server.stdout.readline() + server.stdout.readline()
        assert printed == BAZELRC.replace("/home/you/.cache/spawnfs", str(alone.home))
        done = typed(STRATEGIES, SPAWNFS_HOME=str(alone.home))
    assert alone.read("b") == alone.read("c") == "text"
    assert json.loads(done.stdout)["race"].keys() == {"sandboxed", "remote"}
    assert "dropped out" not in done.stderr


def test_the_token(typed, project, server):
    """Only root can connect as another user. For the owner, the token is merely accepted."""
    shutil.copy(project.home / "state/serve.token", project.root)
    port = int(server.url.rpartition(":")[2])
    with as_a_stranger(port) if os.geteuid() == 0 else contextlib.nullcontext(server.url) as url:
        assert typed(TOKEN, server=url.removeprefix("grpc://")).stdout == "hello\n"
    header = f"authorization=Bearer {project.read('serve.token').strip()}"
    assert shlex.split(project.read("user.bazelrc")) == ["build", f"--remote_header={header}"]
    assert stat.S_IMODE((project.root / "user.bazelrc").stat().st_mode) == 0o600


def test_a_farms_worker(buildbox, shared_home, sockets, tmp_path):
    """No package that we install has `buildbox-worker`, so the test starts the runner itself."""
    env = {
        "PATH": f"{os.path.dirname(find_engine())}:{os.environ['PATH']}",
        "TMPDIR": str(sockets),
        "farm": buildbox.url.replace("grpc:", "http:"),
    }
    engine = ["sh", "-c", f"exec {ENGINE.removesuffix('&')}"]
    local = Address.parse(f"unix:{sockets}/casd.sock")
    flags = [f"--remote={local}", WORKER.partition("--runner-arg=")[2]]
    with ended(subprocess.Popen(engine, cwd=sockets, env=env, stderr=subprocess.DEVNULL)):
        eventually(local.answers)
        worker = Worker(tmp_path, shared_home, buildbox.url)
        assert worker.output("cat f", {"f": b"from the farm"}, flags) == "from the farm"
