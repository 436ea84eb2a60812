"""Starting a session's spawns, ordering them, and cancelling one of them."""

import os
import signal
import threading
import time

import pytest
import trio

from spawnfs import Session, Spawn, SpawnfsError
from spawnfs.staging.outputs.landing import Landing
from spawnfs.staging.view import View
from tests.support.project import eventually, processes_of, sh, sleep_marker
from tests.support.reapi.servers import refuse
from tests.support.routes import LANDINGS, REMOTE, only

CANCELLED = ("skipped", "cancelled")


def outcome(handle):
    result = handle.result()
    return result.status, result.error


def sleeping(marker):
    """The `sleep` itself, and not the shell whose script names it."""
    return processes_of(marker, word=marker)


def test_one_spawn_ends_with_all_its_processes_and_lands_nothing(route):
    route.write({"kept": "old"})
    child, orphan, other = (sleep_marker() for _ in range(3))
    script = f"echo new | tee kept new d/f; (setsid sleep {orphan} &); sleep {child}"
    doomed = route.spawn(script, id="doomed", outputs=["kept", "new"], output_dirs=["d"])
    with Session(route.project.options()) as session:
        handle = session.start(doomed)
        follower = session.start(route.spawn("touch late", outputs=["late"], after=["doomed"]))
        bystander = session.start(route.spawn(f"sleep {other} || touch b", outputs=["b"]))
        eventually(lambda: all(map(sleeping, (child, orphan, other))))
        handle.cancel()
        handle.cancel()
        assert outcome(handle) == CANCELLED
        # A server kills its action only after it has agreed to.
        patience = 30 if route.name in REMOTE else 0
        assert processes_of(child, patience) + processes_of(orphan, patience) == []
        assert outcome(follower) == ("skipped", "it needs 'doomed', which did not succeed")
        assert not bystander.done()
        sleeping(other)[0].kill()
        assert outcome(bystander) == ("ok", None)
        bystander.cancel()
        assert outcome(bystander) == ("ok", None)
    handle.cancel()
    assert (sorted(os.listdir(route.root)), route.read("kept")) == (["b", "kept"], "old")
    assert route.project.leftovers() == []


@pytest.mark.parametrize("stager", ["fuse-cached", "fuse-direct", "fuse"])
def test_its_view_is_released_while_the_session_goes_on(alone, stager):
    with Session(alone.using(stager, "linux-sandbox").options()) as session:
        handle = session.start(sh("echo begun; sleep 600"))
        next(handle.output())
        assert alone.status()["views"] == 1
        handle.cancel()
        assert outcome(handle) == CANCELLED
        eventually(lambda: alone.status()["views"] == 0)


def cancelled_in(route, monkeypatch, owner, method, spawn):
    """The result of a spawn that is cancelled just as it calls that method."""
    real, reached, cancelled = getattr(owner, method), threading.Event(), threading.Event()

    def held(*arguments, **keywords):
        reached.set()
        assert cancelled.wait(60)
        time.sleep(0.05)  # Time for any other process to act on the news.
        return real(*arguments, **keywords)

    with Session(route.project.options()) as session:
        assert session.run(route.spawn("true")).status == "ok"  # Probes make views too.
        monkeypatch.setattr(owner, method, held)
        handle = session.start(spawn)
        assert reached.wait(60)
        handle.cancel()
        cancelled.set()
        return handle.result()


@only("fuse-cached", "copy-reuse", "local", "remote")
def test_one_that_is_being_staged_never_runs(route, monkeypatch):
    spawn = route.spawn("echo ran; touch o", outputs=["o"])
    result = cancelled_in(route, monkeypatch, View, "__enter__", spawn)
    assert (result.status, result.error, result.stdout) == (*CANCELLED, b"")
    assert os.listdir(route.root) == []


@only(*LANDINGS, "dynamic")
def test_once_outputs_begin_to_land_all_do(route, monkeypatch):
    spawn = route.spawn("touch a b", outputs=["a", "b"])
    result = cancelled_in(route, monkeypatch, Landing, "_make_way", spawn)
    assert (result.status, result.outputs) == ("ok", ["a", "b"])
    assert sorted(os.listdir(route.root)) == ["a", "b"]


def test_a_server_that_will_not_cancel_is_named(remote, proxy, caplog):
    proxy.always["CancelOperation"], marker = refuse("UNIMPLEMENTED"), sleep_marker()
    with Session(remote.options()) as session:
        handle = session.start(Spawn(["sleep", marker]))
        eventually(lambda: sleeping(marker))
        handle.cancel()
        assert outcome(handle) == CANCELLED
    assert "UNIMPLEMENTED, so a cancelled action may run on" in caplog.text
    assert processes_of(marker, patience=30) == []  # Ours also stops once its client has gone.


@pytest.fixture
def local(project):
    return project.using("auto", "local")


def test_queued_spawns_take_no_thread_and_end_at_once(local):
    with Session(local.options(jobs=1)) as session:
        first = session.start(sh("echo begun; sleep 600"))
        next(first.output())
        threads = threading.active_count()
        chain = [session.start(sh("touch ran", id="link"))]
        chain += [session.start(sh("touch ran", id="link", after=["link"])) for _ in range(1500)]
        last = session.start(sh("echo last"))
        assert threading.active_count() <= threads
        chain[0].cancel()
        assert all(handle.done() for handle in chain)
        assert outcome(chain[0]) == CANCELLED
        assert outcome(chain[-1]) == ("skipped", "it needs 'link', which did not succeed")
        with pytest.raises(TimeoutError):
            last.result(timeout=0)
        first.cancel()
    assert (last.result().stdout, os.listdir(local.root)) == (b"last\n", [])


def test_after_waits_for_the_latest_spawn_with_each_id(local):
    with Session(local.options()) as session:
        assert session.run(sh("exit 1", id="a")).status == "failed"
        assert "it needs 'a'" in session.run(sh("true", after=["a"])).error
        session.start(sh("until [ -e go ]; do sleep 0.01; done; echo a > a", id="a"))
        session.start(sh("echo b > b", id="b")).result()
        both = session.start(sh("cat a b", inputs=["a", "b"], after=["a", "b"]))
        local.write({"go": ""})
        assert both.result().stdout == b"a\nb\n"
        with pytest.raises(SpawnfsError, match="no earlier spawn of this session has the id 'c'"):
            session.start(sh("true", id="c", after=["c"]))


def test_bad_input_is_raised_by_the_result_and_stops_what_follows(local):
    with Session(local.options(jobs=1)) as session:
        bad = session.start(sh("true", id="bad", outputs=["../o"]))
        assert session.run(sh("true", after=["bad"])).status == "skipped"
        assert list(bad.output()) == []
        with pytest.raises(SpawnfsError, match="'outputs'"):
            bad.result()
    with pytest.raises(SpawnfsError, match="closed"):
        session.start(sh("true"))


def test_a_spawn_is_as_it_was_when_it_was_started(local):
    argv = ["sh", "-c", "umask"]
    with Session(local.options(jobs=1)) as session:
        first = session.start(sh("sleep 600"))
        before = os.umask(0o027)
        second = session.start(Spawn(argv))
        os.umask(before)
        argv[-1] = "echo changed"
        first.cancel()
    assert second.result().stdout == b"0027\n"


def test_an_exception_cancels_those_that_wait_too(local):
    with pytest.raises(KeyError), Session(local.options(jobs=1)) as session:
        spawns = [sh("sleep 600", id="a"), sh("true"), sh("true", after=["a"])]
        handles = list(map(session.start, spawns))
        raise KeyError
    assert list(map(outcome, handles)) == [CANCELLED] * 3


def test_an_interrupted_run_gives_up_its_place(local):
    main = threading.main_thread().ident
    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with Session(local.options(jobs=1)) as session:
            first = session.start(sh("sleep 600"))
            with pytest.raises(KeyboardInterrupt):
                threading.Timer(0.05, signal.pthread_kill, [main, signal.SIGUSR1]).start()
                session.run(sh("touch ran"))
            first.cancel()
            assert session.run(sh("ls")).stdout == b""
    finally:
        signal.signal(signal.SIGUSR1, previous)


async def test_trio_cancels_one_spawn_by_its_scope(sandbox):
    marker = sleep_marker()
    async with Session(sandbox.options()) as session:
        other = session.start(sh("sleep 600"))
        async with trio.open_nursery() as nursery:
            nursery.start_soon(session.run_async, sh(f"sleep {marker}"))
            nursery.start_soon(other.result_async)
            await trio.to_thread.run_sync(eventually, lambda: sleeping(marker))
            nursery.cancel_scope.cancel()
        assert (processes_of(marker), other.done()) == ([], False)
        other.cancel()
        assert (await other.result_async()).error == "cancelled"
        assert (await session.run_async(sh("echo on"))).stdout == b"on\n"
        unawaited = session.start(sh("true"))
    assert unawaited.result(timeout=0).status == "ok"


async def test_cancelling_trio_s_wait_at_the_end_of_the_block_cancels_the_spawns(sandbox):
    with trio.CancelScope() as scope:
        async with Session(sandbox.options()) as session:
            handle = session.start(sh("echo begun; sleep 600"))
            await anext(handle.output())
            scope.cancel()
    assert (scope.cancelled_caught, handle.done(), outcome(handle)) == (True, True, CANCELLED)
    assert sandbox.leftovers() == []
