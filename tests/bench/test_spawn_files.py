"""Benchmarking a user's own spawns, and bad input."""

import json

import pytest

from spawnfs.bench import record
from tests.project import snapshot

QUICK = ("--repeats", 1, "-d", "local,symlink")


def shell(script, **fields):
    return {"argv": ["sh", "-ec", script], **fields}


def test_the_users_files_are_never_touched(bench, project, tmp_path):
    project.needs("fuse-cached", "sandboxed")
    (tmp_path / "outside").write_text("far\n")
    first = shell(
        "cat src/a far link >out/one; echo stray >stray",
        inputs={"far": "../outside", "link": {"symlink": "src/a"}},
        input_sets=["sources"],
        outputs=["out/one"],
    )
    second = shell(
        'test "$(cat out/one)" = "$(printf "near\\nfar\\nnear")"; cp out/one out/tree/two',
        inputs={"out/one": {"file": f"{project.root}/out/one"}},
        output_dirs=["out/tree"],
    )
    batch = {"input_sets": {"sources": ["src"]}, "spawns": [second, first]}
    project.write({"src/a": "near\n", "out/one": "mine", "out/tree/kept": "mine too"})
    project.write({"spawns.json": json.dumps(batch)})
    before = snapshot(project.root)
    done = bench("spawns.json", *QUICK, "-d", "fuse-cached", "--json", tmp_path / "r.json")
    assert done.returncode == 0, done.stderr
    assert snapshot(project.root) == before
    (comparison,) = record.load(tmp_path / "r.json").comparisons
    assert {series.spawns for series in comparison.series} == {2}


def test_an_output_behind_a_link_is_refused(bench, project, tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "real/result").write_text("mine")
    (project.root / "tree").mkdir()
    (project.root / "tree/link").symlink_to(tmp_path / "real")
    spawns = [shell("true", inputs=["tree"]), shell("true", outputs=["tree/link/result"])]
    done = bench("-", *QUICK, stdin=spawns)
    assert done.returncode == 125
    assert "tree/link" in done.stderr
    assert (tmp_path / "real/result").read_text() == "mine"


def test_designs_whose_outputs_differ_are_not_compared(bench, project):
    project.write({"a": ""})
    spawn = shell("(test -L a && echo link || echo file) >kind", inputs=["a"], outputs=["kind"])
    done = bench("-", *QUICK, "--json", "r.json", stdin=spawn)
    assert (done.returncode, done.stdout) == (125, "")
    assert "'kind' of spawn 'spawn-1' differs between local and symlink" in done.stderr
    assert not (project.root / "r.json").exists()


def test_a_failing_spawn_is_named(bench):
    done = bench("-", *QUICK, stdin=shell("echo broken >&2; exit 3", id="bad"))
    assert done.returncode == 125
    assert "spawn 'bad' failed under local: exit code 3: broken" in done.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["spars"], "did you mean 'sparse'"),
        (["walk", "-d", "fuze"], "unknown design 'fuze'"),
        (["walk", "-d", "fuse@jail"], "unknown backend 'jail'"),
        (["walk", "-d", "bindfs", "--scale", "0.001"], "none of the designs can run it"),
        (["walk", "--scale", "nan"], "--scale"),
        (["walk", "--html", "nowhere/r.html"], "cannot write a report to nowhere/r.html"),
        (["empty.json"], "empty.json has no spawns"),
        (["empty.json", "--json", "empty.json"], "would overwrite the spawn file"),
        (["--load", "empty.json"], "empty.json is not a result"),
    ],
)
def test_bad_input(bench, project, words, message):
    project.write({"empty.json": "[]"})
    done = bench(*words)
    assert done.returncode == 125
    assert message in done.stderr
