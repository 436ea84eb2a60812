"""Directories that a slot hides for one spawn, and shows again to a later one."""

import gc
import os
import struct
import sys
import time
import weakref

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spawnfs import Batch
from spawnfs.base import limits
from spawnfs.base.cancel import Cancel
from spawnfs.execution.attempt import Attempt
from spawnfs.execution.executor import Executor
from spawnfs.execution.planning.plan import plan
from spawnfs.vfs.cached.pool import SlotPool
from spawnfs.vfs.inodes import Version
from spawnfs.vfs.tree import Content, Shared
from tests.support.kernels import require_linux
from tests.support.project import sh
from tests.vfs.costs import cost

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

IN_A_PACKAGE = ["index", "lib/a", "lib/b", "lib/deep/c"]
# A listing caches these too, which makes one package large enough to have its check put off.
FILLING = [f"m/p/lib/{number}" for number in range(16)]
PACKAGES = {name: [f"m/{name}/{path}" for path in IN_A_PACKAGE] for name in ("p", "q", "r")}
FILES = [path for paths in PACKAGES.values() for path in paths]
PACKAGES["p"] += FILLING
LINKS = {f"to-{name}": {"symlink": f"m/{name}/lib"} for name in PACKAGES}


def declaring(script, packages, as_sets, **fields):
    own = {path: path for name in packages for path in PACKAGES[name] if not as_sets}
    inputs = {"m/always/f": {"content": ""}, **LINKS, **own}
    return sh(script, inputs=inputs, input_sets=list(packages) * as_sets, **fields)


@pytest.fixture
def packages(alone):
    alone.using("fuse-cached", "linux-sandbox").write(dict.fromkeys(FILES + FILLING, "0000"))
    time.sleep(0.05)  # A file that is read in the clock tick of its last change is not trusted.
    return alone


@pytest.mark.user
@pytest.mark.parametrize("as_sets", [False, True], ids=["files", "sets"])
def test_a_package_that_comes_back_costs_one_lookup(packages, as_sets):
    require_linux("6.2", "expiring a name")

    def spent(name):
        script = f"cat m/{name}/index m/{name}/lib/[ab] m/{name}/lib/*/c; test ! -e m/{name}/lib/x"
        return cost(packages, "fuse-cached", declaring(script, [name], as_sets), PACKAGES)

    cold = [spent(name) for name in "pq"][-1]
    assert cold["lookup"] + cold["readdirplus"] > 5
    for name in "pqp":
        warm = spent(name)
        assert (warm["lookup"], warm["readdirplus"]) == (1, 0)


def test_a_large_package_that_stays_is_checked_only_if_it_is_used(tmp_path, monkeypatch):
    (source := tmp_path / "f").write_text("x")
    pool, large = SlotPool(lambda _: None, frozenset()), {str(n): str(source) for n in range(20)}
    both = {"stays": large, "goes": {}}
    slot = pool.acquire(both, 0)
    package = slot.child(slot.root, "stays")
    package.lookups = slot.child(slot.root, "goes").lookups = 1
    leaves = [slot.child(package, name) for name in large]
    pool.release(slot)
    pool.release(pool.acquire(both, 0))

    source.write_text("longer")
    checks, is_current = [], Version.is_current
    monkeypatch.setattr(Version, "is_current", lambda *a: checks.append(a) or is_current(*a))
    assert pool.acquire({"stays": large}, 0) is slot
    assert checks == []
    assert slot.child(slot.root, "stays") is package
    assert len(checks) == len(large)
    assert (leaves[0].size, slot.child(package, "0").size) == (1, len("longer"))


def test_a_listing_does_not_wake_what_it_names(tmp_path):
    pool = SlotPool(lambda _: None, frozenset())
    tree = {"p": {"f": Content(b"")}}
    slot = pool.acquire(tree, 0)
    package = slot.child(slot.root, "p")
    package.lookups = 1
    for each in ({}, tree):
        pool.release(slot)
        assert pool.acquire(each, 0) is slot
    assert slot.child(slot.root, "p", wake=False) is package
    with pytest.raises(OSError, match="Stale"):
        slot.child(package, "f")
    assert slot.child(slot.child(slot.root, "p"), "f").data == b""


def test_a_hidden_directory_does_not_keep_its_tree_in_memory():
    pool = SlotPool(lambda _: None, frozenset())
    inner = Shared(f=Content(b""))
    slot, gone = pool.acquire({"p": Shared(lib=inner)}, 0), weakref.ref(inner)
    package = slot.child(slot.root, "p")
    package.lookups = slot.child(package, "lib").lookups = 1
    pool.release(slot)
    del inner
    assert pool.acquire({}, 0).reserve.names == 2
    gc.collect()
    assert gone() is None


def test_the_names_that_stay_are_bounded_across_slots(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "RESERVE_NAMES", 25)
    (source := tmp_path / "f").write_text("x")
    in_the_kernel = set()

    def notify(notices):
        for notice in notices:
            parent, _, only_expires = struct.unpack_from("<QII", notice, 16)
            if not only_expires:
                in_the_kernel.remove((parent, notice[32:-1].decode()))

    pool = SlotPool(notify, frozenset())
    for turn in range(8):
        tree = {f"d{turn}": dict.fromkeys("abcdef", str(source))}
        slots = [pool.acquire(tree, 0) for _ in range(3)]
        kept = sum(slot.reserve.names for slot in slots)
        assert len(in_the_kernel) == kept == min(turn, 1) * 21
        for slot in slots:
            directory = slot.child(slot.root, f"d{turn}")
            slot.root.lookups = directory.lookups = 1
            in_the_kernel.add((slot.root.number, f"d{turn}"))
            for name in "abcdef":
                slot.child(directory, name).lookups = 1
                in_the_kernel.add((directory.number, name))
            pool.release(slot)


# Each prints the files of a package that it can reach, with their text.
ROUTES = {
    "lookup": "for f in {files}; do show m/{name}/$f $f; done",
    "listing": 'for f in m/*/index m/*/*/[ab] m/*/*/*/c; do [ "$f" = "${{f#m/{name}/}}" ] || '
    "show $f ${{f#m/{name}/}}; done",
    "..": "for f in {files}; do show m/always/../{name}/lib/../$f $f; done",
    "link": "for f in {files}; do show to-{name}/../$f $f; done",
}
SHOW = 'show() { if [ -f "$1" ]; then read -r text < "$1" || true; echo "$2 $text"; fi; }; '
visit = st.tuples(
    st.sets(st.sampled_from(FILES), max_size=1), st.sets(st.sampled_from(list(PACKAGES))),
    st.booleans(), st.sampled_from(list(PACKAGES)), st.sampled_from(list(ROUTES)),
)  # fmt: skip


@pytest.mark.hypothesis
@pytest.mark.parametrize("stager", ["fuse-cached", "fuse-direct"])
def test_by_every_route_a_spawn_sees_just_its_packages_as_they_are_now(
    packages, stager, monkeypatch
):
    """Within one batch, where a set that has not changed is not checked again."""
    packages.using(stager, "linux-sandbox")
    monkeypatch.setattr("spawnfs.execution.planning.plan._MANY_INPUTS", 1)
    monkeypatch.setattr("spawnfs.staging.repeats._LOOKED_AT", 1)
    texts, counter = dict.fromkeys(FILES, "0000"), iter(range(1, 10_000))

    @settings(max_examples=min(1000, settings().max_examples) // 8)
    @given(st.lists(visit, min_size=8, max_size=14))
    def check(visits):
        spawns = [
            declaring(
                SHOW + ROUTES[route].format(name=name, files=" ".join(IN_A_PACKAGE)),
                sorted(declared), as_sets,
            )
            for _, declared, as_sets, name, route in visits
        ]  # fmt: skip
        tasks, batch = plan(Batch(spawns, PACKAGES), packages.root), os.urandom(8).hex()
        for task, (edits, declared, _, name, _) in zip(tasks, visits, strict=True):
            for path in edits:
                texts[path] = f"{next(counter):04}"
                packages.write({path: texts[path]})
                time.sleep(0.015)  # Or it would be too new to keep.
            task.layout.inputs.batch = batch
            attempt = Attempt.first(task, Cancel())
            executor.strategies.select(task).make(attempt)
            assert attempt.result.status == "ok", attempt.result
            expected = {f"{f} {texts[f'm/{name}/{f}']}" for f in IN_A_PACKAGE if name in declared}
            assert set(attempt.result.stdout.decode().splitlines()) == expected

    with Executor(packages.options(jobs=1)) as executor:
        check()
