"""A deep tree is staged whole, or refused by the limit that it passes."""

import pytest

from spawnfs.staging.removal import remove
from spawnfs.staging.stagers.registry import STAGERS
from tests.support.routes import FUSE, Route, only


@pytest.fixture
def deep(tmp_path):
    def make(root, levels):
        path = root / "t"
        for _ in range(levels):
            path.mkdir()
            path /= "d"
        path.write_text("bottom")
        roots.append(root)

    roots = []
    yield make
    for root in roots:
        remove(str(root / "t"))


@pytest.mark.parametrize("name", [*STAGERS, "sandboxed-worker"])
def test_a_deep_tree_works_or_is_refused_by_its_limit(alone, request, deep, name):
    route = Route(alone, name, request)
    deep(route.root, 1100)
    result = route.run("find t", inputs=["t"])
    assert result.status == "error" and "more than 512 levels deep, the limit" in result.error
    for _ in range(2):
        lower = {"t": "t" + "/d" * (1100 - 512)}
        assert route.said("find t -type d | wc -l", inputs=lower) == "512\n"
    assert route.said("cat f", inputs={"f": {"content": "x"}}) == "x"


@only("remote")
def test_a_deep_tree_is_refused_for_remote_execution(route, deep):
    deep(route.root, 300)
    assert "more than 256 levels deep" in route.run("true", inputs=["t"]).error


def test_the_lab_refuses_a_deep_tree(project, deep):
    deep(project.root, 1100)
    project.write({"spawns.json": '{"argv": ["true"], "inputs": ["t"]}'})
    done = project.cli("bench", "spawns.json")
    assert done.returncode == 125 and "levels deep" in done.stderr


@only(*FUSE, "copy", "local")
def test_the_deepest_declared_paths(route):
    path = "/".join("d" * 256)
    route.write({path: "x"})
    route.said(f"printf y >> {path}", inputs=[path, "d"], outputs=[path])
    assert route.read(path) == "xy"
