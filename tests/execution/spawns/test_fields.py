"""`cwd`, `after` and `optional_outputs`, under every stager and strategy."""

import pytest

import spawnfs
from spawnfs import SpawnfsError
from spawnfs.staging.stagers.registry import STAGERS
from tests.support.project import sh


@pytest.fixture(params=[*STAGERS, "local", "remote"])
def p(request, project):
    if request.param == "remote":
        address = request.getfixturevalue("server").url
        project.defaults = {"remote_executor": address, "remote_accept_cached": False}
        return project
    return (
        project.using("auto", "local") if request.param == "local" else project.using(request.param)
    )


@pytest.mark.parametrize("read_only", [[], ["src"]])
def test_the_command_starts_in_its_cwd_which_exists(p, read_only):
    p.write({"src/sub/a": "x"})
    fields = {"inputs": ["src"], "read_only_dirs": read_only}
    assert p.output(sh("cat a", cwd="src/sub", **fields)) == "x"
    p.output(sh("cat ../../src/sub/a > ../../o", cwd="new/-dir", outputs=["o"], **fields))
    assert p.read("o") == "x"
    assert not (p.root / "new").exists()


def test_an_optional_output_is_collected_if_made_and_never_stale(p):
    p.write({"mine": "the user's"})
    optional = ["d/made", "d/tree", "never", "mine"]
    result = p.one(sh("echo 1 > d/made; mkdir d/tree; echo > d/tree/f", optional_outputs=optional))
    assert (result.status, result.outputs) == ("ok", ["d/made", "d/tree"])
    spawns = [
        sh("cat d/made > o", inputs=["d/made"], outputs=["o"]),
        sh("echo 2 > d/made", optional_outputs=optional),
    ]
    assert [each.outputs for each in p.run(spawns)] == [["o"], ["d/made"]]
    assert (p.read("o"), p.read("mine")) == ("2\n", "the user's")
    assert not (p.root / "d/tree").exists()


def test_after_orders_spawns_that_share_no_path(project):
    ended = []
    spawns = [sh("true", id="last", after=["spawn-3", "b"]), sh("true", id="b", after=["spawn-3"])]
    results = project.run([*spawns, sh("sleep 0.1")], jobs=3)
    assert [each.status for each in results] == ["ok"] * 3
    results = project.run([*spawns, sh("false")], jobs=3, keep_going=True)
    assert [each.status for each in results] == ["skipped", "skipped", "failed"]
    assert "'spawn-3'" in results[1].error
    spawnfs.run([*spawns, sh("true")], project.options(jobs=1), on_result=ended.append)
    assert [each.id for each in ended] == ["spawn-3", "b", "last"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"after": ["nobody"]}, "'after': no spawn of this batch has the id 'nobody'"),
        ({"after": "a"}, "'after' must be an array"),
        ({"after": ["it"], "id": "it"}, "dependency cycle"),
        ({"cwd": "../up"}, "'cwd'.*has a '..' component"),
        ({"cwd": ["d"]}, "'cwd' must be"),
        ({"cwd": "f", "inputs": ["f"]}, "'cwd'.*'f'"),
        ({"cwd": "o", "outputs": ["o"]}, "'cwd': 'o' would be the output 'o'"),
        ({"optional_outputs": ["ran"]}, "'ran' is also an output of spawn 1"),
    ],
)
def test_what_cannot_be_is_refused_before_anything_runs(project, fields, message):
    project.write({"f": ""})
    with pytest.raises(SpawnfsError, match=message):
        project.run([sh("echo > ran", outputs=["ran"]), sh("true", **fields)])
    assert not (project.root / "ran").exists()
