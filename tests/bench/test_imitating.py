"""Delays and older designs, on real mounts. Delays are counted here, and never timed."""

import contextlib
import glob
import os
from dataclasses import replace

import pytest

from spawnfs import Batch, Options, Spawn, daemon_status
from spawnfs.base import imitation
from spawnfs.base.home import Home
from spawnfs.bench import run
from spawnfs.bench.lab import designs, outputs, whole_command
from spawnfs.bench.lab.case import Case
from spawnfs.bench.lab.experiment import Experiment
from spawnfs.bench.lab.runner import new_runner
from spawnfs.bench.reports import caveats
from spawnfs.bench.results import record
from spawnfs.bench.results.record import Delays
from spawnfs.bench.workloads.fixtures import Fixtures
from spawnfs.daemon.mounts import DaemonMounts
from spawnfs.staging.area import Area
from spawnfs.staging.stagers.registry import STAGERS
from tests.support.project import eventually

TINY = ["--scale", 0.01, "--repeats", 1]


@pytest.fixture(autouse=True)
def _fuse(project):
    project.needs("fuse-cached", "sandboxed")


@pytest.fixture
def delayed(monkeypatch):
    """The seconds of each delay that this process is asked for."""
    asked = []
    monkeypatch.setattr(imitation.Delay, "__call__", lambda delay: asked.append(delay.seconds))
    return asked


@pytest.mark.parametrize("stager", STAGERS)
def test_each_entry_is_delayed_as_it_is_made_and_as_it_is_removed(
    scratch, tmp_path, delayed, stager
):
    fixtures, design = (
        Fixtures(tmp_path.resolve() / "x", 1),
        designs.parse(f"{stager}+delete-at-once"),
    )

    def delays(*counts):
        """For the last of these spawns, by their counts of inputs."""
        case = Case("c", "", fixtures.execroot, None, 1, delays=Delays(entry=0.001))
        with new_runner(design, case, Options(), scratch) as runner:
            for count in counts:
                batch = Batch([Spawn(["true"], inputs=fixtures.files("pool", count))])
                delayed.clear()
                each = replace(runner, case=replace(case, batch=lambda _, batch=batch: batch))
                each.require_success(each.run_untimed())
        return delayed.count(0.001)

    more = 40 + 4  # Files, and their directories.
    if stager == "symlink-reuse":
        assert delays(10, 50) == delays(50, 10) == delays(50, 50) + more
    elif design.uses_daemon:  # Each new launcher leaves an overlay's work directory to remove.
        assert 0 < delays(50) < more
    else:
        times = 1 if stager == "copy-reuse" else 2
        assert delays(50) - delays(10) == times * more


@pytest.mark.parametrize(
    ("kind", "binding"), [("cached", ""), ("direct", ""), ("mapped", ""), ("mapped", "mfusepy")]
)
def test_each_request_is_delayed(tmp_path, monkeypatch, delayed, kind, binding):
    monkeypatch.setenv("SPAWNFS_FUSE_BINDING", binding)
    imitation.impose(home := Home(tmp_path), imitation.Imitation(request_latency=0.002))
    with contextlib.closing(DaemonMounts(home)) as mounts:
        mount = getattr(mounts, kind)()
        for _ in range(20):
            os.statvfs(mount.path)
        assert mount.request_counts()["statfs"] >= 20
        eventually(lambda: delayed == [0.002] * sum(mount.request_counts().values()))


@pytest.mark.parametrize("jobs", [1, 3])
def test_a_mount_for_each_action_reads_every_file_again(scratch, tmp_path, jobs):
    (execroot := tmp_path.resolve() / "x").mkdir()
    (execroot / "a").write_text("a")
    os.utime(execroot / "a", (0, 0))
    batch = Batch([Spawn(["cat", "a"], inputs=["a"], id=str(n)) for n in range(6)])
    case = Case("c", "", execroot, lambda _: batch, 6, jobs)
    with new_runner(designs.parse("fuse+mount-each"), case, Options(), scratch) as runner:
        sample = runner.sample(0, 6, outputs.OutputChecker())
        assert sample.daemon.requests["read"] == 1
        eventually(lambda: daemon_status(home=runner.options.home)["mounts"] == {})


def test_deleting_at_once_leaves_nothing_to_the_background(tmp_path):
    imitation.impose(home := Home(tmp_path), imitation.Imitation(deletes_at_once=True))
    with contextlib.closing(Area(home)) as area:
        for _ in range(50):
            area.discard(sandbox := area.new_sandbox())
            assert not os.path.exists(sandbox)


@pytest.mark.user
def test_history_runs_every_step_in_order_and_says_what_each_changed(bench, project):
    done = bench("history", *TINY, "--json", "r.json", "--svg", "r.svg", "--html", "r.html")
    assert done.returncode == 0, done.stderr
    (comparison,) = record.load(project.root / "r.json").comparisons
    assert list(comparison.steps.items()) == list(designs.HISTORY.items())
    for text in (done.stdout, project.read("r.svg"), project.read("r.html")):
        places = [text.index(step) for step in designs.HISTORY.values()]
        assert places == sorted(places)
    assert done.stdout.count("the time of the step before") == len(designs.HISTORY) - 1
    for design in ("fuse+mount-each", "fuse"):
        series = comparison.find(design)
        assert series.requests_by_operation["open"] >= 2
        assert sum(series.requests_by_operation.values()) == pytest.approx(series.requests, 0.01)
    assert bench("--load", "r.json").stdout == done.stdout


def test_a_sweep_records_each_delay_and_is_judged_by_no_target(bench, project):
    done = bench(
        "forest", "--scale", 0.001, "--repeats", 1, "-d", "symlink,symlink-reuse",
        "--entry_latency", "0.1ms, 20µs", "--request_latency", "50us", "--json", "r.json",
    )  # fmt: skip
    assert done.returncode == 0, done.stderr
    results = record.load(project.root / "r.json")
    assert [each.delays for each in results.comparisons] == [(20e-6, 50e-6), (100e-6, 50e-6)]
    assert results.targets == []
    assert "symlink against symlink-reuse: " in done.stdout


def test_the_delays_reach_a_whole_command(scratch, monkeypatch):
    seen, real = [], whole_command.run

    def spy(batch, options, file):
        seen.append(imitation.imitation_in(Home(options.home)).entry_latency)
        return real(batch, options, file)

    monkeypatch.setattr(whole_command, "run", spy)
    how = {"scratch": str(scratch), "scale": 0.001, "repeats": 1, "whole_commands": True}
    results = run.run(Experiment(designs=["symlink"], entry_latencies=[1e-5], **how))
    assert ([each.workload for each in results.comparisons], seen) == (["actions"], [1e-5] * 2)


def test_ctrl_c_does_not_wait_for_the_delays(scratch, interrupt):
    """Staging alone would take over a quarter of an hour."""
    words = ["actions", "-d", "symlink", "--entry_latency", "500ms"]
    interrupt(*words, when=lambda: glob.glob(f"{scratch}/*/*/state/sandboxes/run-*/*/lists"))


def test_results_name_the_binding_and_our_variables(scratch, monkeypatch):
    monkeypatch.setenv("SPAWNFS_FUSE_BINDING", "mfusepy")
    how = {"scratch": str(scratch), "scale": 0.001, "repeats": 1, "designs": ["fuse"]}
    results = run.run(Experiment(workloads=["walk"], **how))
    assert results.host["binding of fuse"].startswith("mfusepy ")
    assert results.environment == {"SPAWNFS_FUSE_BINDING": "mfusepy"}
    assert any("SPAWNFS_FUSE_BINDING=mfusepy" in each for each in caveats.warnings(results))
    assert {"getattr", "readdir"} <= set(results.comparisons[0].find("fuse").requests_by_operation)
