"""Only time in which this process does nothing counts as a wait."""

import pytest

from spawnfs.base import stalls


@pytest.fixture
def impatient(monkeypatch):
    """For runs in this process, a shorter floor under each wait."""
    monkeypatch.setattr(stalls, "_SHORTEST", 2)


def test_work_is_no_wait(impatient, monkeypatch):
    clock = {"wall": 0.0, "cpu": 0.0}
    monkeypatch.setattr(stalls.time, "monotonic", lambda: clock["wall"])
    monkeypatch.setattr(stalls.time, "process_time", lambda: clock["cpu"])
    limit = stalls.StallTimer(0.1)

    def passes(wall, cpu=0.0):
        clock.update(wall=clock["wall"] + wall, cpu=clock["cpu"] + cpu)
        limit.tick()

    for _ in range(100):
        passes(0.25, cpu=0.25)
    passes(3600)  # The process was suspended.
    for _ in range(6):
        passes(0.25)
    with pytest.raises(stalls.StalledError, match="2 s for a disk"):
        passes(0.25)
