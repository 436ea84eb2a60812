"""The commands of docs/bench.md as they are written, but tiny."""

import json

from spawnfs.bench.lab.designs import HISTORY
from tests.support.manual import commands

FIRST, EXPERIMENTS, TWO_RUNS = commands("docs/bench.md")
TINY = """spawnfs() {
    case $2 in
        --load) command spawnfs "$@" ;;
        *) command spawnfs "$@" --scale 0.001 --repeats 1 ;;
    esac
}"""


def test_the_first_commands(typed, project):
    project.write({
        "a": "a",
        "build/build.ninja": "rule cp\n  command = cp $in $out\nbuild b: cp ../a\n",
        "spawns.json": json.dumps({"argv": ["cp", "a", "c"], "inputs": ["a"], "outputs": ["c"]}),
    })  # fmt: skip
    said = typed([TINY, *FIRST]).stdout
    for title in ("sweep: ", "history:NAME", "build/build.ninja: ", "ninja:build: ", "Targets"):
        assert title in said
    assert "spawns.json" in project.read("report.html")


def test_the_experiments(typed, project):
    said = typed([TINY, *EXPERIMENTS]).stdout
    assert all(step in project.read("history.svg") for step in HISTORY.values())
    for words in (
        "sandboxfs:sandboxfs: ",
        "imitating 200us for each entry",
        "fuse against symlink",
    ):
        assert words in said


def test_two_runs(typed):
    said = typed([TINY, *TWO_RUNS]).stdout
    assert "new over old" in said and "The machines were alike" in said
