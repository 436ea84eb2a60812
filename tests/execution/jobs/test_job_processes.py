"""A batch at a high `-j`, which the client spreads over job processes."""

import json
import os
import signal
import sys

import pytest

from spawnfs.base.processes import JOBS_IN_A_PROCESS
from tests.support.project import eventually, has_ended, processes_of, sleep_marker

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or os.cpu_count() < 2, reason="needs Linux, and two processors"
)
JOBS = JOBS_IN_A_PROCESS + 1


def shell(script, **fields):
    return {"argv": ["sh", "-ec", script], **fields}


def test_results_outputs_and_notices_are_those_of_one_process(project):
    project.needs("fuse-cached", "linux-sandbox").write({"in": "0", "out/3": "mine"})
    parts = [f"out/{n}" for n in range(2 * JOBS)]
    spawns = [shell(f"cat in > {p}; echo {p}", id=p, inputs=["in"], outputs=[p]) for p in parts]
    spawns += [
        shell("cat out/* > all; touch stray", id="join", inputs=parts, outputs=["all"]),
        shell("cat in", id="undeclared"),
        shell("true", id="after", after=["undeclared"]),
        shell("exec sleep 60", id="slow", timeout=0.05),
        shell("true", id="missing", inputs=["in"], outputs=["never"]),
        shell("cat in", id="outside", requirements={"no-sandbox": "1"}),
    ]

    def run(jobs):
        done = project.cli("run", "-", "--json", "-k", "--audit", f"-j{jobs}", stdin=spawns)
        results = map(json.loads, done.stdout.splitlines())
        return done, {r["id"]: {**r, "timings": r["timings"].keys()} for r in results}

    done, spread = run(JOBS)
    assert project.read("all") == "0" * len(parts)
    assert done.stderr.count("did not make what was at 'out/3'") == 1
    assert done.stderr.count("the undeclared 'stray'") == 1
    assert spread["out/3"].pop("replaced")
    statuses = [spread[each["id"]]["status"] for each in spawns[len(parts) :]]
    assert statuses == ["ok", "failed", "skipped", "timeout", "failed", "ok"]
    assert spread == run(1)[1]
    assert project.leftovers() == []


@pytest.fixture
def sleeping(project):
    """A client with every job asleep, its job processes, and the commands' marker."""
    project.needs("fuse-cached", "linux-sandbox")
    marker = sleep_marker()
    project.write({f"{marker}.json": json.dumps([{"argv": ["sleep", marker]}] * 2 * JOBS)})
    with project.start("run", f"{marker}.json", f"-j{JOBS}") as client:
        try:
            eventually(lambda: len(processes_of(marker, word="sleep")) == JOBS)
            forks = [each for each in processes_of(f"{marker}.json") if each.pid != client.pid]
            assert len(forks) == 2
            assert all(each.children() for each in forks)
            yield client, forks, marker
        finally:
            client.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlasts_the_client(project, sleeping, number):
    client, forks, marker = sleeping
    if number == signal.SIGINT:
        forks[0].suspend()
    client.send_signal(number)
    assert "Traceback" not in client.communicate()[1]
    eventually(lambda: all(map(has_ended, forks)))
    assert processes_of(marker, patience=5) == []


def test_the_spawns_of_a_job_process_that_is_killed_are_errors(sleeping):
    client, forks, marker = sleeping
    for each in forks:
        each.kill()
    assert client.communicate()[1].count("the job process that was to run it has died") == JOBS
    assert client.returncode == 125
    assert processes_of(marker, patience=5) == []
