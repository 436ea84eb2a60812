"""Which worker serves a request, and when one is retired."""

import dataclasses
import os
import shutil

import pytest

import spawnfs
from tests.execution.workers.spawns import install, is_gone, meeting, pid, request, said
from tests.support.project import eventually


@pytest.mark.user
def test_workers_outlive_runs_and_stop_with_the_daemon(alone):
    ways = [{"worker_sandboxing": False}, {"worker_sandboxing": True}]
    first, second = ([alone.one(request(":"), **route) for route in ways] for _ in range(2))
    assert list(map(pid, first)) == list(map(pid, second))
    assert [each.details["worker"]["requests"] for each in first + second] == [1, 1, 2, 2]
    spawnfs.stop_daemon(home=alone.home)
    assert all(is_gone(pid(each)) for each in first)
    assert not list(alone.home.glob("state/sandboxes/run-*"))


def test_the_key(project):
    plain = request(":")
    others = [
        request(":", mnemonic="Other"),
        request(":", flags=["--more"]),
        request(":", env={"A": "1"}),
        request(":", inputs=["tool.py"], tools=["tool.py"]),
    ]
    alias = dataclasses.replace(
        plain, mnemonic="X", requirements={**plain.requirements, "worker-key-mnemonic": "Spawn"}
    )
    pids = list(map(pid, project.run([plain, *others, alias, request("true")], jobs=1)))
    assert len(set(pids)) == 5 and pids[0] == pids[-2] == pids[-1]


@pytest.mark.parametrize("sandboxed", [False, True])
def test_a_changed_tool_restarts_the_worker(project, sandboxed):
    project.write({"lib/d/code": "1", "data": "1", "real": "1"})
    (project.root / "link").symlink_to("real")
    inputs = {"lib": "lib", "data": "data", "real": "real", "link": {"symlink": "real"}}
    spawn = request("cat lib/d/code", inputs=inputs, tools=["lib", "link"])

    def after(files):
        project.write(files)
        result = project.one(spawn, worker_sandboxing=sandboxed)
        assert said(result) == project.read("lib/d/code")
        return pid(result)

    last = after({})
    assert after({"data": "2", "lib/d/code": "1"}) == last
    for change in [{"lib/d/code": "2"}, {"real": "2"}, {"tool.py": project.read("tool.py") + "#"}]:
        old, last = last, after(change)
        assert last != old
        eventually(lambda old=old: is_gone(old))


def test_a_replaced_execroot_restarts_the_worker(project):
    spawn = request("echo made > o", outputs=["o"])
    before = project.one(spawn)
    shutil.rmtree(project.root)
    after = install(project).one(spawn)
    assert pid(after) != pid(before) and project.read("o") == "made\n"


def test_instances_of_one_key_are_bounded(project, room):
    spawns = [request(meeting(room, n, 2)) for n in range(8)]
    results = project.run(spawns, jobs=6, worker_max_instances=2)
    assert {result.status for result in results} == {"ok"} and len(set(map(pid, results))) == 2


def test_a_full_pool_gives_up_the_least_recently_used(project):
    results = project.run(
        [request(":", mnemonic=name) for name in "ABAC"], jobs=1, worker_max_total=2
    )
    assert [is_gone(pid(result)) for result in results] == [False, True, False, False]


def test_a_pool_of_one_serves_many_keys_in_turn(project):
    spawns = [request("mkdir busy; sleep 0.02; rmdir busy", mnemonic=name) for name in "ABCABC"]
    results = project.run(spawns, jobs=4, worker_max_total=1)
    assert [result.status for result in results] == ["ok"] * 6


def test_the_largest_worker_goes_when_memory_is_short(alone):
    spawns = [request(":", mnemonic="Small"), request("!grow 150"), request(":")]
    small, large, fresh = alone.run(spawns, jobs=1, worker_memory_limit_mb=120)
    assert large.status == "ok" and pid(fresh) != pid(large)
    eventually(lambda: is_gone(pid(large)))
    assert not is_gone(pid(small))


def test_an_idle_worker_retires(project):
    kept = project.one(request(":", mnemonic="Kept"))
    brief = project.one(request(":"), worker_idle_timeout=0.1)
    eventually(lambda: is_gone(pid(brief)))
    assert not is_gone(pid(kept))


def test_the_log_is_bounded(project):
    result = project.one(request("yes | head -c 3000000 >&$ERR; echo end >&$ERR"))
    log = result.details["worker"]["log"]

    def ended():
        with open(log, "rb") as file:
            return file.read().endswith(b"end\n")

    eventually(ended)
    assert result.status == "ok" and os.path.getsize(log) <= 1 << 20
