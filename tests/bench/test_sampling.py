"""When the lab is sure, on seeded noise; and what it notes while it samples."""

import random
import subprocess
import sys
import types

import pytest

from spawnfs.bench import progress
from spawnfs.bench.lab import cpu, ranking
from spawnfs.bench.lab.sampler import Sample, StopRule, interleave, to_series
from spawnfs.bench.results import stats
from spawnfs.bench.results.record import Estimate
from tests.support.project import eventually


def contest(chance, speeds, rounds=30):
    """The lab's sampler, on a machine that drifts and stumbles. Its budget lasts `rounds`."""
    drifts = [1]

    class AfterRounds(StopRule):
        def share_spent(self, rounds_done):
            return rounds_done / rounds

    def drift():
        drifts.append(drifts[-1] * chance.lognormvariate(0, 0.1))

    def take(name, _round):
        stumble = 1 + (chance.random() < 0.1) * chance.random()
        return Sample(None, speeds[name] * drifts[-1] * stumble * chance.lognormvariate(0, 0.1))

    samples = interleave("w", speeds, take, AfterRounds(None), before_round=drift)
    return {name: [sample.seconds for sample in taken] for name, taken in samples.items()}


def test_each_design_runs_once_a_round_and_none_always_first():
    order = []
    interleave("w", "ab", lambda name, _: order.append(name) or Sample(None, 1), StopRule(20))
    assert set(zip(order[::2], order[1::2], strict=True)) == {("a", "b"), ("b", "a")}


def test_a_design_seldom_beats_itself():
    chance = random.Random(0)
    ends = [ranking.contenders(contest(chance, {"a": 1, "b": 1})) for _ in range(120)]
    assert sum(len(each) == 1 for each in ends) <= 2


def test_sampling_stops_at_a_firm_verdict_and_sooner_for_those_far_behind():
    times = contest(random.Random(0), {"local": 0.5, "a": 1, "b": 1.3, "c": 10}, rounds=100)
    assert ranking.contenders(times) == ["a"]
    assert len(times["c"]) < len(times["a"]) == len(times["local"]) < 100


def test_ratios_are_round_by_round_and_need_three_samples_for_an_interval():
    assert stats.ratio([4, 6], [1, 1]) == Estimate(5)
    assert stats.ratio([2, 20, 200], [1, 10, 100]).interval == pytest.approx((2, 2))


@pytest.mark.parametrize("count", [3, 5, 20])
def test_an_interval_holds_the_truth_as_often_as_it_says(count):
    chance = random.Random(count)
    found = [stats.median([chance.gauss(0, 1) for _ in range(count)]) for _ in range(400)]
    assert 0.93 < sum(each.interval[0] < 0 < each.interval[1] for each in found) / 400 < 0.995


def test_processor_time_includes_a_process_that_outlasts_the_sample(tmp_path):
    work = "import time\ninput()\nwhile time.process_time() < 0.2: pass\nprint(flush=True)\ninput()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-IS", "-c", work], **pipes) as server:
        with cpu.metered(tmp_path) as spent:
            server.stdin.write(b"\n")
            server.stdout.readline()
        server.kill()
    assert spent.ours > 0.1


def test_shares_are_medians_by_rank_and_the_busiest_gives_the_jobs():
    def series(*by_roles):
        return to_series("d", "warm", [Sample(cpu.Cost(ours=100, by_role=r), 1) for r in by_roles])

    found = series(
        {"client": [4], "launcher": [1, 2]},
        {"client": [4], "launcher": [2, 1, 1], "daemon": [5]},
        {"client": [4], "launcher": [1, 8], "daemon": [5]},
    )
    assert found.process_shares == {"client": [0.04], "launcher": [0.02, 0.01, 0], "daemon": [0.05]}
    assert (found.busiest_shares, found.saturating_jobs) == ([0.04, 0.05, 0.08], 20)
    assert series({}).saturating_jobs is None


def test_progress_is_shown_within_a_sample(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_LINE_SECONDS", 0.01)
    with progress.shown(), progress.part(1, 2):
        progress.step("build", "local, round 2", 0.5)
        progress.counter(64)(None)
        line = "[ 75%] build: local, round 2, 1 of 64 spawns; time left not yet known\n"
        assert eventually(lambda: line in capsys.readouterr().err)


def test_the_time_left_counts_the_samples_and_the_preparations_to_come(monkeypatch):
    clock = types.SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(progress, "time", clock)
    monkeypatch.setattr(progress, "_now", progress._Position(since=0))
    with progress.part(0, 2):
        for seconds, share in (7, None), (10, 0), (3, 0.25):
            progress.step("w", "", share)
            clock.now += seconds
        # Two parts of 7 s and 40 s, of which 20 s have passed.
        assert progress._now.seconds_left() == pytest.approx(74)


def test_where_every_pair_matters_no_design_stops_early():
    speeds, stop = {"fuse": 1, "copy": 9}, StopRule(None, 3600, seeks_a_winner=False)
    samples = interleave("w", speeds, lambda name, _: Sample(None, speeds[name]), stop)
    assert [len(taken) for taken in samples.values()] == [21, 21]


@pytest.mark.parametrize("counts", [(3, 3), (5, 21), (15, 15)])
def test_the_interval_between_two_runs_holds_the_truth(counts):
    chance = random.Random(0)

    def holds():
        new, old = ([chance.lognormvariate(0, 0.2) for _ in range(n)] for n in counts)
        low, high = stats.unpaired_ratio([2 * each for each in new], old).interval
        return low <= 2 <= high

    assert sum(holds() for _ in range(400)) >= 372
