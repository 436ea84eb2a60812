"""A name that was missing can appear, even on a kernel that will not drop a negative entry.

Debian's 7.0.13 has the fault, but its modules are no longer served, so it cannot run the suite.
Booted once from an initramfs, it passed the tests here of workers, lasting views and `sandboxfs`.
In random slots of `fuse-cached`, read with no overlay, none of 2,500 lookups was wrong; with the
remedy turned off, 184 of 625 were.
"""

import os
import time
from pathlib import Path

import pytest

import spawnfs
from spawnfs import Batch
from tests.execution.workers.spawns import install, pid, request, said
from tests.frontends.sandboxfs.conftest import start as start
from tests.frontends.sandboxfs.process import mapping
from tests.support.host import counts_reads, expect_reads
from tests.support.kernels import require_linux
from tests.support.project import sh
from tests.vfs import test_freshness
from tests.vfs.costs import cost
from tests.vfs.direct import test_model
from tests.vfs.direct.views import Views

pytestmark = pytest.mark.skipif(os.uname().sysname != "Linux", reason="needs Linux")
IMITATION = {"PYTHONPATH": str(Path(__file__).with_name("imitation"))}
only_imitated = pytest.mark.parametrize("env", [IMITATION], ids=["imitated"])


@pytest.fixture(params=[{}, IMITATION], ids=["real", "imitated"])
def env(request):
    return request.param


@pytest.fixture
def p(alone, env):
    assert alone.cli("daemon", "start", env=env).returncode == 0
    alone.write({"f": "x"})
    time.sleep(0.05)  # A file that is read in the clock tick of its last change is not trusted.
    return alone


def found(*paths):
    return f"for path in {' '.join(paths)}; do if test -e $path; then echo $path; fi; done"


@pytest.mark.parametrize("as_set", [False, True], ids=["own", "set"])
def test_a_later_spawn_finds_what_an_earlier_one_missed(p, as_set):
    p.using("fuse-cached")
    names = ["new", "d/new", "d/e/new", "other/new"]
    for declared in ([], names, [], names[2:], names[:2]):
        # `d/e` is hidden in between, and then shown again with a name more.
        for inputs in (dict.fromkeys(["d/f", "d/e/f", *declared], "f"), {"d/f": "f"}):
            fields = {"input_sets": ["s"]} if as_set else {"inputs": inputs}
            spawn = sh(f"cat d/f d/*/f >/dev/null || true; {found(*names)}", **fields)
            seen = p.output(Batch([spawn], {"s": inputs})).split()
            assert seen == [name for name in names if name in inputs]


def test_a_worker_finds_what_its_last_request_missed(p):
    install(p).needs("fuse", "linux-sandbox")
    names = ["new", "d/new"]
    spawns = [
        request(found(*names), inputs=dict.fromkeys(["d/f", *declared], "f"))
        for declared in ([], names)
    ]
    first, second = p.run(spawns, stager="fuse", worker_sandboxing=True, jobs=1)
    assert (said(first), said(second).split(), pid(second)) == ("", names, pid(first))


def test_a_lasting_view_shows_what_appears(p):
    p.needs("fuse")
    view = spawnfs.create_view("v", {"d": {"tree": str(p.root)}}, home=p.home)
    appearing = [view / "d/new", view.with_name("w")]
    assert not any(map(Path.exists, appearing))
    p.write({"new": ""})
    spawnfs.create_view("w", {}, home=p.home)
    assert all(map(Path.exists, appearing))


def test_sandboxfs_shows_what_appears(start, env, tmp_path):
    (source := tmp_path / "source").mkdir()
    fs = start(f"--mapping=ro:/:{source}", env=env)
    assert not (fs.path / "box").exists()
    assert fs.create("box", mapping("/d", source)).exists()


@counts_reads
def test_a_set_keeps_its_missing_names_and_loses_its_pages_only_once(p):
    p.using("fuse-cached")
    probes = [f"d/absent{n}" for n in range(20)]

    def spent(*more):
        spawn = sh(f"cat d/f steady/f; {found(*probes, 'steady/absent')}", input_sets=["s"])
        inputs = dict.fromkeys(["d/f", "steady/f", *more], "f")
        return cost(p, "fuse-cached", spawn, {"s": inputs})

    assert spent()["lookup"] > len(probes) > 2 * spent()["lookup"]
    expect_reads(max(1, spent(probes[0])["read"]), 1)
    expect_reads(spent(probes[1])["read"] + spent(probes[2])["read"], 0)


@only_imitated
@counts_reads
def test_own_inputs_stay_warm_at_the_cost_of_a_lookup_for_each_missing_name(p):
    require_linux("6.2", "expiring a name")
    p.using("fuse-cached")
    probes = [f"d/absent{n}" for n in range(20)]

    def spent(*paths):
        script = f"cat d/f; {found(*probes)}" if paths else "true"
        return cost(p, "fuse-cached", sh(script, inputs=dict.fromkeys(paths, "f")))

    spent("d/f")
    assert spent("d/f")["lookup"] >= len(probes)
    expect_reads(sum(spent(*paths)["read"] for paths in (["d/f", probes[0]], [], ["d/f"])), 0)


@only_imitated
@pytest.mark.hypothesis
def test_random_views_equal_the_model(p):
    test_freshness.test_every_view_equals_the_model(p, "fuse-cached")


@only_imitated
@pytest.mark.hypothesis
def test_random_changes_equal_the_model(p):
    with Views(p) as views:
        test_model.test_every_view_behaves_as_a_plain_directory(views)
