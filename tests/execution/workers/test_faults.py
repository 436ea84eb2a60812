"""A worker that dies, hangs or writes noise fails only what is in flight, and is replaced."""

import dataclasses
import json
import os
import signal

import psutil
import pytest

from tests.execution.workers.spawns import (
    BARE_PYTHON,
    MULTIPLEX,
    is_gone,
    meeting,
    pid,
    request,
    said,
)
from tests.support.project import eventually

LOG = "echo last words >&$ERR"
HANG = "sleep 600"


@pytest.mark.parametrize(("protocol", "sandboxed"), [("proto", True), ("json", False)])
@pytest.mark.parametrize(
    ("script", "status", "code", "shown"),
    [
        (f"kill -9 $WORKER; {HANG}", "failed", 137, "exited with code 137"),
        ("echo Picked up options >&$OUT", "failed", 1, "Picked up options"),
        (f"echo hi >&$OUT; {HANG}", "failed", 1, "held:\n  hi"),
        (f"kill -STOP $WORKER; {HANG}", "timeout", 142, "timed out after 1 s"),
    ],
    ids=["dies", "noise", "noise alone", "hangs"],
)
def test_a_fault_fails_one_request(project, protocol, sandboxed, script, status, code, shown):
    good = request("echo fine", protocol=protocol)
    limit = 1 if status == "timeout" else None
    bad = request(f"echo 1 > o; {LOG}; {script}", protocol=protocol, timeout=limit, outputs=["o"])
    before, failed, after = project.run(
        [good, bad, good], jobs=1, keep_going=True, worker_sandboxing=sandboxed
    )
    assert (failed.status, failed.exit_code, failed.outputs) == (status, code, ["o"])
    assert shown in failed.error and failed.error.endswith("ends:\n  last words")
    assert said(before) == said(after) == "fine\n"
    assert pid(before) == pid(failed) != pid(after) and is_gone(pid(failed))


@pytest.mark.parametrize("sandboxed", [False, True])
def test_a_worker_that_cannot_start(project, sandboxed):
    def starting(*argv):
        return dataclasses.replace(request(":"), argv=[*argv, "@flags"])

    spawns = [
        starting("./absent"),
        starting(*BARE_PYTHON, "-c", "raise SystemExit('no such flag')"),
    ]
    absent, usage = project.run(spawns, keep_going=True, worker_sandboxing=sandboxed)
    assert absent.exit_code == 127 and "cannot run './absent'" in absent.error
    assert usage.exit_code == 1 and "no such flag" in usage.error


def test_a_worker_that_never_reads_still_times_out(project):
    deaf = [*BARE_PYTHON, "-c", "import time; time.sleep(600)", "@flags"]
    result = project.one(dataclasses.replace(request("x\n" * 100_000, timeout=0.2), argv=deaf))
    assert result.status == "timeout" and is_gone(pid(result))


def test_an_answer_to_no_request_is_noise(project):
    script = """echo '{"requestId": 99}' >&$OUT; sleep 600"""
    result = project.one(request(script, "multiplex-workers", protocol="json"))
    assert "answers no request" in result.error and "request_id=99" in result.error


def test_faults_between_requests_fail_nothing(project):
    quits, replaced = project.run([request("!quit"), request(":")], jobs=1)
    os.kill(pid(replaced), signal.SIGKILL)
    last = project.one(request(":"))
    assert [each.status for each in (quits, replaced, last)] == ["ok"] * 3
    assert len({pid(quits), pid(replaced), pid(last)}) == 3


def test_a_multiplex_death_fails_those_in_flight_and_no_others(project, room):
    spawns = [
        request(f"{meeting(room, 'a', 3)}; kill -9 $WORKER; {HANG}", *MULTIPLEX),
        request(f"{meeting(room, 'b', 3)}; {HANG}", *MULTIPLEX),
        request(meeting(room, "c", 3), *MULTIPLEX, mnemonic="Other"),
    ]
    results = project.run(spawns, jobs=3, keep_going=True)
    assert [result.status for result in results] == ["failed", "failed", "ok"]
    assert said(project.one(request("echo again", *MULTIPLEX))) == "again\n"


@pytest.mark.parametrize(("protocol", "supports"), [("proto", MULTIPLEX), ("json", ["workers"])])
@pytest.mark.parametrize("obeys", [True, False])
def test_a_timeout_cancels_before_it_kills(project, protocol, supports, obeys):
    how = {"protocol": protocol, "flags": [] if obeys else ["--deaf"]}
    good = request(":", *supports, "worker-cancellation", **how)
    slow = request(HANG, *supports, "worker-cancellation", timeout=0.1, **how)
    grace = 60 if obeys else 0.1
    before, late, after = project.run(
        [good, slow, good], jobs=1, keep_going=True, local_termination_grace_seconds=grace
    )
    assert [each.status for each in (before, late, after)] == ["ok", "timeout", "ok"]
    assert (pid(before) == pid(after)) == obeys


def start(project, spawn, name, *flags):
    fields = {key: value for key, value in dataclasses.asdict(spawn).items() if value}
    project.write({name: json.dumps(fields)})
    return project.start("run", "--json", *flags, name)


def sleeper(room, name):
    """Shell that hangs, and a function that waits for that and gives the hanging process."""
    path = room / name

    def find():
        return int(eventually(lambda: path.exists() and path.read_text()))

    return f"echo $$ > {path}; exec {HANG}", find


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["SIGINT", "SIGKILL"])
@pytest.mark.parametrize("cancels", [True, False])
def test_ending_the_run_ends_its_request(project, room, number, cancels):
    supports = ["workers", *["worker-cancellation"] * cancels]
    before = project.one(request(":", *supports))
    script, find = sleeper(room, "pid")
    with start(project, request(script, *supports), "spawn.json") as run:
        hanging = find()
        run.send_signal(number)
    assert is_gone(hanging) if number == signal.SIGINT else eventually(lambda: is_gone(hanging))
    after = project.one(request(":", *supports), worker_max_instances=1)
    assert after.status == "ok" and (pid(after) == pid(before)) == cancels


def test_one_runs_interruption_does_not_fail_another(project, room):
    script, find = sleeper(room, "pid")
    once = f"test -e {room}/second || {{ touch {room}/second; {HANG}; }}"
    with (
        start(project, request(script, *MULTIPLEX), "a.json") as first,
        start(project, request(once, *MULTIPLEX), "b.json") as second,
    ):
        eventually(lambda: find() and (room / "second").exists())
        first.send_signal(signal.SIGINT)
        assert json.loads(second.communicate()[0])["status"] == "ok"


@pytest.mark.parametrize("victim", ["host", "daemon", "stop"])
def test_workers_end_with_their_host_or_daemon(alone, room, victim):
    script, find = sleeper(room, "pid")
    with start(alone, request(script), "spawn.json") as run:
        hanging = find()
        parents = psutil.Process(hanging).parents()
        host = next(each for each in parents if str(alone.home) in each.cmdline())
        if victim == "stop":
            assert alone.cli("daemon", "stop").returncode == 0
            assert is_gone(hanging)
        else:
            os.kill(host.pid if victim == "host" else alone.status()["pid"], signal.SIGKILL)
        error = json.loads(run.communicate()[0])["error"]
    assert ("hosts the workers" if victim == "host" else "the daemon stopped") in error
    eventually(lambda: is_gone(hanging))
    assert said(alone.one(request("echo back"), worker_sandboxing=True)) == "back\n"
