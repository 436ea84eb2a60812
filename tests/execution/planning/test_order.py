"""A spawn runs after every spawn whose output lies on the way to one of its inputs."""

import os
import sys
import threading

import pytest

from spawnfs import Batch, Spawn, SpawnfsError
from spawnfs.execution.planning.plan import plan
from tests.support.routes import only

MANY = [f"src/{n}" for n in range(2009)]
LINKS = {
    "gen": "out",
    "alias": "out/x",
    "src/alias": "../out/x",
    "chain": "alias",
    "via": "out/../out/x",
    "deep": "gen",
}


@only("fuse-cached", "symlink-reuse", "local")
@pytest.mark.parametrize("as_set", [False, True])
def test_every_link_is_followed_at_any_size(route, as_set):
    route.write({"out/x": "old", **dict.fromkeys(MANY, "")})
    for name, target in LINKS.items():
        (route.root / name).symlink_to(target)
    reads = {name: f"{name}/x" if name in ("gen", "deep") else name for name in LINKS}
    sets = {name: [*MANY, name] for name in LINKS}
    readers = [
        route.spawn(f"cat {path}", **({"input_sets": [name]} if as_set else {"inputs": sets[name]}))
        for name, path in reads.items()
    ]
    maker = route.spawn("printf new > out/x", outputs=["out/x"])
    results = route.project.run(Batch([*readers, maker], sets), jobs=1)
    assert [result.stdout for result in results[:-1]] == [b"new"] * len(LINKS)


@only("fuse-cached", "copy")
def test_an_old_link_that_is_itself_an_output_is_not_followed(route):
    route.write({"old": "old", "new": "new"})
    (route.root / "current").symlink_to("old")
    (route.root / "alias").symlink_to("current")
    spawns = [
        route.spawn("cat alias", ["alias"]),
        route.spawn("ln -s new current", outputs=["current"]),
    ]
    assert route.project.run(spawns, jobs=1)[0].stdout == b"new"


@only("fuse-cached", "copy")
@pytest.mark.parametrize("as_set", [False, True])
def test_a_new_output_that_links_to_another_is_followed(route, as_set):
    route.write({"out/x": "old"})
    inputs = {"input_sets": ["s"]} if as_set else {"inputs": ["d/l"]}
    spawns = [
        route.spawn("cat d/l", **inputs),
        route.spawn("ln -s ../second d/l", output_dirs=["d"]),
        route.spawn("ln -s out/x second", outputs=["second"]),
        route.spawn("printf new > out/x", outputs=["out/x"]),
    ]
    assert route.project.run(Batch(spawns, {"s": ["d/l"]}), jobs=1)[0].stdout == b"new"


@only("copy")
def test_a_cycle_through_a_new_link_ends_the_run(route):
    spawns = [
        route.spawn("ln -s b link", outputs=["link"]),
        route.spawn("touch a", id="a", inputs=["link"], outputs=["a"]),
        route.spawn("touch b", id="b", inputs=["a"], outputs=["b"]),
    ]
    results = route.project.run(spawns)
    assert [result.status for result in results] == ["ok", "skipped", "skipped"]
    assert "it needs 'b'" in results[1].error


@only("copy")
def test_a_failure_is_named_through_a_set_and_a_tree(route):
    (route.root / "gen").mkdir()
    spawns = [
        route.spawn(f"touch gen/{n}/f; [ {n} != 1 ]", outputs=[f"gen/{n}/f"]) for n in range(3)
    ]
    spawns += [route.spawn("true", input_sets=["s"]), route.spawn("true", inputs=["gen"])]
    results = route.project.run(Batch(spawns, {"s": ["gen"]}), keep_going=True)
    assert {result.error for result in results[3:]} == {"it needs 'spawn-2', which did not succeed"}


@pytest.mark.parametrize("order", [1, -1])
def test_an_output_may_not_replace_a_link_on_the_way_to_another(project, order):
    (project.root / "real").mkdir()
    (project.root / "link").symlink_to("real")
    spawns = [Spawn(["true"], outputs=[output]) for output in ("link", "link/f")[::order]]
    with pytest.raises(SpawnfsError, match="overlaps"):
        plan(Batch(spawns), project.root)


def test_long_paths_and_chains_of_links_are_planned(project):
    for n in range(1200):
        (project.root / f"l{n}").symlink_to(f"l{n + 1}")
    spawn = Spawn(["true"], inputs={"a": "l0/x", "b": "d/" * 1900 + "f"}, outputs=["o"])
    assert plan(Batch([spawn]), project.root)[0].needs == set()


def size_of(tasks):
    """How many references the plan holds, in its dependencies and its trees."""
    seen, total = set(), 0
    pending = [task.needs for task in tasks]
    for inputs in (task.layout.inputs for task in tasks):
        pending += [inputs.own, inputs.shared, inputs.seeds]
    while pending:
        value = pending.pop()
        value = getattr(value, "needs", value)
        if isinstance(value, set | dict) and id(value) not in seen:
            seen.add(id(value))
            total += len(value)
            pending += value.values() if isinstance(value, dict) else value
    return total


def calls_of(function):
    """How many Python and C functions it calls, on any thread."""
    count = 0

    def profile(*_):
        nonlocal count
        count += 1

    sys.setprofile(profile)
    threading.setprofile(profile)
    try:
        function()
    finally:
        sys.setprofile(None)
        threading.setprofile(None)
    return count


def fan(count, shape):
    made = [f"gen/{n}" for n in range(count)]
    makers = [Spawn(["true"], outputs=[path]) for path in made]
    how = {"inputs": ["gen"]} if shape == "tree" else {"input_sets": ["s"], "inputs": ["gen/0"]}
    readers = [Spawn(["true"], outputs=[f"out/{n}"], **how) for n in range(count)]
    return Batch(makers + readers, {"s": ["gen"] if shape == "set of a tree" else made})


@pytest.mark.parametrize("shape", ["set", "tree", "set of a tree"])
def test_planning_is_linear(project, shape):
    (project.root / "gen").mkdir()
    small, large = (size_of(plan(fan(count, shape), project.root)) for count in (100, 400))
    assert large <= 4 * small
    small, large = (calls_of(lambda n=n: plan(fan(n, shape), project.root)) for n in (100, 400))
    assert large <= 4.2 * small


def test_a_cycle_among_many_is_refused_at_linear_cost(project):
    def refused(count):
        spawns = [Spawn(["true"], inputs=["."], outputs=[f"out/{n}"]) for n in range(count)]
        with pytest.raises(SpawnfsError, match=r"dependency cycle: spawn \d+ needs spawn \d+"):
            plan(Batch(spawns), project.root)

    assert calls_of(lambda: refused(400)) <= 4.2 * calls_of(lambda: refused(100))


def test_a_manifest_costs_no_system_call_for_each_file(project, monkeypatch):
    project.write(dict.fromkeys(MANY, ""))
    asked = []
    for name in ("readlink", "lstat", "stat"):
        real = getattr(os, name)
        monkeypatch.setattr(os, name, lambda *a, real=real, **k: asked.append(a) or real(*a, **k))
    plan(Batch([Spawn(["true"], inputs=MANY), Spawn(["true"], outputs=["src/new"])]), project.root)
    assert len(asked) < 50
