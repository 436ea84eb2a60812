"""Whose processor time is whose. Each process here works until its own clock shows WORK."""

import contextlib
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from spawnfs.base.python import python_command
from spawnfs.bench.lab import cpu, processes
from spawnfs.bench.programs import run_program
from spawnfs.execution.launcher.time_report import VARIABLE, TimeReport

WORK = 0.05
PRELUDE = f"""
import os, sys, threading, time
def work():
    until = time.process_time() + {WORK}
    while time.process_time() < until: pass
def serve():
    input(); work(); print(flush=True); sys.stdin.read()
def in_a_child(function):
    if not os.fork():
        function()
        os._exit(0)
    os.wait()
"""


def script(text, *words):
    return [sys.executable, "-S", "-c", PRELUDE + text, *map(str, words)]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux keeps a zombie's clock")
def test_an_ended_process_counts_with_its_threads_and_without_its_children():
    argv = script("in_a_child(work); threading.Thread(target=work).start(); sys.exit(3)")
    own = []
    with cpu.metered(None) as cost:
        done = run_program(
            *argv, check=False, watch=lambda pid: own.append(processes.seconds_at_exit(pid))
        )
    assert done.returncode == 3
    assert WORK <= own[0] <= cost.ours - WORK


def test_each_forked_process_reports_its_own_time():
    text = """
from spawnfs.execution.launcher.time_report import TimeReport
def job():
    work()
    in_a_child(work)
    TimeReport("job process").write()
in_a_child(job)
in_a_child(job)
"""
    with cpu.metered(None, by_role=True) as cost:
        run_program(*script(text), env=python_command("")[1])
    first, second = cost.by_role["job process"]
    assert min(first, second) >= WORK and first + second <= cost.ours - 2 * WORK
    assert VARIABLE not in os.environ


def test_a_report_that_comes_after_its_sample_makes_no_file(tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, str(tmp_path / "gone"))
    TimeReport("launcher").write()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("platform", sorted({sys.platform, "darwin"}))
def test_each_serving_process_of_the_home_counts_by_itself(tmp_path, monkeypatch, platform):
    monkeypatch.setattr(processes, "sys", SimpleNamespace(platform=platform))
    home = tmp_path / "home"
    commands = [
        script("serve()", "-m", "spawnfs.daemon", home),
        script("serve()", "-m", "spawnfs.daemon", home / "2"),
        script("serve()", "-m", "spawnfs.daemon", f"{home}-of-another"),
        script("serve()", home),
        script("in_a_child(serve)", "spawnfs.execution.launcher.program.main", home),
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(subprocess.Popen(argv, **pipes)) for argv in commands]
        with cpu.metered(home, by_role=True) as cost:
            for each in servers:
                each.stdin.write(b"\n")
                each.stdout.readline()
    counts = {role: len(each) for role, each in cost.by_role.items()}
    assert counts == {"client": 1, "daemon": 2, "launcher": 1}
    assert min(cost.by_role["daemon"] + cost.by_role["launcher"]) > WORK / 2  # psutil has ticks.
