"""Every wait ends at the timeout or at a signal.

Nothing here is timed: what is slow or stopped stays so until the test has seen the run end.
"""

import contextlib
import json
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import spawnfs
from spawnfs.base import stalls
from tests.support.project import eventually, processes_of, sh, sleep_marker
from tests.support.routes import FUSE, Route, wait_for
from tests.support.slow_disk import slow_disk

HANG = 40
"""Seconds after which a run that should have ended counts as hung."""


@pytest.fixture
def impatient(monkeypatch):
    """For runs in this process, a shorter floor under each wait."""
    monkeypatch.setattr(stalls, "_SHORTEST", 2)


@contextlib.contextmanager
def stopped(processes):
    assert processes
    for process in processes:
        process.suspend()
    try:
        yield
    finally:
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.resume()


@pytest.mark.parametrize(
    ("name", "operation"),
    [
        *((name, operation) for name in [*FUSE, "copy"] for operation in ("read", "stat")),
        *((name, "read") for name in ("mfusepy", "symlink-reuse", "worker", "remote", "dynamic")),
    ],
)
def test_a_slow_file_delays_only_its_readers(alone, room, request, monkeypatch, name, operation):
    if name == "mfusepy":
        monkeypatch.setenv("SPAWNFS_FUSE_BINDING", name)
    route = Route(alone, name.replace("mfusepy", "fuse"), request)
    route.write({"plain": "p"})
    options = {"keep_going": True, "jobs": 2, "local_termination_grace_seconds": 0.1}
    inputs = {"quick": f"{room}/disk/quick", "plain": "plain"}
    slow = route.spawn("cat slow", {"slow": f"{room}/disk/slow"}, timeout=1)
    others = [route.spawn("cat quick plain", inputs, timeout=HANG) for _ in range(3)]
    with ThreadPoolExecutor() as pool, slow_disk(room / "disk", operation) as began:
        (room / "disk/quick").stat()  # That disk looks up one new name at a time.
        run = pool.submit(alone.run, [slow, *others], **options)
        began()
        meanwhile = pool.submit(alone.run, others, **options).result(HANG)
        first, *rest = run.result(HANG)
        afterwards = pool.submit(alone.run, others, **options).result(HANG)
    assert first.status == "timeout"
    assert {r.stdout + r.stderr for r in (*meanwhile, *rest, *afterwards)} == {b"datap"}


@pytest.mark.parametrize("stager", ["fuse-cached", "copy"])
def test_a_signal_ends_a_wait_for_a_slow_file(alone, room, stager):
    alone.needs(stager)
    alone.write({"spawn": json.dumps({"argv": ["cat", "f"], "inputs": {"f": f"{room}/disk/slow"}})})
    with contextlib.ExitStack() as stack, slow_disk(room / "disk", "read") as began:
        run = stack.enter_context(alone.start("run", "--stager", stager, "spawn"))
        began()
        run.terminate()
        assert run.wait(HANG) == 128 + signal.SIGTERM


class Paused:
    """A run whose command waits, and then reads a cold input."""

    def __init__(self, project, room, flags, timeout):
        project.write({"in": "new", "out": "earlier"})
        self.project, self.room = project, room
        script = f"touch {room}/reached; {wait_for(room / 'go')}; cat in > out; sleep 600"
        flags = [*flags, "--sandbox_writable_path", room, "-i", "in", "-o", "out"]
        flags += ["--timeout", timeout, "--local_termination_grace_seconds=0.1"]
        self.run = project.start("run", *flags, "--", "sh", "-c", script)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.run.kill()
        self.run.communicate()
        assert processes_of(self.room, patience=10) == []

    def ends(self, how):
        if how == "signal":
            self.run.terminate()
        return self.run.wait(HANG)


ENDINGS = pytest.mark.parametrize(("how", "timeout"), [("timeout", 3), ("signal", 0)])
CODES = {"timeout": 142, "signal": 128 + signal.SIGTERM}


@ENDINGS
@pytest.mark.parametrize("stager", ["fuse-cached", "fuse"])
def test_the_daemon_is_stopped_during_a_spawn(alone, room, stager, how, timeout):
    alone.needs(stager, "linux-sandbox")
    daemon = psutil.Process(alone.status()["pid"])
    with Paused(alone, room, ["--stager", stager], timeout) as paused:
        eventually((room / "reached").exists)
        with stopped([daemon]):
            (room / "go").touch()
            assert paused.ends(how) == CODES[how]
    assert alone.read("out") == "earlier"
    assert alone.output(sh("cat in", inputs=["in"]), stager=stager) == "new"
    assert alone.leftovers() == []


@ENDINGS
def test_the_daemon_is_stopped_before_the_run(alone, room, how, timeout):
    alone.needs("fuse-cached", "linux-sandbox")
    daemon = psutil.Process(alone.status()["pid"])
    with stopped([daemon]), Paused(alone, room, [], timeout) as paused:
        eventually(psutil.Process(paused.run.pid).children)
        assert paused.ends(how) == (125 if how == "timeout" else CODES[how])
        assert how == "signal" or "waiting 5 s for the daemon" in paused.run.stderr.read()


@ENDINGS
@pytest.mark.parametrize("strategy", ["linux-sandbox", "local"])
def test_the_launcher_is_stopped(project, room, strategy, how, timeout):
    project.needs("fuse-cached", "linux-sandbox")
    with Paused(project, room, ["--spawn_strategy", strategy], timeout) as paused:
        eventually((room / "reached").exists)
        with stopped(psutil.Process(paused.run.pid).children()):
            assert paused.ends(how) == CODES[how]
            assert processes_of(room, patience=10) == []


def test_an_idle_launcher_is_stopped(project):
    spawns = [
        sh("true", timeout=1),
        sh("true # " + "x" * 100_000, timeout=1, env={"A": "x" * 130_000}),
    ]
    me = psutil.Process()
    before = set(me.children())

    def stop_them(_):
        for launcher in set(me.children()) - before:
            launcher.suspend()

    options = project.options(jobs=1, keep_going=True, spawn_strategy=["local"])
    with ThreadPoolExecutor() as pool:
        run = pool.submit(spawnfs.run, spawns * 2, options, on_result=stop_them)
        assert len(run.result(HANG)) == 4
    assert set(me.children()) == before


@pytest.mark.parametrize("name", ["worker", "remote"])
def test_another_process_is_stopped_while_it_runs_the_spawn(alone, room, request, name):
    route = Route(alone, name, request)
    route.write({"out": "earlier"})
    route.said("true")
    if name == "worker":
        others = processes_of(alone.home, word="spawnfs.host_process")
    else:
        others = [psutil.Process(request.getfixturevalue("server").process.pid)]
    marker = sleep_marker(61)
    with ThreadPoolExecutor() as pool:
        run = pool.submit(route.run, f"sleep {marker}", outputs=["out"], timeout=4)
        eventually(lambda: processes_of(marker))
        with stopped(others):
            result = run.result(HANG)
    assert (result.status, route.read("out")) == ("timeout", "earlier")
    assert "gave up after waiting" in result.error


def test_the_daemon_of_a_server_is_stopped(project, request):
    route = Route(project, "remote", request)
    route.said("true")
    with ThreadPoolExecutor() as pool, stopped([psutil.Process(project.status()["pid"])]):
        result = pool.submit(route.run, "true", {"remote_retries": 0}, timeout=1).result(HANG)
    assert "waiting 5 s for the daemon" in result.error


@pytest.mark.parametrize("name", ["worker", "remote"])
def test_waiting_in_a_queue_is_no_stall(project, request, impatient, name):
    route = Route(project, name, request)
    route.said("true")
    marker = sleep_marker(4.5)
    first = [route.spawn(f"sleep {marker}") for _ in range(1 if name == "worker" else 4)]
    options = {"jobs": 5, "worker_max_instances": 1}
    with ThreadPoolExecutor() as pool:
        run = pool.submit(project.run, first, **options)
        eventually(lambda: processes_of(marker, word="sleep"))
        assert route.run("true", options, timeout=1).status == "ok"
        assert {result.status for result in run.result(HANG)} == {"ok"}
