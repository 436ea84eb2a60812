"""The extra daemons that serve when many views are in use at once."""

import contextlib
import os
import sys
from pathlib import Path

import psutil
import pytest

import spawnfs
from spawnfs.base.home import Home
from spawnfs.base.processes import JOBS_IN_A_PROCESS
from spawnfs.daemon import wire
from spawnfs.daemon.client import ClientPool
from spawnfs.vfs.mount_table import mount_table
from tests.support.project import eventually, has_ended

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or os.cpu_count() < 2, reason="needs Linux, and two processors"
)


@pytest.fixture
def pool(alone):
    alone.needs("fuse-cached").write({"f": "text"})
    with contextlib.closing(ClientPool(Home(alone.home))) as pool:
        yield pool


def view(alone, client, backing=None):
    request = wire.CreateView("fuse-cached", {"f": str(backing or alone.root / "f")})
    return Path(client.call(request)["path"])


def in_an_extra(alone, pool):
    """A connection to an extra daemon, and that daemon's process."""
    for _ in range(JOBS_IN_A_PROCESS):
        assert view(alone, pool.take()).parent == alone.home / "state/slots"
    assert alone.status()["extra_daemons"] == {}
    client = pool.take()
    assert view(alone, client).parent == alone.home / "state/extra-1/slots"
    return client, psutil.Process(alone.status()["extra_daemons"]["1"])


def mounts_in(home):
    return [point for point, _ in mount_table() if point.startswith(f"{home}/")]


@pytest.mark.user
def test_views_past_the_first_few_are_served_by_another_process(alone, pool):
    client, extra = in_an_extra(alone, pool)
    before = alone.status()
    assert (view(alone, client) / "f").read_text() == "text"
    after = alone.status()
    assert after["views"] == JOBS_IN_A_PROCESS + 2
    assert after["requests"]["fuse-cached"]["lookup"] > before["requests"]["fuse-cached"]["lookup"]
    # Two daemons that read each other's mounts could wait for each other.
    with pytest.raises(OSError, match="Input/output"):
        (view(alone, client, alone.home / "state/slots/0/f") / "f").read_text()

    assert spawnfs.stop_daemon(home=alone.home)
    assert mounts_in(alone.home) == []
    eventually(lambda: has_ended(extra))


def test_an_extra_daemon_that_is_killed_is_replaced_and_leaves_no_mount(alone, pool):
    client, extra = in_an_extra(alone, pool)
    extra.kill()
    eventually(lambda: not client.is_open() and alone.status()["clients"] == JOBS_IN_A_PROCESS)
    assert (view(alone, pool.take()) / "f").read_text() == "text"
    extra = psutil.Process(alone.status()["extra_daemons"]["1"])
    extra.kill()
    eventually(lambda: has_ended(extra))
    assert spawnfs.stop_daemon(home=alone.home)
    assert mounts_in(alone.home) == []


@pytest.mark.slow
def test_an_extra_daemon_ends_after_a_main_one_that_is_killed(alone, pool):
    _, extra = in_an_extra(alone, pool)
    psutil.Process(alone.status()["pid"]).kill()
    pool.close()
    eventually(lambda: has_ended(extra))
    assert mounts_in(alone.home / "state/extra-1") == []
    spawnfs.start_daemon(home=alone.home)  # This clears the dead one's mount.
