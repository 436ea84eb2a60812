"""The built-in workloads, tiny, on real mounts."""

import os
import sys

import pytest

from spawnfs import Options, SpawnfsError
from spawnfs.base.errors import UnavailableError
from spawnfs.bench import run
from spawnfs.bench.lab import designs, processes
from spawnfs.bench.lab.case import BatchRequest
from spawnfs.bench.lab.experiment import Experiment
from spawnfs.bench.lab.runner import new_runner
from spawnfs.bench.registry import WORKLOADS
from spawnfs.bench.results import record, targets
from spawnfs.bench.workloads.fixtures import Fixtures
from tests.support.host import mounts_under, unavailable

TINY = 0.002


@pytest.fixture(autouse=True)
def _fuse(project):
    project.needs("fuse-cached", "sandboxed")


def measure(scratch, workload, **how):
    how = {"repeats": 1, "scale": TINY, **how}
    try:
        results = run.run(Experiment(workloads=[workload], scratch=str(scratch), **how))
    except UnavailableError as error:
        unavailable(str(error))
    assert [found for each in results.comparisons for found in each.differences] == []
    return results


@pytest.mark.parametrize(
    "workload", sorted({*targets.workloads(whole=False)} - {"build", "workers"})
)
def test_each_target_is_measured(scratch, workload):
    results = measure(scratch, workload, targets_only=True)
    # Not every platform has a build of buildbox-fuse.
    if reason := results.skipped.get("bindfs") or results.skipped.get("cp-rs"):
        unavailable(reason)
    expected = sum(target.workload == workload for target in targets.set_for(whole=False)) or 2
    assert len(results.targets) == expected
    for outcome in results.targets:
        assert outcome.measured or any(name in outcome.claim for name in results.skipped)


@pytest.mark.parametrize("workload", ["walk-ro", "write"])
def test_whole_commands_are_judged_by_their_own_targets(scratch, workload):
    options = Options(sandbox_default_allow_network=False, sandbox_block_path=["/opt"])
    results = measure(scratch, workload, targets_only=True, whole_commands=True, options=options)
    (comparison,) = results.comparisons
    factors = [each.factor for each in targets.set_for(whole=True) if each.workload == workload]
    assert [outcome.target for outcome in results.targets] == factors
    for outcome in results.targets:
        assert outcome.measured or any(name in outcome.claim for name in results.skipped)
    ours = comparison.find("fuse-cached")
    assert (ours.spawns, ours.phases["run"] > 0, ours.requests is not None) == (2, True, True)


def test_headers_agree_with_no_sandbox_and_each_process_has_its_share(scratch):
    results = measure(scratch, "headers", designs=["local", "fuse-cached"], whole_commands=True)
    (comparison,), (outcome,) = results.comparisons, results.targets
    assert (comparison.jobs, comparison.inputs >= 100) == (2, True)
    assert comparison.find("fuse-cached", "cold").requests > 50
    if sys.platform == "linux":
        ours = comparison.find("fuse-cached")
        counts = {role: len(shares) for role, shares in ours.process_shares.items()}
        # A launcher retires whenever the host's mounts change, so there may be more than two.
        assert (counts["client"], counts["launcher"] >= 2, counts["daemon"] >= 1) == (1, True, True)
        assert sum(map(sum, ours.process_shares.values())) < 1
        assert outcome.measured.value == pytest.approx(100 * ours.busiest_shares[0])


def test_a_whole_command_has_no_shares_where_the_clients_time_is_unknown(scratch, monkeypatch):
    monkeypatch.setattr(processes, "seconds_at_exit", lambda _: None)
    (comparison,) = measure(scratch, "walk", designs=["local"], whole_commands=True).comparisons
    assert [series.process_shares for series in comparison.series] == [{}, {}]


def test_both_forms_of_the_monorepo_declare_the_same_files_and_run(scratch, tmp_path):
    try:
        files, sets = WORKLOADS["monorepo"].cases(Fixtures(tmp_path.resolve() / "x", TINY))
    except UnavailableError as error:
        unavailable(str(error))
    by_file, by_set = (case.batch(BatchRequest()) for case in (files, sets))
    for listed, grouped in zip(by_file.spawns, by_set.spawns, strict=True):
        in_sets = [path for name in grouped.input_sets for path in by_set.input_sets[name]]
        assert in_sets and listed.inputs == [*grouped.inputs, *in_sets]
    with new_runner(designs.parse("fuse-cached"), sets, Options(), scratch) as runner:
        assert [result.status for result in runner.run_untimed()] == ["ok", "ok"]


def test_a_whole_command_that_fails_is_not_timed(scratch, tmp_path):
    (tmp_path / "s.json").write_text('{"argv": ["sh", "-c", "echo broken >&2; exit 3"]}')
    with pytest.raises(SpawnfsError, match="failed under local: exit code 3: broken"):
        measure(scratch, str(tmp_path / "s.json"), designs=["local"], whole_commands=True)


@pytest.mark.parametrize("workload", ["cache", "python-ro", "node-ro", "walk"])
def test_other_workloads_agree_with_no_sandbox(scratch, workload):
    results = measure(scratch, workload, designs=["local", "fuse-cached"])
    assert results.comparisons
    for comparison in results.comparisons:
        cold, warm = (comparison.find("fuse-cached", state) for state in ("cold", "warm"))
        assert cold.requests > warm.requests
        assert warm.daemon_memory_bytes > 0
        assert comparison.find("local").requests is None


def test_workers_agree_with_processes(scratch):
    results = measure(scratch, "workers", repeats=2)
    (comparison,), (target,) = results.comparisons, results.targets
    ran = [series.design for series in comparison.in_state("warm")]
    assert ran == ["process", "worker", "sandboxed-worker"]
    cold = [(series.spawns, len(series.seconds)) for series in comparison.in_state("cold")]
    assert cold == [(2, 1), (2, 2), (2, 2)]
    assert (target.target, target.measured.value > 0) == (10, True)
    assert "host process" in comparison.find("sandboxed-worker").process_shares


def test_the_sweep_covers_its_grid(scratch):
    results = measure(scratch, "sweep", designs=["local", "symlink"])
    points = {(point.inputs, point.fraction_read) for point in results.sweep}
    assert points == {(count, share) for count in (10, 20) for share in (0.01, 0.1, 1)}
    assert results.workloads == []


def test_synthetic_trees_have_ten_files_to_a_directory(tmp_path):
    fixtures = Fixtures(tmp_path / "fixtures", 1)
    first = fixtures.files("pool", 15)
    assert fixtures.files("pool", 40)[:15] == first
    counts = [len(files) for _, _, files in os.walk(fixtures.execroot) if files]
    assert counts == [10] * 4


def test_the_command_writes_every_report(bench, project):
    done = bench(
        "all-read", "--scale", TINY, "--repeats", 3, "-d", "local,copy@processwrapper-sandbox",
        "--json", "r.json", "--html", "r.html", "--svg", "r.svg",
    )  # fmt: skip
    assert done.returncode == 0, done.stderr
    assert "all-read" in done.stderr
    (comparison,) = record.load(project.root / "r.json").comparisons
    shapes = [(s.design, s.state, len(s.seconds)) for s in comparison.series]
    assert shapes == [
        (design, state, 3)
        for state in ("warm", "cold")
        for design in ("local", "copy@processwrapper-sandbox")
    ]
    assert all(tuple(series.phases) == record.PHASES for series in comparison.series)
    for text in (done.stdout, project.read("r.html"), project.read("r.svg")):
        assert "copy@processwrapper-sandbox" in text
    assert bench("--load", "r.json").stdout == done.stdout


def test_what_cannot_run_is_skipped_unless_it_was_named(scratch, monkeypatch):
    def missing(_):
        raise UnavailableError("no such tool")
        yield

    monkeypatch.setitem(WORKLOADS, "node", WORKLOADS["node"]._replace(cases=missing))
    how = {"scratch": str(scratch), "scale": TINY, "repeats": 1, "designs": ["local"]}
    results = run.run(Experiment(workloads=["node", "walk"], **how))
    assert results.skipped == {"node": "no such tool"}
    assert [each.workload for each in results.comparisons] == ["walk"]
    with pytest.raises(UnavailableError, match="node cannot run: no such tool"):
        run.run(Experiment(workloads=["node"], **how))


def test_ctrl_c_leaves_nothing(scratch, interrupt):
    words = ["all-read", "--scale", TINY, "--repeats", 1000, "--targets", "-d", "fuse,bindfs"]
    measure(scratch, "all-read", designs=["bindfs"])
    interrupt(*words, when=lambda: len(mounts_under(scratch)) == 2)
