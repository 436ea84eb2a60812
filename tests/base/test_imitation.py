"""Delays, on a clock that the test drives."""

import types

import pytest

from spawnfs.base import imitation
from spawnfs.base.home import Home
from spawnfs.base.imitation import Delay, Imitation


@pytest.fixture
def clock(monkeypatch):
    """Each sleep overshoots."""
    clock = types.SimpleNamespace(now=0, overshoot=100e-6)
    clock.perf_counter = lambda: clock.now
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds + clock.overshoot)
    monkeypatch.setattr(imitation, "time", clock)
    return clock


@pytest.mark.parametrize("seconds", [0, 10e-6, 50e-6, 1e-3])
def test_a_delay_is_right_on_average_though_sleeps_overshoot(clock, seconds):
    delay = Delay(seconds)
    for _ in range(1000):
        delay()
    assert clock.now == pytest.approx(1000 * seconds, abs=clock.overshoot * 1.01)


def test_a_process_that_was_stopped_still_pays_its_later_delays(clock):
    delay, clock.overshoot = Delay(1e-3), 60
    delay()
    clock.now = clock.overshoot = 0
    for _ in range(100):
        delay()
    assert clock.now > 0.099


def test_only_the_home_that_was_given_an_imitation_has_it_and_only_until_it_is_lifted(
    clock, tmp_path
):
    home, slow = Home(tmp_path / "lab"), Imitation(entry_latency=1)
    imitation.impose(home, slow)
    assert imitation.imitation_in(Home(home.root, "extra-1")) == slow
    assert imitation.imitation_in(Home(tmp_path / "other")) == Imitation()
    delay = Delay(1, home)
    delay()
    assert clock.now >= 1
    imitation.lift(home)
    for _ in range(100):
        delay()
    assert clock.now < 1.01
