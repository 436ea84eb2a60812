"""What a command changes beside its outputs is named."""

import json

import pytest

from tests.support.routes import ROUTES, only

IN_A_VIEW = [name for name in ROUTES if name not in ("local", "worker")]
FILES = {"a": "a", "b": "b", "d/c": "c", "d/e/f": "f"}
CASES = {
    "sed -i s/a/x/ a; echo > new; rm b": {"edited": ["a"], "removed": ["b"], "undeclared": ["new"]},
    "mv a d/c": {"edited": ["d/c"], "removed": ["a"]},
    "rm -r d": {"removed": ["d/"]},
    "rm -r d/e; echo > d/e": {"edited": ["d/e"]},
    "mkdir -p n/m; echo > n/m/x; echo > out/y": {"undeclared": ["n/", "out/y"]},
    "mkdir empty; echo > t; rm t; cat a; echo > dir/x": None,
}


def dropped(route, script, **fields):
    fields = {"inputs": ["a", "b", "d"], "outputs": ["out/o"], "output_dirs": ["dir"], **fields}
    result = route.run(f"{script}; echo > out/o", **fields)
    assert result.status == "ok", result
    return result.details.get("dropped")


@pytest.mark.user
@only(*IN_A_VIEW)
def test_each_kind_of_change_is_named(route):
    route.write(FILES)
    assert {script: dropped(route, script) for script in CASES} == CASES
    assert {name: route.read(name) for name in FILES} == FILES


@only("fuse-cached", "copy", "copy-reuse")
def test_so_is_a_write_in_place_but_not_a_mere_open(route):
    route.write(FILES)
    scripts = {"echo >> d/e/f": ["d/e/f"], ": >> a": [], "chmod +x b": ["b"], "cat a": []}
    spawns = [route.spawn(script, inputs=["a", "b", "d"]) for script in [*scripts] * 3]
    results = route.project.run(spawns, jobs=1)
    edits = [result.details.get("dropped", {}).get("edited", []) for result in results]
    assert edits == [*scripts.values()] * 3


@only("local", "worker")
def test_so_is_one_in_what_stands_in_for_the_execroot(route):
    route.write(FILES)
    inputs = {"d": "d", "inline": {"content": ""}}
    assert dropped(route, "echo > new; find d -type f | grep -q c", inputs=inputs) == {
        "undeclared": ["new"]
    }


def test_one_line_names_them_and_says_what_to_do(project):
    project.write(FILES)
    done = project.cli("run", "-i", "a", "--", "sh", "-c", "sed -i s/a/x/ a; echo > 'it\ns'")
    (line, _summary) = done.stderr.splitlines()
    assert done.returncode == 0
    assert all(words in line for words in ("edit to 'a'", "undeclared 'it\\ns'", "(-o"))
    assert "not kept" not in project.cli("run", "--", "sh", "-c", "echo > new; false").stderr


def test_a_large_batch_is_not_drowned_in_them(project):
    done = project.cli("run", "--json", "-", stdin=[{"argv": ["touch", "new"]}] * 30)
    assert len(done.stderr.splitlines()) == 21
    assert all(json.loads(line)["dropped"] for line in done.stdout.splitlines())
